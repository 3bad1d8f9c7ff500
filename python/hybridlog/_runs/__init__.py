"""Reads the files of a run, for `hybridlog view` and `hybridlog report`.

discovery ─► lines ─► records ─┬─► entries ─► merge ─► collapse ─► view, follow
                               └─► scan ─► attempts ─► endings ─► evidence ─► rules ─► verdict

`view` shows what `selection`, `membership` and `times` choose. For `tail`, it starts reading at one
of the `landmarks` near the files' ends, and `doubt` tells whether that was early enough.
`scan` fills in `processes`. `rules` gives one of `findings`, which `headline` and `remarks` put
into words, and `report` and `page` show.
`placements` tells a field named `rank` from the rank.
`history` stands in for `lines` where the file is a rank<N>.history.
"""
