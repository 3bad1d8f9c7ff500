"""What is known of each process and attempt, from one pass over the records."""
