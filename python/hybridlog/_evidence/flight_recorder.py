"""How far a backend's collectives have got, from torch's two flight recorders."""

import json
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from hybridlog._evidence import frames

_LAST_FEW = 4


class Progress(NamedTuple):
    entered: int
    completed: int | None = None
    last: tuple[dict[str, object], ...] = ()


def _dump(function: str, *, with_entries: bool) -> dict[str, Any]:
    with suppress(Exception):
        dump = getattr(sys.modules["torch"]._C._distributed_c10d, function)
        return dict(json.loads(dump(with_entries, False)))
    return {}


def _enqueued_and_completed(status: dict[str, str]) -> tuple[int, int]:
    """Each is -1 before the first."""
    return int(status["last_enqueued_collective"]), int(status["last_completed_collective"])


def statuses_of_nccl() -> dict[str, dict[str, str]]:
    """By a backend's uid. Without its entries the dump takes no lock and does not ask the GPU,
    which may be what hangs. With ROCm it asks the communicators even so."""
    if sys.modules["torch"].version.hip:
        return {}
    return dict(_dump("_dump_nccl_trace_json", with_entries=False).get("pg_status", {}))


def progress_of_nccl(entered: int, status: dict[str, str] | None, *, is_in_call: bool) -> Progress:
    """`entered` counts no sends. But `status` has the numbers of the latest work of either kind,
    and sends are numbered apart."""
    if status is None:
        return Progress(entered, 0 if entered == 0 and not is_in_call else None)
    enqueued, completed = _enqueued_and_completed(status)
    if enqueued == entered and completed < entered:
        return Progress(entered, max(completed, 0))
    # A call that is still connecting has enqueued nothing, and nor has a blocking wait.
    is_idle = enqueued == completed != -1 and not is_in_call
    return Progress(entered, entered if is_idle else None)


class GlooRecorder:
    """It has the process's last 2,000 collectives, and no sends. Reading them can take 0.2 s."""

    def __init__(self) -> None:
        dump = _dump("_dump_fr_trace_json", with_entries=True)
        self._is_on = bool(dump.get("pg_config"))
        self._entries: dict[str, list[dict[str, Any]]] = {}
        # Only an entry tells which group a status is of.
        self._unmatched = dump.get("pg_status", {})
        for entry in dump.get("entries", ()):
            if name := entry["process_group"][0]:
                self._entries.setdefault(name, []).append(entry)
                self._unmatched.pop(str(entry["pg_id"]), None)

    def _of(self, group: str) -> list[dict[str, Any]]:
        """A destroyed group may have had the same name."""
        entries = self._entries.get(group, [])
        newest = max((entry["pg_id"] for entry in entries), default=None)
        return [entry for entry in entries if entry["pg_id"] == newest and not entry["is_p2p"]]

    def newest_of_thread(self, group: str, ident: int) -> int | None:
        own = (entry for entry in reversed(self._of(group)) if entry["thread_id"] == str(ident))
        return next((int(entry["collective_seq_id"]) for entry in own), None)

    def progress(self, group: str, sequence: int, failed: int | None) -> Progress:
        """`sequence` counts sends too. The recorder takes the collective `failed` for finished."""
        entries = self._of(group)
        if not self._is_on:
            return Progress(sequence)
        if not entries or entries[-1]["op_id"] > sequence:
            if not self._unmatched:
                return Progress(0, 0)
            statuses = map(_enqueued_and_completed, self._unmatched.values())
            return Progress(sequence, sequence if all(a == b for a, b in statuses) else None)
        numbers = [int(entry["collective_seq_id"]) for entry in entries]
        unfinished = [
            at for at, entry in enumerate(entries) if not entry["retired"] or numbers[at] == failed
        ]
        first = max(0, min([*unfinished, len(entries) - _LAST_FEW]))
        last = tuple(map(_described, entries[first : first + _LAST_FEW]))
        return Progress(
            numbers[-1], numbers[unfinished[0]] - 1 if unfinished else numbers[-1], last
        )


def _described(entry: dict[str, Any]) -> dict[str, object]:
    return {
        "number": entry["collective_seq_id"],
        "name": entry["profiling_name"].rpartition(":")[2],
        "shapes": entry["input_sizes"][:_LAST_FEW],
        "thread": frames.thread_name(int(entry["thread_id"]), entry["thread_name"]),
    }
