"""Sorts the ends of an attempt's ranks into what may be a cause and what can only be an effect."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from functools import cached_property

from hybridlog._error_patterns import Symptom
from hybridlog._runs.diagnosis.endings import End, Ending, ending_of, given_up, is_pending
from hybridlog._runs.diagnosis.silence import CLOCKS_MAY_DIFFER_BY, frozen_ranks, is_long_silent
from hybridlog._runs.diagnosis.states import states_of
from hybridlog._runs.diagnosis.waits import Graph
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.model.processes import Process
from hybridlog._runs.stacks.collectives import waits_in
from hybridlog._runs.stacks.frames import Frame


def earliest(endings: Iterable[Ending]) -> Ending:
    return min(endings, key=lambda ending: (ending.time, ending.rank))


def clearly_before(one: Ending, other: Ending) -> bool:
    same_clock = one.process.host == other.process.host
    return other.time - one.time > (timedelta(0) if same_clock else CLOCKS_MAY_DIFFER_BY)


def _first_on_each_host(endings: Iterable[Ending]) -> dict[str, Ending]:
    return {one.process.host: one for one in sorted(endings, key=lambda one: one.time)[::-1]}


class Situation:
    """What the rules look at. Each list holds the ranks' endings, in the order of the ranks."""

    def __init__(self, attempt: Attempt, now: datetime) -> None:
        self.attempt, self._now = attempt, now
        self.missing = sorted(set(range(attempt.world_size)) - attempt.ranks.keys())
        self.launchers = list(map(self._ending_of, attempt.launchers))
        self.failed_launchers = [one for one in self.launchers if one.has_failed]
        self.workers = [ending_of(process) for process in attempt.workers]
        self.endings = self._endings()
        self.timeouts = self.with_symptom("timed out", "watchdog stuck", "told to dump")
        self.lost_a_peer = self.with_symptom("lost a peer")
        self.mismatched = self.with_symptom("mismatch")
        self.terminated = self.with_end("terminated")
        self.effects = self.timeouts + self.lost_a_peer + self.mismatched + self.terminated

    def with_end(self, *ends: End) -> list[Ending]:
        """Less those that a collective's library explains."""
        return [ending for ending in self.endings if ending.end in ends and not ending.symptom]

    def with_symptom(self, *symptoms: Symptom) -> list[Ending]:
        return [ending for ending in self.endings if ending.symptom in symptoms]

    @cached_property
    def faults(self) -> list[Ending]:
        """Errors and crashes of a rank's own, unless a timeout or a signal from outside led."""
        faults = self.with_end("exception", "signal")
        if self.timeouts:
            timeout = earliest(self.timeouts)
            faults = [fault for fault in faults if not clearly_before(timeout, fault)]
        if faults and self.is_stopped_first:
            return [] if clearly_before(earliest(self.terminated), earliest(faults)) else faults
        return faults

    @cached_property
    def swallowed(self) -> list[Ending]:
        """If all exited well: those whose last act was an error, before peers lost them."""
        if len(self.with_end("finished")) < len(self.endings):
            return []
        last = {one: caught for one in self.endings for caught in one.process.caught[-1:]}
        lost = [
            caught.time
            for one, caught in last.items()
            if caught.chain[0].symptom == "lost a peer" and is_pending(one.process, caught)
        ]
        first = min(lost, default=None)
        return [one for one in last if first and one.errors and last[one].time <= first]

    @cached_property
    def frozen(self) -> set[Ending]:
        return set() if self.faults else set(frozen_ranks(self.endings))

    @cached_property
    def vanished(self) -> list[Ending]:
        """The ranks that are gone without a word, and may have been so before the rest."""
        effects = self.effects
        # Another host's rank with no end may just be running, unless its peers say otherwise.
        vanished = self.with_end("killed") or (self.with_end("unknown") if effects else [])
        first = earliest(effects) if effects else None
        vanished = [one for one in vanished if not (first and clearly_before(first, one))]
        return [one for one in vanished if one not in self.frozen]

    @cached_property
    def is_stopped_first(self) -> bool:
        """Whether a signal from outside came before any rank missed another."""
        others = _first_on_each_host(self.timeouts + self.lost_a_peer + self.mismatched)
        first = earliest(others.values()) if others else None
        # On one host, ranks can lose the peers that the signal has ended on another.
        return any(
            not any(one and clearly_before(one, stop) for one in (first, others.get(host)))
            for host, stop in _first_on_each_host(self.terminated).items()
        )

    @cached_property
    def first_timeout(self) -> Ending | None:
        """None if something else had gone wrong before it."""
        if not self.timeouts or self.faults:
            return None
        timeout = earliest(self.timeouts)
        earlier = self.terminated + (self.lost_a_peer if self.vanished else [])
        return None if any(clearly_before(ending, timeout) for ending in earlier) else timeout

    @cached_property
    def is_ongoing(self) -> bool:
        """Whether nothing has failed, so that all there can be to find is a stall."""
        is_over = self.with_end("killed") and not self.with_end("running", "unknown")
        is_over = is_over or self.swallowed
        return not (
            self.effects or self.faults or self.vanished or self.failed_launchers or is_over
        )

    @cached_property
    def is_held_up(self) -> bool:
        """Whether ranks waited too long: to a timeout, to the job's cancellation, or to now."""
        if self.first_timeout or self.frozen:
            return True
        if self.faults or self.attempt.world_size == 1:
            return False
        if self.vanished:  # a scheduler's SIGKILL takes all, and the out-of-memory killer one
            running = len(self.endings) - len(self.with_end("finished"))
            cut_short = len(self.vanished) == len(self.with_end("killed")) == running
        else:
            cut_short = self.is_ongoing or self.is_stopped_first
        return cut_short and any(state.stall for state in self.graph.waits)

    @cached_property
    def trouble_time(self) -> datetime:
        if self.effects:
            return (self.first_timeout or earliest(self.effects)).time
        return max(ending.time for ending in self.endings)

    @cached_property
    def graph(self) -> Graph:
        gone = set(filter(self._left_by_itself, self.endings))
        states = states_of(self.endings, self.first_timeout, frozen=self.frozen, gone=gone)
        # A kill can come before a rank notices that its stall is over. Its peers show that.
        if not self.first_timeout and any(not one.stall or one.has_moved for one in self.effects):
            vanished = set(self.vanished)
            for state in states:
                state.thread = None if state.ending in vanished else state.thread
        return Graph(states, self.attempt.world_size)

    def _left_by_itself(self, ending: Ending) -> bool:
        """A rank may also answer the launcher's SIGTERM with a clean exit."""
        if ending.end not in ("finished", "left") or ending.waits_in:
            return False
        was_stopped = self.timeouts or (self.is_stopped_first and ending.process.sigterm)
        return not (was_stopped and ending.time > self.trouble_time)

    def _ending_of(
        self, process: Process, routine: Collection[tuple[str, Frame | None]] = ()
    ) -> Ending:
        is_gone = self.attempt.superseded or is_long_silent(process, self._now)
        return ending_of(process, is_gone=is_gone, routine=routine)

    def _endings(self) -> list[Ending]:
        endings = [self._ending_of(process) for _, process in sorted(self.attempt.ranks.items())]
        # An error that the bystanders are handling too is what the whole program runs under.
        seen = [one for one in endings if one.thread]
        if len(seen) > 1 and not all(one.end == "exception" and not one.symptom for one in seen):
            signatures = ({error.signature for error in one.errors} for one in seen)
            if routine := set.intersection(*signatures):
                endings = [self._ending_of(one.process, routine) for one in endings]
        if _is_one_still_stuck(endings):
            endings = [given_up(one) or one for one in endings]
        return [self._failed_daemon(one) or one for one in endings]

    def _failed_daemon(self, ending: Ending) -> Ending | None:
        """A program that daemonizes exits well, and its child goes on in its place."""
        for one in self.workers if ending.end == "finished" else ():
            is_child = one.rank == ending.rank and one.process.began >= ending.time
            if is_child and one.end in ("exception", "signal"):
                return one
        return None


def _is_one_still_stuck(endings: Iterable[Ending]) -> bool:
    """So that the waits for it cannot have come to a good end."""
    away = [one for one in endings if (then := one.last_stalled_thread) and not waits_in(then)]
    return any(one.stall and not one.has_moved and not one.raised for one in away)
