"""The table of ranks, for the terminal and the page alike."""

from collections import defaultdict
from typing import NamedTuple

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.records import call_site
from hybridlog._runs.report.contents import Rank, Report
from hybridlog._runs.text.humanize import rank_ranges, shortened

_MOST_RANKS_LISTED_SINGLY = 16


class Row(NamedTuple):
    ranks: str
    end: str
    step: str
    last_line: str
    suspected: bool = False


HEADINGS = Row("rank", "end", "last step", "last line")


def rows(report: Report) -> list[Row]:
    """A row for each rank. In a large job, ranks that ended alike share one."""
    singly = report.attempt.world_size <= _MOST_RANKS_LISTED_SINGLY
    groups: dict[tuple[Row, int], list[int]] = defaultdict(list)
    lines: dict[tuple[Row, int], set[str]] = defaultdict(set)
    for rank in report.ranks:
        ending = rank.ending
        site, message = _last_line(ending)
        row = Row("", _end(rank), _step(ending), site, ending.rank in report.suspects)
        groups[row, singly and ending.rank].append(ending.rank)
        lines[row, singly and ending.rank].add(f"{site} {message}".rstrip())
    for number in report.missing:
        row = Row("", "has no records", "-", "-", number in report.suspects)
        groups[row, singly and number].append(number)
    table = []
    for key, ranks in sorted(groups.items(), key=lambda group: group[1][0]):
        # Lines from one call may differ from rank to rank, as a loss does.
        line = min(lines[key]) if len(lines[key]) == 1 else key[0].last_line
        table.append(key[0]._replace(ranks=rank_ranges(ranks), last_line=line))
    return table


def _end(rank: Rank) -> str:
    words = shortened(rank.words, 60)
    return f"{rank.symptom}, {words}" if rank.symptom and rank.end != "stalled" else words


def _step(ending: Ending) -> str:
    return "-" if ending.process.step is None else shortened(str(ending.process.step), 20)


def _last_line(ending: Ending) -> tuple[str, str]:
    if (line := ending.process.last_line) is None:
        return "-", ""
    return call_site(line.record), shortened(line.record["message"], 100)
