"""The facts of a verdict, arranged for the terminal and the page alike."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.records import call_site
from hybridlog._runs.model.attempts import job_of, restart_of
from hybridlog._runs.report.verdict import Verdict
from hybridlog._runs.text.humanize import counted, duration, rank_ranges, shortened

_MOST_RANKS_LISTED_SINGLY = 16


class Row(NamedTuple):
    ranks: str
    end: str
    step: str
    last_line: str
    suspected: bool = False


HEADINGS = Row("rank", "end", "last step", "last line")


def clock(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rows(verdict: Verdict) -> list[Row]:
    """A row for each rank. In a large job, ranks that ended alike share one."""
    suspects = set(verdict.finding.suspects if verdict.finding else ())
    singly = verdict.attempt.world_size <= _MOST_RANKS_LISTED_SINGLY
    groups: dict[tuple[Row, int], list[int]] = defaultdict(list)
    lines: dict[tuple[Row, int], set[str]] = defaultdict(set)
    for ending in verdict.endings:
        site, message = _last_line(ending)
        row = Row("", _end(ending), _step(ending), site, ending.rank in suspects)
        groups[row, singly and ending.rank].append(ending.rank)
        lines[row, singly and ending.rank].add(f"{site} {message}".rstrip())
    for rank in verdict.missing:
        groups[Row("", "has no records", "-", "-", rank in suspects), singly and rank].append(rank)
    table = []
    for key, ranks in sorted(groups.items(), key=lambda group: group[1][0]):
        # Lines from one call may differ from rank to rank, as a loss does.
        line = min(lines[key]) if len(lines[key]) == 1 else key[0].last_line
        table.append(key[0]._replace(ranks=rank_ranges(ranks), last_line=line))
    return table


def _end(ending: Ending) -> str:
    action = shortened(ending.what.partition(": ")[0], 60)
    return f"{ending.symptom}, {action}" if ending.symptom and ending.end != "stalled" else action


def _step(ending: Ending) -> str:
    return "-" if ending.process.step is None else shortened(str(ending.process.step), 20)


def _last_line(ending: Ending) -> tuple[str, str]:
    if (line := ending.process.last_line) is None:
        return "-", ""
    return call_site(line.record), shortened(line.record["message"], 100)


def attempt_summary(verdict: Verdict, number: int, count: int) -> str:
    attempt = verdict.attempt
    hosts = attempt.hosts
    where = min(hosts) if len(hosts) == 1 else counted(len(hosts), "host")
    parts = [f"{counted(attempt.world_size, 'rank')} on {where}"]
    if job := job_of(attempt.first):
        parts.append(f"job {shortened(job, 60)}")
    if restart := restart_of(attempt.first):
        parts.append(f"restart {restart}")
    span = duration(attempt.last_seen - attempt.began)
    parts.append(f"{clock(attempt.began)} to {clock(attempt.last_seen)} ({span})")
    return f"Attempt {number} of {count}: {', '.join(parts)}"
