"""`hybridlog report`: how each rank ended, and which failed first."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from hybridlog._runs.cli.terminal import painter, print_notes, progress
from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.discovery import RunFile, find_files
from hybridlog._runs.model.attempts import find_attempts
from hybridlog._runs.model.scan import scan
from hybridlog._runs.report.last_history import last_history
from hybridlog._runs.report.table import HEADINGS, attempt_summary, clock, rows
from hybridlog._runs.report.verdict import Verdict
from hybridlog._runs.stacks.frames import Frame, describe, outline
from hybridlog._runs.stacks.frames import as_json as frame_as_json
from hybridlog._runs.stacks.snapshots import Group, Stacks
from hybridlog._runs.stream.entries import Entry
from hybridlog._runs.text.escaping import indented, one_line
from hybridlog._runs.text.humanize import counted, named
from hybridlog._runs.text.notes import InputError, Notes

_MOST_TRACEBACK_LINES = 40
_MOST_STACKS, _MOST_FRAMES = 4, 8
_LONGEST_HISTORY_LINE = 300


def report(paths: Sequence[Path], *, attempt: int | None, as_json: bool, html: Path | None) -> int:
    """Prints the report, and returns the exit status."""
    notes = Notes()
    files = find_files(paths, notes)
    stacks = Stacks(notes)
    with progress("Reading", sum(file.size for file in files)) as advance:
        attempts = find_attempts(scan(files, stacks, notes, advance))
    if not attempts:
        raise InputError("these files hold the records of workers only, and of no rank")
    number = len(attempts) if attempt is None else attempt
    if not 1 <= number <= len(attempts):
        held = counted(len(attempts), "attempt")
        raise InputError(f"there is no attempt {number}: the files hold {held}, counted from 1")
    verdict = Verdict(attempts[number - 1], stacks)
    verdict.tell_earlier_failures(attempts[: number - 1])
    if attempt is None:
        verdict.tell_age(_since_last_change(files))
    if verdict.missing:
        notes.add(named(verdict.missing, "has no records", "have no records"))
    summary = attempt_summary(verdict, number, len(attempts))
    history = last_history(verdict, attempts, notes)
    if html is not None:
        from hybridlog._runs.page.document import write_page

        with progress("Drawing", sum(file.size for file in files)) as advance:
            write_page(html, verdict, summary, files, history, notes.texts(), advance)
    with suppress(BrokenPipeError):  # `| head -1` must not change the status
        if as_json:
            print(json.dumps(_as_json(verdict, history, number, len(attempts)), indent=2))
        else:
            print(*_text_lines(verdict, summary, history), sep="\n")
        sys.stdout.flush()
    print_notes(notes)
    return 1 if verdict.failure else 0


def _since_last_change(files: Sequence[RunFile]) -> timedelta:
    return timedelta(seconds=time.time() - max(file.modified for file in files))


def _text_lines(verdict: Verdict, summary: str, history: Sequence[Entry]) -> Iterator[str]:
    paint = painter() or (lambda text, _: text)
    yield paint(one_line(verdict.headline), "bold red" if verdict.failure else "bold")
    yield ""
    yield one_line(summary)
    yield ""
    table = [HEADINGS, *rows(verdict)]
    cells = [[one_line(cell) for cell in row[:4]] for row in table]
    widths = [min(max(len(row[column]) for row in cells), 48) for column in range(3)]
    for row, texts in zip(table, cells, strict=True):
        line = "  ".join([*map(str.ljust, texts, widths), texts[3]])
        yield paint(line, "bold" if row is HEADINGS else "red" if row.suspected else "none")
    groups = _groups_to_show(verdict)
    for group in groups[:_MOST_STACKS]:
        yield ""
        yield paint(f"The last stack of {named(group.ranks)}, innermost first:", "bold")
        yield from (f"    {one_line(line)}" for line in _stack_lines(group))
    if more := groups[_MOST_STACKS:]:
        yield ""
        yield f"--json and --html have {counted(len(more), 'more stack')}."
    if verdict.finding and verdict.finding.traceback:
        lines = verdict.finding.traceback.splitlines()
        if len(lines) > _MOST_TRACEBACK_LINES:
            lines[1 : 2 - _MOST_TRACEBACK_LINES] = ["  ..."]
        yield ""
        yield "    " + indented("\n".join(lines))
    if history:
        yield ""
        yield paint(f"The last lines in the history of rank {history[0][2]}:", "bold")
        for _, moment, _, text, _, _ in history:
            cut = "..." if len(text) > _LONGEST_HISTORY_LINE else ""
            yield f"    {clock(moment)} {one_line(text[:_LONGEST_HISTORY_LINE])}{cut}"
    if verdict.caveats:
        yield ""
        yield from map(one_line, verdict.caveats)


def _groups_to_show(verdict: Verdict) -> list[Group]:
    finding = verdict.finding
    if finding is None:
        return []
    has_traceback = finding.story == "fault" and finding.traceback
    return [one for one in verdict.groups if not (has_traceback and one.ranks == [finding.rank])]


def _stack_lines(group: Group) -> list[str]:
    lines = [describe(frame) for frame in outline(group.frames) or group.frames]
    return lines if len(lines) <= _MOST_FRAMES else [*lines[:_MOST_FRAMES], "..."]


def _as_json(
    verdict: Verdict, history: Sequence[Entry], number: int, count: int
) -> dict[str, object]:
    failure, stall = verdict.failure, verdict.stall
    ranks = {ending.rank: _rank_as_json(ending) for ending in verdict.endings}
    for rank in verdict.missing:
        blank = dict.fromkeys(_rank_as_json(verdict.endings[0]))
        ranks[rank] = blank | {"rank": rank, "end": "missing", "detail": "has no records"}
    return {
        "first_failure": failure
        and {
            "rank": failure.rank,
            "kind": failure.kind,
            "message": verdict.headline,
            "suspects": failure.suspects,
            "time": failure.time.isoformat(timespec="microseconds"),
            "traceback": failure.traceback,
            "where": _where(failure.where),
            "cause": failure.cause,
        },
        "stall": stall
        and {
            "rank": stall.rank,
            "suspects": stall.suspects,
            "seconds": round(verdict.stalled_for.total_seconds(), 3),
            "where": _where(stall.where),
        },
        "stacks": [
            {"ranks": group.ranks, "frames": list(map(frame_as_json, group.frames))}
            for group in verdict.groups
        ],
        "ranks": [ranks[rank] for rank in sorted(ranks)],
        "history": [json.loads(entry[5]) for entry in history],
        "summary": verdict.headline,
        "caveats": verdict.caveats,
        "attempt": number,
        "attempts": count,
    }


def _where(frame: Frame | None) -> dict[str, object] | None:
    return frame_as_json(frame) if frame else None


def _rank_as_json(ending: Ending) -> dict[str, object]:
    process, line = ending.process, ending.process.last_line
    keys = ("time", "level", "logger", "file", "line", "message")
    return {
        "rank": ending.rank,
        "end": ending.end,
        "detail": ending.what,
        "symptom": ending.symptom,
        "time": ending.time.isoformat(timespec="microseconds"),
        "host": process.host,
        "pid": process.pid,
        "last_step": process.step,
        "last_line": line and {key: _scalar(line.record.get(key)) for key in keys},
    }


def _scalar(value: object) -> object:
    return value if isinstance(value, str | int) else None
