"""`hybridlog trace`: a run in Chrome's trace format, which Perfetto opens.

`run` reads one rank's files at a time, and hands each record to its process. `records` draws that
on a thread's track, `progress` draws the steps, waits and stalls, and `chrome` writes the events.
"""
