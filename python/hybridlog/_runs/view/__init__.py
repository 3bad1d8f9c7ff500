"""Yields the lines that `hybridlog view` shows. It prints nothing.

A `query` says what is wanted, and a `reader` gives those records in time order. `lines` reads a run
as it stands, and `follow` one that grows. Either may begin with a `tail`, which starts at one of
the `seek_points` near the files' ends.
"""
