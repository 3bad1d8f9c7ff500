"""Finds a run's files, and turns their bytes into records."""
