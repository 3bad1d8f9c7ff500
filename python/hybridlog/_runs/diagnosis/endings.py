"""Says how one process ended, and where it was then, from its own records alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from hybridlog._error_patterns import Cause, Symptom, Work, has_unfinished_work, work_in
from hybridlog._runs.model.events import Event, Exit, Raised, Signal, Stall
from hybridlog._runs.model.processes import GRACE, NOTICED_WITHIN, Process
from hybridlog._runs.stacks.collectives import (
    GPU,
    UNNAMED,
    Call,
    call_in,
    is_torchs_call,
    shows_native_calls,
    waits_in,
)
from hybridlog._runs.stacks.errors import CTRL_C, LIGHTNINGS_HANDLER, Error
from hybridlog._runs.stacks.frames import Frame, user_frame
from hybridlog._runs.stacks.snapshots import Thread

# Of a failure. Only a rule can tell that a rank has stalled.
Kind = Literal["exception", "signal", "killed", "stalled", "terminated"]
End = Literal[Kind, "finished", "left", "running", "unknown"]
_Signatures = Collection[tuple[str, Frame | None]]

# Programs catch these as a matter of course, so to be handling one means nothing.
_ROUTINE = ("StopIteration", "StopAsyncIteration", "GeneratorExit", "Empty", "Full", "SystemExit")


class Traceback(NamedTuple):
    rank: int
    text: str


@dataclass(frozen=True, eq=False)
class Ending:
    process: Process
    end: End
    time: datetime  # of the end; with no event for it, of the last record
    event: Event | None = None
    symptom: Symptom | None = None  # what a collective's library made of it
    cause: Cause | None = None
    stop: str | None = None  # what came from outside: a signal's name, or CTRL_C
    raised: Error | None = None  # the error that it ended with
    errors: tuple[Error, ...] = ()  # its own, oldest first, whether they ended it or not
    thread: Thread | None = None  # its last stack
    other_threads: tuple[Thread, ...] = ()  # at that time, and its coroutines
    waits_in: Call | None = None  # the collective that it was in
    work: Work | None = None  # the one that its error names
    may_be_timeout: bool = False  # NCCL's watchdog aborted it, and the files do not show why

    @property
    def rank(self) -> int:
        return self.process.rank

    @property
    def stall(self) -> Stall | None:
        """The one that lasted to the end."""
        return self.event.stall if self.event else self.process.open_stall

    @property
    def active(self) -> datetime | None:
        """When it last made progress."""
        return self.event.active if self.event else self.process.active

    @property
    def idle_time(self) -> timedelta:
        return self.time - (self.stall.since if self.stall else self.active or self.process.began)

    @property
    def last_stalled_thread(self) -> Thread | None:
        """The main thread in the stall that lasted to the end, or ended just before."""
        stall = self.stall or self.process.stall
        if not stall or stall.noticed > self.time:
            return None
        is_recent = self.time - (stall.over or self.time) <= NOTICED_WITHIN
        return _main_thread(stall) if is_recent else None

    @property
    def has_moved(self) -> bool:
        """Whether it ended in another place than its stall, or after further collectives."""
        stall, then, counts = self.stall, _main_thread(self.stall), self.process.counts
        if stall and stall.counts and counts and counts.time > stall.counts.time:
            return True
        now = self.thread.python[:1] if self.thread else ()
        return bool(then and now and now != then.python[:1])

    @property
    def kind(self) -> Kind:
        return self.end if self.end in ("signal", "terminated") else "exception"

    @property
    def missed_a_peer(self) -> bool:
        return self.symptom in ("timed out", "lost a peer")

    @property
    def has_failed(self) -> bool:
        return self.end in ("exception", "signal", "terminated")

    @property
    def is_over(self) -> bool:
        return self.end not in ("running", "unknown")

    @property
    def is_abort(self) -> bool:
        return isinstance(self.event, Signal) and self.event.name == "SIGABRT"

    @property
    def is_bare_exit(self) -> bool:
        """Whether it exited with an error, and left no word of which."""
        return self.end == "exception" and isinstance(self.event, Exit)

    @property
    def may_hide_timeout(self) -> bool:
        """Whether it may have caught a collective's error, and exited for that."""
        process = self.process
        return self.is_bare_exit and process.world_size > 1 and not process.start.records_caught

    @property
    def finished_after_sigterm(self) -> bool:
        sigterm = self.process.sigterm
        return self.end == "finished" and sigterm is not None and sigterm.time <= self.time

    @property
    def sender(self) -> int | None:
        """None if the files do not have the signal that stopped it."""
        process = self.process
        signal = process.sigterm if self.stop in (None, "SIGTERM") else process.other_signal
        return signal.sender if signal and self.stop != CTRL_C else None

    @property
    def traceback(self) -> Traceback | None:
        return self.traceback_of(self.event) if isinstance(self.event, Raised) else None

    def traceback_of(self, event: Raised | None) -> Traceback | None:
        return Traceback(self.rank, event.traceback) if event and event.traceback else None


def ending_of(process: Process, *, is_gone: bool = False, routine: _Signatures = ()) -> Ending:
    """`routine` has the signatures of the errors that are known to be harmless."""
    ending = _plain_ending(process, is_gone)
    if isinstance(ending.event, Raised):
        chain = ending.event.chain
        ending = replace(ending, other_threads=_other_threads(ending, _main_thread(ending.stall)))
    else:
        ending, chain = _with_stack(ending)
    return _with_earlier_error(_with_errors(ending, chain, routine))


def given_up(ending: Ending) -> Ending | None:
    """As a timeout, if it ended straight out of a long wait.

    A program may have a watchdog of its own, or raise an error that hides the collective's.
    """
    then = ending.last_stalled_thread
    if ending.symptom or ending.cause or not (ending.end == "exception" or ending.is_abort):
        return None
    if not (then and (call := waits_in(then))):
        return None
    place = user_frame(ending.raised.frames) if ending.raised else None
    if place and place.function not in (frame.function for frame in then.python):
        return None  # it got out of the call, and into another
    return replace(ending, symptom="timed out", thread=then, waits_in=call, errors=())


def is_pending(process: Process, caught: Raised) -> bool:
    """Whether a caught exception was the last thing to happen, or the program went on."""
    if caught.step != process.step:
        return False
    # A program that is on its way out may still log as it cleans up.
    limit = GRACE if caught.exits else NOTICED_WITHIN
    return (process.active or caught.time) - caught.time <= limit


def _plain_ending(process: Process, is_gone: bool) -> Ending:
    fatal = _fatal_event(process)
    if isinstance(fatal, Raised):
        return Ending(process, "exception", fatal.time, fatal)
    if fatal and fatal is process.crash:
        return Ending(process, "signal", fatal.time, fatal)
    if fatal:
        return Ending(process, "terminated", fatal.time, fatal, stop=fatal.name)
    if end := process.exit:
        return Ending(process, "exception" if end.status else "finished", end.time, end)
    if process.left:
        return Ending(process, "left", process.last_seen)
    if process.alive:
        return Ending(process, "running", process.last_seen)
    is_gone = process.start.is_recorded and (process.alive is False or is_gone)
    return Ending(process, "killed" if is_gone else "unknown", process.last_seen)


def _fatal_event(process: Process) -> Raised | Signal | None:
    ended_well = process.exit and not process.exit.status
    pending = [] if ended_well else [one for one in process.caught if is_pending(process, one)]
    exits = [one for one in pending if one.exits]
    signals = filter(None, (process.crash, process.sigterm, process.other_signal))
    fatal: list[Raised | Signal] = [one for one in signals if not _survived(process, one, exits)]
    fatal += [process.exception] if process.exception else exits[:1]
    if not fatal and process.exit:
        fatal += pending[-1:]  # it printed the error, and exited after the `except`
    return min(fatal, key=lambda event: event.time, default=None)


def _survived(process: Process, signal: Signal, exits: list[Raised]) -> bool:
    end, lived_on = process.exit, process.last_seen - signal.time
    if signal is process.crash:
        return bool(end and not end.status and end.time >= signal.time) or lived_on > GRACE
    if end and (not end.status or end.time < signal.time):
        return True
    if signal is process.other_signal:
        # It may only have asked for a checkpoint, so anything that follows it counts for more.
        if any(other is not end and other.time > signal.time for other in (*exits, *process.ends)):
            return True
        if not end and lived_on > NOTICED_WITHIN:
            return True
    return lived_on > GRACE or bool(process.alive)


def _main_thread(seen: Event | Stall | None) -> Thread | None:
    return seen.snapshot.main if isinstance(seen, Signal | Stall) and seen.snapshot else None


def _with_stack(ending: Ending) -> tuple[Ending, tuple[Error, ...]]:
    """Adds the stack of a signal or a stall. Returns the exceptions that it was handling too."""
    is_timeout = isinstance(ending.event, Exit) and ending.event.is_timeout
    if ending.end in ("finished", "left", "exception") and not is_timeout:
        return ending, ()
    main, stalled = _main_thread(ending.event), _main_thread(ending.stall)
    if stalled and (main is None or (main.python == stalled.python and not main.native)):
        main = stalled
    if main is None and (later := ending.process.exception):
        main = _thread_of(later.chain[0])  # what the signal's handler interrupted
        return replace(ending, thread=main), ()
    call = waits_in(main) if main else None
    ending = replace(ending, thread=main, other_threads=_other_threads(ending, main), waits_in=call)
    if is_timeout and ending.process.world_size > 1 and (call or not main):
        ending = replace(ending, symptom="timed out")  # every rank's timer runs out in a hang
    if (crash := ending.process.crash) and crash is ending.event:
        ending = _with_crash(ending, crash.snapshot.focus if crash.snapshot else None)
    return ending, main.handling if main else ()


def _other_threads(ending: Ending, main: Thread | None) -> tuple[Thread, ...]:
    stall, stalled = ending.stall, _main_thread(ending.stall)
    if stall and stall.snapshot and stalled and main and stalled.python == main.python:
        threads = (*stall.snapshot.threads, *stall.tasks)
    else:
        snapshot = ending.event.snapshot if isinstance(ending.event, Signal) else None
        threads = snapshot.threads if snapshot else ()
    return tuple(one for one in threads if not one.is_main)


def _with_crash(ending: Ending, crashed: Thread | None) -> Ending:
    """The threads of gloo and NCCL abort their process for what other ranks do."""
    if crashed and ending.is_abort and not crashed.is_main:
        if crashed.name.startswith(("gloo_", "pt_gloo_")):
            return replace(ending, symptom="mismatch")
        if crashed.name.startswith("pt_nccl_heartb"):
            return replace(ending, symptom="told to dump")
        # It also aborts on the rank's own CUDA error, but then at once.
        if crashed.name.startswith("pt_nccl_watchd"):
            waiting = replace(ending, waits_in=_after_watchdog(ending))
            if ending.stall or ending.idle_time > GRACE / 2:
                return replace(waiting, symptom="timed out")
            if ending.process.may_hide_stall:
                return replace(waiting, may_be_timeout=True)
    return replace(ending, thread=crashed, waits_in=None)


def _after_watchdog(ending: Ending) -> Call | None:
    """NCCL's watchdog tells of the GPU, so a rank's host may be stuck somewhere all the same."""
    return ending.waits_in or (None if shows_native_calls(ending.thread) else GPU)


def _thread_of(error: Error) -> Thread | None:
    """Where it was raised; or, if that was in Lightning's handler, where the signal came."""
    functions = [frame.function for frame in error.frames]
    start = functions.index(LIGHTNINGS_HANDLER) + 1 if LIGHTNINGS_HANDLER in functions else 0
    return Thread(error.frames[start:]) if error.frames else None


def _symptom_of(error: Error, ending: Ending) -> Symptom | None:
    if error.symptom:
        return error.symptom
    # Whatever it says, an error out of a call that has long been waiting ends that wait.
    stalled = _main_thread(ending.stall)
    if stalled and error.frames[:1] == stalled.python[:1] and _may_be_torchs(error):
        return "timed out" if error.frames and waits_in(stalled) else None
    # With no text to go by, an error out of a collective is more likely an effect than a cause.
    is_unexplained = not error.text and _may_be_torchs(error) and is_torchs_call(error.frames)
    return "lost a peer" if is_unexplained else None


def _may_be_torchs(error: Error) -> bool:
    is_torchs = error.type == "RuntimeError" or error.type.startswith("Dist")
    return is_torchs and not error.cause


def _with_errors(ending: Ending, chain: Sequence[Error], routine: _Signatures) -> Ending:
    """Follows a chain to its first error that came from elsewhere. Those before it are its own."""
    raised = chain[-1] if isinstance(ending.event, Raised) else None
    own: list[Error] = []
    for number, error in enumerate(chain, 1):
        if error.stop:
            if raised:
                was_waiting = error.stop == CTRL_C and is_torchs_call(error.frames)
                call = call_in(error.frames) if was_waiting else None
                ending = replace(ending, end="terminated", stop=error.stop)
                ending = replace(ending, thread=_thread_of(error), waits_in=call)
            return replace(ending, errors=tuple(own))
        if (symptom := _symptom_of(error, ending)) and ending.end != "signal":
            return replace(
                ending,
                symptom=symptom if ending.is_over else None,
                stop=ending.stop or next((one.stop for one in chain if one.stop), None),
                raised=raised,
                errors=tuple(own) or _printed(ending.process, routine),
                thread=_thread_of(error),
                waits_in=call_in(error.frames),
                work=work_in(error.text),
                cause=error.cause,
            )
        if (raised and number == len(chain)) or not _is_routine(error, routine):
            own.append(error)
    if not raised:
        errors = _printed(ending.process, routine) if ending.end == "finished" else tuple(own)
        return replace(ending, errors=errors)
    first = own[0]
    in_call = is_torchs_call(first.frames) and _may_be_torchs(first)
    ending = replace(ending, raised=first, errors=tuple(own), cause=cause_of(own))
    call = call_in(first.frames) if in_call else None
    return replace(ending, thread=_thread_of(first), waits_in=call)


def cause_of(errors: Collection[Error]) -> Cause | None:
    return next((error.cause for error in errors if error.cause), None)


def _is_routine(error: Error, routine: _Signatures) -> bool:
    return error.type in _ROUTINE or error.signature in routine


def _printed(process: Process, routine: _Signatures) -> tuple[Error, ...]:
    """Its own errors that it printed and made no progress after."""
    firsts = (one.chain[0] for one in process.caught if is_pending(process, one))
    own = (error for error in firsts if not (error.symptom or error.stop))
    return tuple(error for error in own if not _is_routine(error, routine))


def _with_earlier_error(ending: Ending) -> Ending:
    """A program may log or print the error of a collective, and only then exit or abort."""
    process = ending.process
    if ending.end == "signal" and not ending.is_abort:
        return ending
    for caught in process.caught if not ending.symptom else ():
        if caught.step == process.step and _may_explain(caught.time, ending):
            error = caught.chain[0]
            if error.symptom and ending.time - caught.time < 3 * GRACE:
                thread, call = _thread_of(error), call_in(error.frames)
                return _explained(replace(ending, thread=thread), caught.time, error.symptom, call)
    logged = process.logged_error
    if logged is None or not _may_explain(logged.time, ending):
        return ending
    if logged.symptom is None:
        # What the watchdog dies of is the rank's own, however long that had waited.
        if ending.end not in ("signal", "exception") or (ending.missed_a_peer and ending.raised):
            return ending
        return replace(ending, symptom=None, cause=ending.cause or logged.cause)
    if logged.symptom == "told to dump":
        if has_unfinished_work(logged.text):
            ending = replace(ending, waits_in=_after_watchdog(ending))
        return replace(ending, symptom=logged.symptom) if ending.end == "signal" else ending
    if ending.thread and ending.thread.has_crashed:
        main = _main_thread(ending.event)
        ending = replace(ending, thread=main, waits_in=waits_in(main) if main else None)
    if logged.symptom == "watchdog stuck":
        # That says nothing of the rank: it also sticks on a lock that a waiting thread holds.
        waited = _after_watchdog(ending)
        return replace(ending, symptom=logged.symptom, time=logged.time, waits_in=waited)
    waited = _after_watchdog(ending) if logged.work else ending.waits_in or UNNAMED
    ending = _explained(ending, logged.time, logged.symptom, waited)
    return replace(ending, work=logged.work, cause=logged.cause)


def _may_explain(time: datetime, ending: Ending) -> bool:
    """An error of its own, after further progress, is no effect of the earlier one."""
    has_raised = ending.end == "exception" and bool(ending.errors) and not ending.symptom
    went_on = (ending.active or time) - time > NOTICED_WITHIN
    return time <= ending.time and not (has_raised and went_on)


def _explained(ending: Ending, time: datetime, symptom: Symptom, call: Call | None) -> Ending:
    if ending.end in ("finished", "left") or not ending.is_over:
        return replace(ending, waits_in=call, errors=())  # it may have recovered, or yet do so
    errors = ending.errors if ending.symptom else ()
    return replace(ending, symptom=symptom, time=time, waits_in=call, cause=None, errors=errors)
