"""Finds the ranks that can be compared, since one job may run groups that never meet.

Each rank of another group would look late, only because it waits less.
"""

from collections import Counter, defaultdict
from heapq import nlargest
from statistics import fmean

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.loading import Loaded

_FEWEST_USES = 3  # a job may begin and end with a barrier
_MOST_TEAMS = 16


def teams_in(job: Loaded) -> list[list[int]]:
    """The sets of ranks that are joined by process groups in which they meet regularly."""
    members: defaultdict[int, set[int]] = defaultdict(set)
    for rank, uses in job.group_uses.items():
        for group in _regular(uses, len(job.step_indexes)):
            members[group].add(rank)
    # Without GPUs every wait is for peers, even if their groups cannot be counted.
    if not members and not job.grid.has_gpus:
        return [job.grid.ranks]
    team_of = {rank: {rank} for rank in job.grid.ranks}
    for ranks in members.values():
        teams = {id(team_of[rank]): team_of[rank] for rank in ranks}
        joined = set[int]().union(*teams.values())
        team_of.update(dict.fromkeys(joined, joined))
    return sorted(sorted(team) for team in {id(one): one for one in team_of.values()}.values())


def most_uneven(grid: Grid, teams: list[list[int]]) -> list[list[int]]:
    """Those that are worth judging, since each takes as long as a whole job."""
    work = dict(zip(grid.ranks, grid.count(Doing.WORK, 0, grid.length), strict=True))

    def excess(team: list[int]) -> float:
        return max(work[rank] for rank in team) - fmean(work[rank] for rank in team)

    return nlargest(_MOST_TEAMS, (team for team in teams if len(team) > 1), key=excess)


def quorum_of(team: Loaded) -> float | None:
    """The share of its ranks whose wait ends in a meeting of them all. None if no share's does."""
    counts = [
        (group, uses[group], max(uses.values()))
        for uses in team.group_uses.values()
        for group in _regular(uses, len(team.step_indexes))
    ]
    has_subgroups = len({group for group, *_ in counts}) > 1
    if team.step_indexes:
        keep_time = team.is_in_step and all(2 * own >= most for _, own, most in counts)
    else:  # nothing shows that a subgroup or a GPU keeps time with the rest
        least = team.grid.length * PERIOD / 2 if team.grid.has_gpus else 0
        keep_time = not has_subgroups and all(own >= least for _, own, _ in counts)
    return (0.75 if has_subgroups else 0.5) if keep_time else None


def _regular(uses: Counter[int], steps: int) -> list[int]:
    """Those that a rank uses in every other step, or half as often as its busiest group."""
    most = max(uses.values(), default=0)
    least = max(min(most, steps or most) / 2, _FEWEST_USES)
    return [group for group, count in uses.items() if count >= least]
