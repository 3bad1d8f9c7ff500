"""Which collectives this process has entered. All that torch has for it is private, so whatever
fails is done without."""

import json
import sys
import weakref
from contextlib import suppress
from typing import Any

_MOST_GROUPS = 32
_LAST_FEW = 4

# Groups whose backend does not count. To ask again would be slow, and can print a C++ stack.
_uncounted: weakref.WeakSet[Any] = weakref.WeakSet()


def _entered() -> list[tuple[Any, int]]:
    found = []
    with suppress(Exception):
        for group in list(sys.modules["torch.distributed.distributed_c10d"]._world.pg_map):
            try:
                if group not in _uncounted:
                    found.append((group, int(group._get_sequence_number_for_group())))
            except Exception:
                _uncounted.add(group)
    return found


def _recorded() -> dict[str, list[dict[str, object]]]:
    """By group, from the flight recorder of the CPU's backends. NCCL's would ask the GPU, which
    may be what hangs."""
    by_group: dict[str, list[dict[str, object]]] = {}
    with suppress(Exception):
        dump = sys.modules["torch"]._C._distributed_c10d._dump_fr_trace_json(True, False)
        for entry in json.loads(dump).get("entries", ()):
            if not entry["is_p2p"]:
                by_group.setdefault(entry["process_group"][0], []).append(
                    {
                        "number": entry["collective_seq_id"],
                        "name": entry["profiling_name"].rpartition(":")[2],
                        "shapes": entry["input_sizes"][:_LAST_FEW],
                    }
                )
    return by_group


def count() -> int:
    return sum(entered for _, entered in _entered())


def describe(*, in_detail: bool) -> list[dict[str, object]]:
    """The `groups` of docs/run-files.md. The detail can take 0.2 s."""
    groups = _entered()[:_MOST_GROUPS]
    recorded = _recorded() if in_detail and groups else {}
    described: list[dict[str, object]] = []
    for group, entered in groups:
        with suppress(Exception):
            name, size = group.group_name, group.size()
            last = recorded.get(name, [])[-_LAST_FEW:]
            described.append({"group": name, "size": size, "entered": entered, "last": last})
    return described
