"""The rules that decide what went wrong."""
