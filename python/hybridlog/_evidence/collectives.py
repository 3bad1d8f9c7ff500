"""The `collectives` event: this process's groups, and how far it has got in each. All that torch
has for it is private, so whatever fails is done without."""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hybridlog._evidence import distributed_calls, flight_recorder
from hybridlog._evidence.distributed_calls import C10D, Call
from hybridlog._evidence.flight_recorder import Progress, progress_of_nccl

_MOST_GROUPS = 32
_NOT_COUNTING = ("fake", "mpi")

# Groups with another backend that does not count. To ask would be slow, and can print a C++ stack.
_uncounted: weakref.WeakSet[Any] = weakref.WeakSet()
# The first collective that failed in a group of gloo, which is of no use from then on.
_failed: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


class _Backend(NamedTuple):
    group: Any
    name: str  # of the group in the event
    kind: str
    read_sequence: Callable[[], int]  # torch's sequence number
    sequence: int
    uid: int | None  # NCCL's
    is_wrapped: bool  # by TORCH_DISTRIBUTED_DEBUG=DETAIL, which makes calls wait before they count


def _backends_of(group: Any) -> Iterator[_Backend]:
    """Each backend numbers its own collectives, so gloo beside another is a group of its own."""
    registered = [group._get_backend(device) for device in group._device_types]
    kinds = {getattr(one, "wrapped_pg", one).name().lower(): one for one in registered}
    for kind, outer in kinds.items():
        if kind in _NOT_COUNTING:
            continue
        inner = getattr(outer, "wrapped_pg", outer)
        name = group.group_name + (":gloo" if kind == "gloo" and len(kinds) > 1 else "")
        read = inner._get_sequence_number_for_group
        uid = getattr(inner, "uid", None)
        yield _Backend(group, name, kind, read, int(read()), uid, inner is not outer)


def backends() -> list[_Backend]:
    found: list[_Backend] = []
    with suppress(Exception):
        for group in list(sys.modules[C10D]._world.pg_map):
            try:
                # One that is written in Python would run the program's code on our thread.
                if group not in _uncounted and type(group).__module__.startswith("torch."):
                    found += _backends_of(group)
            except Exception:
                _uncounted.add(group)
    return found


def _as_runs(ranks: Iterable[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][0] == runs[-1][1]:
            runs[-1][1:] = rank, rank - runs[-1][0]
        elif runs and rank == runs[-1][1] + runs[-1][2]:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank, 1])
    return runs


class _Reading:
    """Reads each flight recorder once, and only if a group needs it."""

    def __init__(self, error: BaseException | None, *, in_detail: bool) -> None:
        self.calls = distributed_calls.current(error)
        self._has_gloo_failed = _is_gloos(error)
        self._in_detail = in_detail or self._has_gloo_failed
        self._gloo = functools.cache(flight_recorder.GlooRecorder)
        self._nccl = functools.cache(flight_recorder.statuses_of_nccl)

    def progress(self, backend: _Backend) -> Progress:
        with suppress(Exception):
            if backend.kind == "nccl":
                status = self._nccl().get(str(backend.uid))
                is_in_call = any(call.group is backend.group for call in self.calls)
                return progress_of_nccl(backend.sequence, status, is_in_call=is_in_call)
            if backend.kind == "gloo" and self._in_detail and not backend.is_wrapped:
                return self._progress_of_gloo(backend.group, backend.sequence)
        return Progress(backend.sequence)

    def _progress_of_gloo(self, group: Any, sequence: int) -> Progress:
        recorder, name = self._gloo(), group.group_name
        if self._has_gloo_failed:
            call = next((call for call in self.calls if call.ident == threading.get_ident()), None)
            if call is None:  # as in DDP's backward, where nothing says which collective it was
                return recorder.progress(name, sequence, None)._replace(completed=None)
            is_its_collective = call.group is group and not call.is_transfer
            if is_its_collective and (number := recorder.newest_of_thread(name, call.ident)):
                _failed.setdefault(group, number)
        return recorder.progress(name, sequence, _failed.get(group))


def _is_gloos(error: BaseException | None) -> bool:
    text = error.args[0] if isinstance(error, RuntimeError) and error.args else None
    # The second is for a collective that was under way when another one timed out.
    marks = ("/gloo/transport/", "Application timeout caused pair closure")
    return isinstance(text, str) and any(mark in text for mark in marks)


def _name_of_group(call: Call, groups: list[tuple[_Backend, Progress]]) -> str | None:
    own = [(backend, progress) for backend, progress in groups if backend.group is call.group]
    for backend, progress in own:
        if backend.kind == "gloo" and progress.completed not in (None, progress.entered):
            return backend.name
    return str(call.group.group_name) if own else None


def describe(error: BaseException | None, *, in_detail: bool) -> dict[str, object]:
    """The keys of docs/run-files.md, or none. The detail of gloo can take 0.2 s."""
    with suppress(Exception):
        if found := backends():
            return _describe(found, _Reading(error, in_detail=in_detail))
    return {}


def _uses_graphs() -> bool:
    graph = getattr(sys.modules.get("torch.cuda.graphs"), "graph", None)
    has_captured = getattr(graph, "default_capture_stream", None) is not None
    return has_captured or "torch._inductor.cudagraph_trees" in sys.modules


def _describe(backends: list[_Backend], reading: _Reading) -> dict[str, object]:
    groups = [(backend, reading.progress(backend)) for backend in backends]
    called = [call.group for call in reading.calls]
    members = sys.modules[C10D]._world.pg_group_ranks
    described = [
        {
            "group": backend.name,
            "size": backend.group.size(),
            "members": _as_runs(members[backend.group]),
            "backend": backend.kind,
            **progress._asdict(),
            "uncounted": _uses_graphs()
            if backend.kind == "nccl"
            else backend.sequence > progress.entered,
        }
        for at, (backend, progress) in enumerate(groups)
        if at < _MOST_GROUPS
        or backend.group in called
        or progress.completed not in (None, progress.entered)
    ]
    calls = [
        {
            "thread": call.thread,
            "name": call.name,
            "group": _name_of_group(call, groups),
            "peer": call.peer,
        }
        for call in reading.calls
    ]
    return {"groups": described, "calls": calls}
