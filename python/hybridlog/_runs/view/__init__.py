"""Yields the lines that `hybridlog view` shows. It prints nothing.

A `query` says what is wanted, and a `reader` gives those records in time order. A `tail` starts at
one of the `seek_points` near the files' ends, and `follow` goes on as the files grow.
"""
