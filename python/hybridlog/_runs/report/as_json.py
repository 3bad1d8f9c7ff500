"""The report as one JSON object."""

import json

from hybridlog._runs.pace import Pace
from hybridlog._runs.report.contents import Rank, Report
from hybridlog._runs.stacks.frames import Frame
from hybridlog._runs.stacks.places import Symbols, place_of
from hybridlog._runs.stacks.snapshots import Thread

_KEYS_OF_A_LINE = ("time", "level", "logger", "file", "line", "message")


def as_json(report: Report) -> dict[str, object]:
    finding, failure = report.finding, None
    stall: dict[str, object] | None = None
    where = _frame(report.where) if report.where else None
    if finding and report.stalled_for is not None:
        seconds = round(report.stalled_for.total_seconds(), 3)
        stall = {"rank": finding.rank, "suspects": finding.suspects, "seconds": seconds}
        stall |= {"where": where, "host": report.host, "cause": finding.cause}
    elif finding:
        failure = {
            "rank": finding.rank,
            "host": report.host,
            "kind": finding.kind,
            "message": report.headline,
            "suspects": finding.suspects,
            "time": finding.time.isoformat(timespec="microseconds"),
            "traceback": report.traceback.text if report.traceback else None,
            "where": where,
            "cause": finding.cause,
        }
    ranks = {rank.ending.rank: _rank(rank) for rank in report.ranks}
    blank = dict.fromkeys(_rank(report.ranks[0]))
    for number in report.missing:
        ranks[number] = blank | {"rank": number, "end": "missing", "detail": "has no records"}
    return {
        "first_failure": failure,
        "stall": stall,
        "waits": [
            {"ranks": wait.ranks, "in": wait.call, "group": wait.group, "for": wait.targets}
            for wait in report.waits
        ],
        "stacks": [
            {
                "ranks": group.ranks,
                "thread": group.thread,
                "frames": list(map(_frame, group.frames)),
            }
            for group in report.stacks
        ],
        "ranks": [ranks[number] for number in sorted(ranks)],
        "pace": _pace(report.pace, report.symbols) if report.pace else None,
        "history": [json.loads(entry[5]) for entry in report.history],
        "summary": report.headline,
        "caveats": report.remarks,
        "attempt": report.number,
        "attempts": report.count,
    }


def _pace(pace: Pace, symbols: Symbols) -> dict[str, object]:
    def where(thread: Thread) -> dict[str, object] | None:
        return _frame(frame) if (frame := place_of(thread, symbols)) else None

    step = pace.seconds_per_step
    return {
        "seconds_per_step": None if step is None else round(step, 6),
        "waiting": round(pace.waiting, 3),
        "slowdown": round(pace.slowdown, 3),
        "causes": [
            {
                "ranks": loss.cause.ranks,
                "kind": loss.cause.kind,
                "where": where(loss.cause.thread),
                "seconds": round(loss.seconds, 1),
            }
            for loss in pace.losses
        ],
        "pauses": [
            {
                "ranks": pause.ranks,
                "where": where(pause.thread),
                "count": pause.times,
                "seconds": round(pause.seconds, 1),
            }
            for pause in pace.pauses
        ],
    }


def _frame(frame: Frame) -> dict[str, object]:
    file = frame.library if frame.file is None else frame.file
    keys: dict[str, object] = {"file": file, "line": frame.line, "function": frame.function}
    if frame.file is None and frame.offset is not None:
        keys["offset"] = hex(frame.offset)
    return keys


def _rank(rank: Rank) -> dict[str, object]:
    process, line = rank.ending.process, rank.ending.process.last_line
    scalars = {k: v for k, v in line.record.items() if isinstance(v, str | int)} if line else {}
    return {
        "rank": process.rank,
        "end": rank.end,
        "detail": rank.detail,
        "symptom": rank.symptom,
        "time": rank.ending.time.isoformat(timespec="microseconds"),
        "host": process.host,
        "pid": process.pid,
        "last_step": process.step,
        "optimizer_steps": process.optimizer_steps,
        "last_line": line and {key: scalars.get(key) for key in _KEYS_OF_A_LINE},
    }
