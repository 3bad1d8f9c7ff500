"""Runs the stages in order, from a run's files to its report."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from hybridlog._runs.diagnosis import diagnose
from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.model.attempts import Attempt, find_attempts
from hybridlog._runs.model.last_history import last_history
from hybridlog._runs.model.scan import scan
from hybridlog._runs.pace import pace_of
from hybridlog._runs.report.contents import Report
from hybridlog._runs.stacks.symbols import symbolize
from hybridlog._runs.text.humanize import no_records
from hybridlog._runs.text.notes import InputError, Notes, Progress


def attempts_in(files: Sequence[RunFile], notes: Notes, progress: Progress) -> list[Attempt]:
    with progress("Reading", sum(file.size for file in files)) as advance:
        return find_attempts(scan(files, notes, advance))


def report_on(
    attempts: Sequence[Attempt], files: Sequence[RunFile], chosen: int | None, notes: Notes
) -> Report:
    if not attempts:
        raise InputError("these files hold the records of workers only, and of no rank")
    now = datetime.now(timezone.utc)
    unchanged_for = timedelta(seconds=now.timestamp() - max(file.modified for file in files))
    diagnosis = diagnose(attempts, chosen, now, unchanged_for)
    if diagnosis.missing:
        notes.add(no_records(diagnosis.missing))
    pace = pace_of(diagnosis.attempt, notes)

    # These are only shown, so the verdict is the same without the libraries or the history.
    symbols = symbolize([*diagnosis.addresses(), *(pace.addresses() if pace else ())], notes)
    blamed = diagnosis.failure.rank if diagnosis.failure else None
    ranks = diagnosis.attempt.ranks
    history = [] if blamed is None else last_history(ranks[blamed], attempts, notes)
    return Report(diagnosis, symbols, history, pace)
