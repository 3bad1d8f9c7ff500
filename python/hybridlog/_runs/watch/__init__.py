"""Waits for a job's end, for `hybridlog watch`. It prints nothing.

`new_events` reads what the files have gained, and `job` keeps a few facts about each process. From
those, `waiting` tells when the wait may be over. Only then are the files read for a report.

No time that one host wrote is compared with another's. How long a rank has been idle is what it
says itself, and how long it has been silent is what this process has seen.
"""
