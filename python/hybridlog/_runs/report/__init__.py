"""Puts a diagnosis into words. It decides nothing, and reads nothing."""
