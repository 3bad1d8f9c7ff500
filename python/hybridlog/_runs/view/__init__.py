"""`hybridlog view`: which records are shown."""
