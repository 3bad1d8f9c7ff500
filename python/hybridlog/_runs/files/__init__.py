"""Finds a run's files, and turns their bytes into records.

    names ─► discovery ─► file_bytes ─► lines ─► records ─► rank_fields

`history` stands in for `lines` where the file is a rank<N>.history. Before all that,
`local_paths` has `fetch` copy a run that is in an archive or at a URL.
"""
