"""The commands. Only they print."""
