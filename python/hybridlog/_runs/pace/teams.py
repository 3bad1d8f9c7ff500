"""Finds the ranks that can be compared, since one job may run groups that never meet.

Each rank of another group would look late, only because it waits less.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from heapq import nlargest
from statistics import fmean, median_low

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.causes import LEAST_SHARE
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.lateness import Meetings, may_wait_in_sends
from hybridlog._runs.pace.loading import PHASES, Loaded

Team = list[int]  # of ranks

_FEWEST_USES = 3  # a job may begin and end with a barrier
_FEWEST_USES_IN_PHASE = 6
_OTHER_PACE = 1.05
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
    return _split(teams, _paces(job)) if may_wait_in_sends(job.grid) else teams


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
    if len(_close_teams(team)) > 1 or not (team.is_in_step or may_wait_in_sends(grid)):
        return Meetings.UNKNOWN
    return Meetings.AT_WAITS if team.is_in_step and len(_joined(links)) == 1 else Meetings.AT_STEPS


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
    return teams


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


def _paces(job: Loaded) -> dict[int, float]:
    """Gloo counts sends too, so separate pipelines share a group. Only their paces differ."""
    paces = dict.fromkeys(job.grid.ranks, 0.0)
    if job.seconds_per_step.keys() == paces.keys():
        pace = before = 0.0
        for rank, own in sorted(job.seconds_per_step.items(), key=lambda pair: pair[1]):
            pace, before = own if own > _OTHER_PACE * before else pace, own
            paces[rank] = pace
    return paces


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
