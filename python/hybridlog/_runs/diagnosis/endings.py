"""Says how one process ended, and where it was then, from its own records alone."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from hybridlog._error_patterns import (
    Cause,
    Sign,
    cause_in,
    has_unfinished_work,
    is_about_terminated_worker,
    nccl_work_in,
    sign_in,
)
from hybridlog._runs.files.records import integer
from hybridlog._runs.model.processes import GRACE, NOTICED_WITHIN, Event, Process, Stall
from hybridlog._runs.stacks.collectives import (
    UNNAMED,
    has_native,
    is_torchs_call,
    name_of_call,
    waits_in,
)
from hybridlog._runs.stacks.errors import Error, handled_by, raised_in, traceback_of
from hybridlog._runs.stacks.frames import Frame, user_frame
from hybridlog._runs.stacks.snapshots import Stacks, Thread
from hybridlog._runs.text.humanize import shortened

Kind = Literal["exception", "signal", "killed", "stalled", "terminated"]
End = Kind | Literal["finished", "left", "running", "unknown"]

CTRL_C = "Ctrl-C"
# Programs catch these as a matter of course, so to be handling one means nothing.
_ROUTINE = ("StopIteration", "StopAsyncIteration", "GeneratorExit", "Empty", "Full", "SystemExit")
_LIGHTNINGS_HANDLER = "_sigterm_notifier_fn"
_GLOO = re.compile(r"\bgloo::")


@dataclass(frozen=True, eq=False)
class Ending:
    process: Process
    end: End
    time: datetime  # of the end; with no event for it, of the last record
    what: str  # completes "rank 2 ..."
    event: Event | None = None
    sign: Sign | None = None  # what a collective's library made of it
    cause: Cause | None = None
    stop: str | None = None  # what came from outside: a signal's name, or CTRL_C
    errors: tuple[Error, ...] = ()  # its own, oldest first, whether they ended it or not
    thread: Thread | None = None  # its last stack
    waits_in: str | None = None  # the collective that it was in
    stall: Stall | None = None  # the one that lasted to the end
    active: datetime | None = None  # when it last made progress

    @property
    def rank(self) -> int:
        return self.process.rank

    @property
    def symptom(self) -> str | None:
        return self.sign if self.sign in ("timed out", "lost a peer") else None

    @property
    def is_over(self) -> bool:
        return self.end not in ("running", "unknown")

    @property
    def is_bare_exit(self) -> bool:
        """Whether it exited with an error, and left no word of which."""
        return self.end == "exception" and self.event is self.process.events.get("end")

    @property
    def traceback(self) -> str | None:
        return traceback_of(self.event.record) if self.event else None


def ending_of(
    process: Process,
    stacks: Stacks,
    *,
    superseded: bool = False,
    routine: Collection[tuple[str, Frame | None]] = (),
) -> Ending:
    """`routine` has the signatures of the errors that are known to be harmless."""
    ending = _plain_ending(process, superseded)
    event = ending.event
    ending = replace(
        ending,
        stall=event.stall if event else process.open_stall,
        active=event.active if event else process.active,
    )
    if event and event.keys.get("event") in ("exception", "caught"):
        chain = raised_in(event.record)
    else:
        ending, chain = _with_stack(ending, stacks)
    ending = _with_errors(ending, chain, routine, stacks)
    return _with_complaint(ending)


def is_pending(process: Process, caught: Event) -> bool:
    """Whether a caught exception was the last thing to happen, or the program went on."""
    if caught.step != process.step:
        return False
    # A program that is on its way out may still log as it cleans up.
    limit = GRACE if caught.keys.get("how") == "exit" else NOTICED_WITHIN
    return (process.active or caught.time) - caught.time <= limit


def _plain_ending(process: Process, superseded: bool) -> Ending:
    end = process.events.get("end")
    status = integer(end.keys, "status") if end else 0
    if fatal := _fatal_event(process, status):
        if fatal.keys.get("event") != "signal":
            return Ending(process, "exception", fatal.time, "raised", fatal)
        name = shortened(str(fatal.keys.get("signal")), 20)
        if fatal is process.events.get("crash"):
            return Ending(process, "signal", fatal.time, f"crashed with {name}", fatal)
        return Ending(process, "terminated", fatal.time, f"got {name}", fatal, stop=name)
    if end and status:
        return Ending(process, "exception", end.time, f"exited with status {status}", end)
    if end:
        signal = process.events.get("sigterm")
        if signal and signal.time <= end.time:
            return Ending(process, "finished", end.time, "finished after SIGTERM", end)
        return Ending(process, "finished", end.time, "finished", end)
    if "leave" in process.events:
        return Ending(process, "left", process.last_seen, "went on outside these files")
    if process.alive:
        return Ending(process, "running", process.last_seen, "is still running")
    if process.start and (process.alive is False or superseded):
        return Ending(process, "killed", process.last_seen, "was killed")
    return Ending(process, "unknown", process.last_seen, "has no recorded end")


def _fatal_event(process: Process, status: int) -> Event | None:
    events = process.events
    ended_well = "end" in events and not status
    pending = [] if ended_well else [one for one in process.caught if is_pending(process, one)]
    exits = [one for one in pending if one.keys.get("how") == "exit"]
    signals = filter(None, (events.get("crash"), events.get("sigterm"), process.other_signal))
    fatal = [signal for signal in signals if not _survived(process, signal, exits)]
    fatal += [events["exception"]] if "exception" in events else exits[:1]
    if not fatal and status:
        fatal = pending[-1:]  # it printed the error, and exited after the `except`
    return min(fatal, key=lambda event: event.time, default=None)


def _survived(process: Process, signal: Event, exits: list[Event]) -> bool:
    events = process.events
    end, lived_on = events.get("end"), process.last_seen - signal.time
    if signal is events.get("crash"):
        ended_well = end and not integer(end.keys, "status") and end.time >= signal.time
        return bool(ended_well) or lived_on > GRACE
    if end and (not integer(end.keys, "status") or end.time < signal.time):
        return True
    if signal is process.other_signal:
        # It may only have asked for a checkpoint, so anything that follows it counts for more.
        others = [*exits, *(event for kind, event in events.items() if kind != "end")]
        if any(other.time > signal.time for other in others):
            return True
        if not end and lived_on > NOTICED_WITHIN:
            return True
    return lived_on > GRACE or bool(process.alive)


def _main_thread(seen: Event | Stall | None) -> Thread | None:
    snapshot = seen.snapshot if seen else None
    return next((one for one in snapshot.threads if one.is_main), None) if snapshot else None


def _with_stack(ending: Ending, stacks: Stacks) -> tuple[Ending, list[Error]]:
    """Adds the stack of a signal or a stall. Returns the exceptions that it was handling too."""
    if ending.end in ("finished", "left", "exception"):
        return ending, []
    snapshot = ending.event.snapshot if ending.event else None
    main, stalled = _main_thread(ending.event), _main_thread(ending.stall)
    if stalled and (main is None or (main.python == stalled.python and not main.native)):
        main = stalled
    if main is None and (later := ending.process.events.get("exception")):
        main = _thread_of(raised_in(later.record)[0])  # what the signal's handler interrupted
        return replace(ending, thread=main), []
    ending = replace(ending, thread=main, waits_in=waits_in(main, stacks) if main else None)
    if ending.end == "signal":
        ending = _with_crash(ending, snapshot.focus if snapshot else None, stacks)
    return ending, handled_by(main) if main else []


def _with_crash(ending: Ending, crashed: Thread | None, stacks: Stacks) -> Ending:
    """The threads of gloo and NCCL abort their process for what other ranks do."""
    if crashed and ending.what.endswith("SIGABRT") and not crashed.is_main:
        if ending.waits_in and has_native(crashed, stacks, _GLOO):
            return replace(ending, sign="mismatch")
        if crashed.name.startswith("pt_nccl_heartb"):
            return replace(ending, sign="told to dump")
        if crashed.name.startswith("pt_nccl_watchd") and ending.stall:
            return replace(ending, sign="timed out", waits_in=ending.waits_in or UNNAMED)
    return replace(ending, thread=crashed, waits_in=None)


def _thread_of(error: Error) -> Thread | None:
    """Where it was raised; or, if that was in Lightning's handler, where the signal came."""
    functions = [frame.function for frame in error.frames]
    start = functions.index(_LIGHTNINGS_HANDLER) + 1 if _LIGHTNINGS_HANDLER in functions else 0
    return Thread("", True, False, error.frames[start:]) if error.frames else None


def _sign_of(error: Error, ending: Ending, stacks: Stacks) -> Sign | None:
    if sign := sign_in(error.lines):
        return sign
    # Whatever it says, an error out of a call that has long been waiting ends that wait.
    stalled = _main_thread(ending.stall)
    if stalled and error.frames[:1] == stalled.python[:1] and _may_be_torchs(error):
        return "timed out" if error.frames and waits_in(stalled, stacks) else None
    # With no text to go by, an error out of a collective is more likely an effect than a cause.
    is_unexplained = not error.text and _may_be_torchs(error) and is_torchs_call(error.frames)
    return "lost a peer" if is_unexplained else None


def _may_be_torchs(error: Error) -> bool:
    is_torchs = error.type == "RuntimeError" or error.type.startswith("Dist")
    return is_torchs and not cause_in(error.lines)


def _stop_in(error: Error) -> str | None:
    if error.type == "KeyboardInterrupt":
        return CTRL_C
    # Lightning takes SIGTERM over, and calls a collective in its handler.
    in_handler = any(frame.function == _LIGHTNINGS_HANDLER for frame in error.frames)
    return "SIGTERM" if in_handler or is_about_terminated_worker(error.lines) else None


def _with_errors(
    ending: Ending,
    chain: list[Error],
    routine: Collection[tuple[str, Frame | None]],
    stacks: Stacks,
) -> Ending:
    """Follows a chain to its first error that came from elsewhere. Those before it are its own."""
    has_raised = ending.what == "raised"
    if has_raised:
        ending = replace(ending, what=f"raised {chain[-1].words}")
    own: list[Error] = []
    for error in chain:
        if stop := _stop_in(error):
            if has_raised:
                what = "was interrupted" if stop == CTRL_C else f"got {stop}"
                ending = replace(ending, end="terminated", what=what, stop=stop)
                was_waiting = stop == CTRL_C and is_torchs_call(error.frames)
                call = name_of_call(error.frames) if was_waiting else None
                ending = replace(ending, thread=_thread_of(error), waits_in=call)
            return replace(ending, errors=tuple(own))
        if (sign := _sign_of(error, ending, stacks)) and ending.end != "signal":
            stop = ending.stop or next(filter(None, map(_stop_in, chain)), None)
            ending = replace(ending, thread=_thread_of(error), waits_in=name_of_call(error.frames))
            errors = tuple(own) or _printed(ending.process, routine)
            return replace(ending, sign=sign if ending.is_over else None, stop=stop, errors=errors)
        if (has_raised and error is chain[-1]) or not _is_routine(error, routine):
            own.append(error)
    if not has_raised:
        errors = _printed(ending.process, routine) if ending.end == "finished" else tuple(own)
        return replace(ending, errors=errors)
    first = own[0]
    in_call = is_torchs_call(first.frames) and _may_be_torchs(first)
    return replace(
        ending,
        what=f"raised {first.words}",
        errors=tuple(own),
        cause=cause_of(own),
        thread=_thread_of(first),
        waits_in=name_of_call(first.frames) if in_call else None,
    )


def cause_of(errors: Collection[Error]) -> Cause | None:
    return next(filter(None, (cause_in(error.lines) for error in errors)), None)


def _is_routine(error: Error, routine: Collection[tuple[str, Frame | None]]) -> bool:
    return error.type in _ROUTINE or (error.type, user_frame(error.frames)) in routine


def _printed(process: Process, routine: Collection[tuple[str, Frame | None]]) -> tuple[Error, ...]:
    """Its own errors that it printed and made no progress after."""
    firsts = (raised_in(one.record)[0] for one in process.caught if is_pending(process, one))
    return tuple(
        error
        for error in firsts
        if not (sign_in(error.lines) or _stop_in(error) or _is_routine(error, routine))
    )


def _with_complaint(ending: Ending) -> Ending:
    """A program may log or print the error of a collective, and only then exit or abort."""
    process = ending.process
    if ending.end == "signal" and not ending.what.endswith("SIGABRT"):
        return ending
    for caught in process.caught if not ending.sign else ():
        if caught.step == process.step and _may_explain(caught.time, ending):
            error = raised_in(caught.record)[0]
            if (sign := sign_in(error.lines)) and ending.time - caught.time < 3 * GRACE:
                thread, call = _thread_of(error), name_of_call(error.frames)
                return _explained(replace(ending, thread=thread), caught.time, sign, call)
    complaint = process.complaint
    if complaint is None or not _may_explain(complaint.time, ending):
        return ending
    if complaint.sign is None:
        if ending.end not in ("signal", "exception") or ending.symptom:
            return ending
        return replace(ending, sign=None, cause=ending.cause or complaint.cause)
    if complaint.sign == "told to dump":
        if has_unfinished_work(complaint.text):
            ending = replace(ending, waits_in=ending.waits_in or UNNAMED)
        return replace(ending, sign=complaint.sign) if ending.end == "signal" else ending
    work = nccl_work_in(complaint.text)
    call = work[1] if work else ending.waits_in or UNNAMED
    return _explained(ending, complaint.time, complaint.sign, call)


def _may_explain(time: datetime, ending: Ending) -> bool:
    """An error of its own, after further progress, is no effect of what it had complained of."""
    has_raised = ending.end == "exception" and bool(ending.errors) and not ending.sign
    went_on = (ending.active or time) - time > NOTICED_WITHIN
    return time <= ending.time and not (has_raised and went_on)


def _explained(ending: Ending, time: datetime, sign: Sign, call: str) -> Ending:
    main = _main_thread(ending.event)
    if ending.thread and ending.thread.has_crashed:
        ending = replace(ending, thread=main)
    if sign == "watchdog stuck":
        return replace(ending, sign=sign, time=time, waits_in=None)
    if ending.end in ("finished", "left") or not ending.is_over:
        return replace(ending, waits_in=call, errors=())  # it may have recovered, or yet do so
    errors = ending.errors if ending.sign else ()
    return replace(ending, sign=sign, time=time, waits_in=call, cause=None, errors=errors)
