"""Finds the ranks that can be compared, since one job may run groups that never meet.

Each rank of another group would look late, only because it waits less.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from heapq import nlargest
from statistics import fmean, median_low

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.causes import LEAST_SHARE, works_apart
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.lateness import Meetings, may_wait_in_sends
from hybridlog._runs.pace.loading import PHASES, Loaded

Team = list[int]  # of ranks

_FEWEST_USES = 3  # a job may begin and end with a barrier
_FEWEST_USES_IN_PHASE = 6
_MOST_RARE_WAITS = 6
_MOST_TEAMS = 16


def teams_in(job: Loaded) -> list[Team]:
    """Close teams that meet now and then are one, if one of them waits as a whole."""
    close, work = _close_teams(job), job.grid.work
    team_of = {rank: team for team in close for rank in team}
    teams = []
    for loose in _joined(
        {rank: [("team", team_of[rank][0]), *_recurring(job, rank)] for rank in team_of}
    ):
        parts = [team_of[rank] for rank in loose if team_of[rank][0] == rank]
        # One rank beside larger teams, such as an evaluator, may be meant to wait.
        least = min(max(map(work.__getitem__, one)) for one in _without_singles(parts) or parts)
        is_one = max(map(work.__getitem__, loose)) - least > LEAST_SHARE * job.grid.length
        teams += [loose] if is_one else parts
    if may_wait_in_sends(job.grid):
        teams = [part for team in teams for part in _by_peers(job, team)]
    return [part for team in teams for part in _apart_from_idle(job.grid, team)]


def most_uneven(grid: Grid, teams: list[Team]) -> list[Team]:
    """Those that are worth judging, since each takes as long as a whole job."""

    def excess(team: Team) -> float:
        return max(grid.work[rank] for rank in team) - fmean(grid.work[rank] for rank in team)

    return nlargest(_MOST_TEAMS, _without_singles(teams), key=excess)


def meetings_of(team: Loaded) -> Meetings:
    grid = team.grid
    uses = {rank: _total(team, rank) for rank in grid.ranks}
    links = {rank: _regular(own) for rank, own in uses.items()}
    has_subgroups = len(set[int]().union(*links.values())) > 1
    if not team.step_indexes:  # nothing shows that a subgroup or a GPU keeps time with the rest
        is_often = all(2 * own.total() >= grid.length * PERIOD for own in uses.values())
        is_one = not has_subgroups and (is_often or not grid.has_gpus)
        return Meetings.AT_WAITS if is_one else Meetings.UNKNOWN
    if not has_subgroups:
        return Meetings.AT_WAITS if team.is_in_step else Meetings.AT_STEPS
    # The counts do not tell a group that is used in each step from one used in every other.
    in_lockstep = sum(one.is_in_lockstep for one in team.comparisons.values())
    is_in_step = team.is_in_step and 8 * in_lockstep > 7 * len(grid.ranks)
    if len(_close_teams(team)) > 1 or not (is_in_step or may_wait_in_sends(grid)):
        return Meetings.UNKNOWN
    return Meetings.AT_WAITS if is_in_step and len(_joined(links)) == 1 else Meetings.AT_STEPS


def _close_teams(job: Loaded) -> list[Team]:
    """Joined by process groups that they use regularly, in the whole run and in each phase."""
    ranks, steps = job.grid.ranks, len(job.step_indexes)
    links = {rank: _regular(_total(job, rank), steps, _FEWEST_USES) for rank in ranks}
    # Without GPUs every wait is for peers, even if their groups cannot be counted.
    teams = _joined(links) if any(links.values()) or job.grid.has_gpus else [ranks]
    for phase in range(PHASES):
        uses = {rank: job.group_uses[rank][phase] for rank in ranks}
        busiest = {rank: max(own.values(), default=0) for rank, own in uses.items()}
        joined = _joined({rank: _regular(own, steps / PHASES) for rank, own in uses.items()})
        firsts = {rank: team[0] for team in joined for rank in team}
        for team in teams:
            if median_low(map(busiest.__getitem__, team)) < _FEWEST_USES_IN_PHASE:
                firsts.update(dict.fromkeys(team, 0))
        teams = _split(teams, firsts)
    # Brief groups, NCCL's sends and CUDA graphs are not counted, but they keep ranks in lockstep.
    unseen = {rank for rank in ranks if not links[rank] and job.comparisons[rank].is_in_lockstep}
    first = {rank: team[0] for team in teams for rank in team}
    return _joined({rank: [first[rank], *[ranks[0]] * (rank in unseen)] for rank in ranks})


def may_be_several(team: Loaded) -> bool:
    """Whether it may be separate pipelines, for all that the samples show."""
    grid = team.grid
    keeps_pace = all(one.keeps_pace for one in team.comparisons.values())
    if keeps_pace or len(grid.ranks) < 4 or grid.has_gpus:
        return False
    return may_wait_in_sends(grid) and len(_pipelines(team, grid)) > 1


def _by_peers(job: Loaded, team: Team) -> list[Team]:
    """Ranks that wait only for known peers meet nobody else."""
    grid, members = job.grid.of_ranks(team), set(team)
    if members.isdisjoint(grid.activities[one].peer for one in grid.totals):
        return [team]
    is_other = (
        one.call and one.peer not in members and not one.is_start_up
        for one in grid.activities.all[1:]
    )
    table = [None, *(int(bool(one)) for one in is_other)]  # a missed sample does not end a wait
    rows = (row.translate(table) for row in grid.rows)
    has_others = any(row.count("\0\1") > _MOST_RARE_WAITS for row in rows)
    return [team] if has_others else _pipelines(job, grid)


def _pipelines(job: Loaded, grid: Grid) -> list[Team]:
    """Gloo counts sends as uses. So a group that all use may not join them, but peers do."""
    groups = {rank: set(_regular(_total(job, rank))) for rank in grid.ranks}
    shared = set.intersection(*groups.values())
    links: dict[int, list[Hashable]] = {}
    for rank, counts in zip(grid.ranks, grid.counts, strict=True):
        peers = {grid.activities[one].peer for one in counts} - {None}
        links[rank] = [rank, *peers, *(("group", one) for one in groups[rank] - shared)]
    return _joined(links)


def _apart_from_idle(grid: Grid, team: Team) -> list[Team]:
    """One rank that runs other code than the rest, such as a server, may be meant to wait."""
    idlest = min(team, key=grid.work.__getitem__)
    rest = [rank for rank in team if rank != idlest]
    is_idle = max(map(grid.work.__getitem__, team)) - grid.work[idlest] > LEAST_SHARE * grid.length
    if len(rest) > 1 and is_idle and works_apart(grid.of_ranks(team), team.index(idlest)):
        return [rest, [idlest]]
    return [team]


def _total(job: Loaded, rank: int) -> Counter[int]:
    return sum(job.group_uses[rank], Counter())


def _regular(uses: Counter[int], steps: float = 0, fewest: int = 1) -> list[int]:
    """The groups that are used in every other step, or half as often as the busiest."""
    most = max(uses.values(), default=0)
    least = max(min(most, steps or most) / 2, fewest)
    return [group for group, count in uses.items() if count >= least]


def _recurring(job: Loaded, rank: int) -> list[int]:
    """The groups that are used in each phase in which any is."""
    phases = list(filter(None, job.group_uses[rank]))
    often = (group for group, count in _total(job, rank).items() if count >= _FEWEST_USES)
    return [group for group in often if all(group in uses for uses in phases)]


def _without_singles(teams: list[Team]) -> list[Team]:
    return [team for team in teams if len(team) > 1]


def _joined(links: Mapping[int, Iterable[Hashable]]) -> list[Team]:
    """Ranks that share a link are in one team."""
    members: defaultdict[Hashable, list[int]] = defaultdict(list)
    for rank, own in links.items():
        for link in own:
            members[link].append(rank)
    team_of = {rank: [rank] for rank in links}
    for ranks in members.values():
        if len(teams := {team_of[rank][0]: team_of[rank] for rank in ranks}) > 1:
            joined = sorted(rank for team in teams.values() for rank in team)
            team_of.update(dict.fromkeys(joined, joined))
    return [team for rank, team in sorted(team_of.items()) if team[0] == rank]


def _split(teams: list[Team], labels: Mapping[int, Hashable]) -> list[Team]:
    return _joined({rank: [(team[0], labels[rank])] for team in teams for rank in team})
