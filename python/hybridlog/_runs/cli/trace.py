"""`hybridlog trace`: writes a run as a trace for Perfetto."""

import argparse
import gzip
import io
from contextlib import ExitStack
from pathlib import Path

from hybridlog._runs.cli.terminal import print_notes, progress
from hybridlog._runs.cli.view import note_unseen_fields, query_of, reader_of
from hybridlog._runs.files.output import output_file
from hybridlog._runs.stages import attempts_in
from hybridlog._runs.text.notes import Notes
from hybridlog._runs.trace.chrome import TraceFile
from hybridlog._runs.trace.run import RunTrace


class _Remarks(Notes):
    def skip_line(self, path: Path, number: int, reason: str, count: int = 1) -> None:
        """The second reading counts those."""


def run(options: argparse.Namespace, notes: Notes) -> int:
    reader = reader_of(query_of(options), notes)
    remarks = _Remarks()
    attempts = attempts_in([one for one in reader.files if not one.is_history], remarks, progress)
    notes.extend(remarks)
    with ExitStack() as stack:
        file = stack.enter_context(output_file(options.output, "-o", reader.files))
        if (path := Path(options.output)).suffix.lower() == ".gz":
            packed = gzip.GzipFile(path.name, "wb", compresslevel=4, fileobj=file)
            file = stack.enter_context(io.BufferedWriter(packed, 1 << 16))
        size = sum(one.size for one in reader.seek_points.indexes)
        trace = TraceFile(file.write, notes)
        RunTrace(trace, reader, attempts).write(stack.enter_context(progress("Writing", size)))
    note_unseen_fields(reader.query, notes)
    if trace.is_empty:
        notes.add("nothing passes the filters, so the trace is empty")
    print_notes(notes)
    return 0
