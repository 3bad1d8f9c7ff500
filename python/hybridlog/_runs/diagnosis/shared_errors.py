"""Finds the rank where an error began, when several ranks raised one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import NamedTuple

from hybridlog._error_patterns import failed_ranks_in
from hybridlog._runs.diagnosis.endings import Ending, is_pending
from hybridlog._runs.diagnosis.without_stacks import last_site
from hybridlog._runs.model.events import Signal
from hybridlog._runs.model.processes import GRACE, NOTICED_WITHIN
from hybridlog._runs.stacks.errors import Error, logged_chain

# Programs log these for a package that they can do without.
_OPTIONAL = ("ImportError", "ModuleNotFoundError")


class Origin(NamedTuple):
    ending: Ending
    error: Error | None = None  # what it had logged or printed, if that is not what it raised
    had_nan: bool = False


def first_alike(faults: Sequence[Ending]) -> list[Ending]:
    """The earliest fault, and the others that are the same error in the same place."""
    first = min(faults, key=lambda one: (_first_sign(one), one.rank))
    return [one for one in faults if _signature(one) == _signature(first)]


def origin_of(alike: Sequence[Ending], faults: Sequence[Ending]) -> Origin | None:
    """Programs pass an error round so that all ranks stop, and any of them may raise it first."""
    for find in (_named_in_text, _with_earlier_error, _with_first_nan):
        if len(found := find(alike)) == 1:
            return found[0]
    by_signature = defaultdict(list)
    for one in faults:
        by_signature[_signature(one)].append(one)
    odd = [same[0] for same in by_signature.values() if len(same) == 1]
    # It may have tidied up before it raised. But a rank that only exits has said less, not more.
    if len(by_signature) == 2 and odd and odd[0].errors and odd[0].time - alike[0].time < GRACE:
        return Origin(odd[0])
    return None


def _signature(ending: Ending) -> Hashable:
    if ending.errors:
        error = ending.errors[0]
        return error.signature if error.frames else (error.type, error.text)
    if isinstance(ending.event, Signal):
        return ending.event.name, ending.cause, ending.thread and ending.thread.python[:1]
    return None


def _earlier_errors(ending: Ending) -> list[tuple[datetime, Error]]:
    """What it logged or printed in the step in which it failed."""
    process = ending.process
    found = [(one.time, one.chain[0]) for one in process.caught if is_pending(process, one)]
    if (line := process.line_with_traceback) and line.record["step"] == process.step:
        found.append((line.time, logged_chain(line.record["exception"])[0]))
    return [(time, one) for time, one in found if ending.time - time < GRACE and not one.symptom]


def _first_sign(ending: Ending) -> datetime:
    own = _signature(ending)
    return min(
        [ending.time, *(time for time, one in _earlier_errors(ending) if one.signature == own)]
    )


def _named_in_text(alike: Sequence[Ending]) -> list[Origin]:
    ranks = failed_ranks_in(alike[0].errors[0].text) if alike[0].errors else []
    # The text counts within the group, which is the same only if that has all the lower ranks.
    return [Origin(alike[rank]) for rank in ranks if rank < len(alike) and alike[rank].rank == rank]


def _with_earlier_error(alike: Sequence[Ending]) -> list[Origin]:
    """It must be the last thing that the rank did before it told the others."""
    shared = _signature(alike[0])
    own = {
        one: error
        for one in alike
        for time, error in _earlier_errors(one)
        if error.signature != shared
        and error.type not in _OPTIONAL
        and (one.active or time) - time <= NOTICED_WITHIN
    }
    return [Origin(ending, error) for ending, error in own.items()]


def _with_first_nan(alike: Sequence[Ending]) -> list[Origin]:
    """Only if all of them log alike. Rank 0 alone may log what is true of all."""
    nans = {one: nan for one in alike if (nan := one.process.first_nan)}
    steps = {one: nan.step for one, nan in nans.items() if isinstance(nan.step, int | float)}
    if len(nans) > 1 and len(steps) == len(nans):
        lowest = min(steps.values())
        nans = {one: nan for one, nan in nans.items() if steps[one] == lowest}
    recent = [one for one, nan in nans.items() if one.time - nan.time < 10 * GRACE]
    log_alike = len(set(map(last_site, alike))) == 1
    return [Origin(one, had_nan=True) for one in recent if log_alike]
