"""Reads the files of a run, for `hybridlog view` and `hybridlog report`.

Data goes one way, and a folder imports only from those before it:

    files ─┬─► stream ─► view                                    lines in time order
           └─► model ─► diagnosis ─► report ─► text, JSON, page
               facts    a finding    words     outputs

`model` types what each process wrote, and sorts the processes into attempts. `diagnosis` tries its
rules on those facts alone, so its finding is the same on any machine. `report` words that as one
`Report`, and an output is a file that reads it: `report/as_text`, `report/as_json` and `page`.

`stacks` has frames and errors for all of those, and `text` the words that they share. `stages` runs
them in order. Between the finding and the words it adds what is only shown: the lines of native
frames, from `stacks/symbols`, and the history's last lines. `watch` waits until a job is worth a
report, `trace` writes the records and the facts for Perfetto, and `cli` prints.
"""
