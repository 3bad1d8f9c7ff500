"""Words and notes that every output shares."""
