"""What each rank was doing when the job came to a halt, from its own records."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.model.events import Stall
from hybridlog._runs.model.groups import Blocked, Counts, Group
from hybridlog._runs.model.processes import NOTICED_WITHIN
from hybridlog._runs.stacks.collectives import GPU, Call, waits_in
from hybridlog._runs.stacks.frames import is_users
from hybridlog._runs.stacks.places import place_of
from hybridlog._runs.stacks.snapshots import Thread
from hybridlog._runs.stacks.threads import awaited, is_in_users_code, joins_thread, waits_for_thread


@dataclass(eq=False, slots=True)
class State:
    """A rank is `stuck` if nothing shows it to be anything else, so also if it has no stack."""

    ending: Ending
    doing: Literal["working", "stuck", "waiting", "frozen", "gone"]
    thread: Thread | None  # the one that matters, which the main thread may be waiting for
    call: Call | None  # what it waits in
    stall: Stall | None
    is_late: bool = False  # it went on after the others had timed out

    @property
    def rank(self) -> int:
        return self.ending.rank

    @property
    def counts(self) -> Counts | None:
        """None unless they were read after its last progress."""
        if self.doing in ("working", "frozen", "gone"):
            return None
        if self.is_late or (self.stall and self.stall.counts):
            return self.stall.counts if self.stall else None
        counts, active = self.ending.process.counts, self.ending.active
        return None if counts and active and active - counts.time > NOTICED_WITHIN else counts

    @property
    def groups(self) -> Sequence[Group]:
        return counts.groups if (counts := self.counts) else ()

    @property
    def other_threads(self) -> list[Thread]:
        """The rest of those that are in the user's code."""
        if (own := self.thread) is None:
            return []
        main = None if own.is_main else self.ending.thread
        rest = filter(None, (main, *self.ending.other_threads))
        return [one for one in rest if one[:2] != own[:2] and is_in_users_code(one)]

    @property
    def blocked(self) -> Blocked | None:
        """The arguments of the call that it waits in."""
        name = None if self.thread is None or self.thread.is_main else self.thread.name
        calls = self.counts.blocked if self.counts and self.call not in (None, GPU) else ()
        return next((one for one in calls if one.thread == name), None)


def states_of(
    endings: Sequence[Ending],
    timeout: Ending | None,
    *,
    frozen: Collection[Ending],
    gone: Collection[Ending],
) -> list[State]:
    states = [_at_timeout(one, timeout) for one in endings]
    threads = [one.other_threads for one in endings]
    places = Counter(place for own in threads for place in set(map(_place, own)))
    targets = Counter(target for own in threads for target in set(map(_target, own)))
    for state in states:
        _follow_main_thread(state, places, targets, len(endings))
    longest = max((one.ending.idle_time for one in states if one.stall), default=timedelta(0))
    for state in states:
        ending = state.ending
        # A signal may catch a rank that is at work in a call, but a timeout does not.
        may_work = not (timeout and state.call) and not state.is_late
        if ending in frozen:
            state.doing = "frozen"
        elif ending in gone or _is_exiting(state):
            state.doing = "gone"
        elif _has_left_work_to_thread(state) or (may_work and _is_at_work(ending, longest)):
            state.doing = "working"
        elif state.call:
            state.doing = "waiting"
    return states


def _is_exiting(state: State) -> bool:
    thread = state.thread
    if state.ending.process.exit_status != 0 or state.call or state.is_late or state.ending.errors:
        return False
    return not (thread and (is_in_users_code(thread) or waits_for_thread(thread)))


def _has_left_work_to_thread(state: State) -> bool:
    """Only the main thread's records are progress, but it may do no more than join a trainer."""
    thread, ending = state.thread, state.ending
    if not (thread and thread.is_main and joins_thread(thread)) or ending.missed_a_peer:
        return False
    names = [one.name for one in awaited(thread, ending.other_threads)]
    return names == [ending.process.busy_thread]


def _is_at_work(ending: Ending, longest_wait: timedelta) -> bool:
    if ending.missed_a_peer:
        return False
    if ending.stall is None:
        return 2 * ending.idle_time < longest_wait and not ending.process.may_hide_stall
    # Sends and the replays of a graph are not counted, so a rank can move on within a stall.
    then = ending.stall.snapshot.main if ending.stall.snapshot else None
    return bool(then and waits_in(then) and ending.has_moved)


def _at_timeout(ending: Ending, timeout: Ending | None) -> State:
    """A rank that woke up after the timeout counts where it was until then."""
    stall = ending.process.stall
    if not (timeout and stall and stall.since < timeout.time <= (stall.over or timeout.time)):
        return State(ending, "stuck", ending.thread, ending.waits_in, ending.stall)
    then = stall.snapshot.focus if stall.snapshot else None
    # One that timed out may have been slow to arrive, but it was there for a whole timeout.
    if then is None or ending.symptom == "timed out":
        return State(ending, "stuck", ending.thread, ending.waits_in, stall)
    if ending.thread and ending.thread.python[:1] == then.python[:1]:
        thread = then if ending.raised else ending.thread
        return State(ending, "stuck", thread, waits_in(then) or ending.waits_in, stall)
    return State(ending, "stuck", then, waits_in(then), stall, is_late=True)


def _place(thread: Thread) -> object:
    return place_of(thread, symbols={})


def _target(thread: Thread) -> object:
    """The user's function that it began with."""
    return next(((one.file, one.function) for one in thread.python[::-1] if is_users(one)), None)


def _follow_main_thread(
    state: State, places: Counter[object], targets: Counter[object], ranks: int
) -> None:
    """`places` and `targets` count the ranks that have a thread with each."""
    main, ending = state.thread, state.ending
    if not (main and main.is_main) or ((ending.raised or ending.symptom) and not state.is_late):
        return

    def only_looks_on(thread: Thread) -> bool:
        if waits_in(thread) or thread.name.startswith("pt_autograd"):
            return False
        is_usual = 2 * places[_place(thread)] > max(ranks, 2)
        # What fills a queue runs on every rank, while one rank alone may have a monitor.
        is_alone = ranks > 1 == targets[_target(thread)]
        is_extra = is_alone and waits_for_thread(main) and not joins_thread(main)
        return is_usual or is_extra or thread.name == ending.process.busy_thread

    found = [one for one in awaited(main, ending.other_threads) if not only_looks_on(one)]
    if len(set(map(_place, found))) == 1:
        state.thread, state.call = found[0], waits_in(found[0])
