"""A model of a distributed job with one fault, which writes the files that hybridlog would.

A seed gives a job (jobs.py), each rank's program (programs.py) and a fault in it (faults.py).
cluster.py runs the ranks (ranks.py, gloo.py, nccl.py), recorder.py writes what they show, and
judge.py compares the report with what happened. The model knows nothing of how a verdict is made.
"""
