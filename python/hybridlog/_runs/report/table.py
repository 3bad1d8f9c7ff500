"""The table of ranks, for the terminal and the page alike."""

from collections import defaultdict
from typing import NamedTuple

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
    groups: dict[tuple[Row, int], dict[int, str]] = defaultdict(dict)  # each rank's last line
    for rank in report.ranks:
        process, line = rank.ending.process, rank.ending.process.last_line
        site = call_site(line.record) if line else "-"
        message = shortened(line.record["message"], 100) if line else ""
        step = "-" if process.step is None else shortened(str(process.step), 20)
        row = Row("", _end(rank), step, site, process.rank in report.suspects)
        groups[row, singly and process.rank][process.rank] = f"{site} {message}".rstrip()
    for number in report.missing:
        row = Row("", "has no records", "-", "-", number in report.suspects)
        groups[row, singly and number][number] = "-"
    table = []
    for (row, _), lines in sorted(groups.items(), key=lambda group: min(group[1])):
        # Lines from one call may differ from rank to rank, as a loss does.
        text, *others = set(lines.values())
        text = row.last_line if others else text
        table.append(row._replace(ranks=rank_ranges(lines), last_line=text))
    return table


def _end(rank: Rank) -> str:
    words = shortened(rank.words, 60)
    return f"{rank.symptom}, {words}" if rank.symptom and rank.end != "stalled" else words
