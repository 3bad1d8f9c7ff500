"""Puts a finding into words."""
