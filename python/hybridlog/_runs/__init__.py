"""Reads the files of a run, for `hybridlog view` and `hybridlog report`.

    files ─┬─► stream ─► view ───────────────────────────────┬─► cli
           └─► stacks, model ─► diagnosis ─► report ─► page ─┘

Each folder's `__init__.py` says what it does. All may use `text`, and only `cli` prints.
"""
