"""Frames, whose they are, and what a stack says."""
