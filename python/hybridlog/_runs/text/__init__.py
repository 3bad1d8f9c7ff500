"""Words, colours and notes that every output shares."""
