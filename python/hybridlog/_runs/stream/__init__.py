"""Makes one stream in time order of many files' records."""
