"""The evidence that a large job leaves when one rank hangs until the others time out."""

import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

Event = dict[str, object]

STALLS_AFTER = (60, 120, 240, 480)
TIMEOUT = 600
TIMED_OUT = f"[gloo/unbound_buffer.cc:78] Timed out waiting {TIMEOUT}000ms for recv operation"

_RANKS_A_HOST = 8
_SITE = "/opt/conda/lib/python3.12/site-packages"
_LIGHTNING = [(f"{_SITE}/lightning/pytorch/loops/loop_{n}.py", 100 + n, "run") for n in range(20)]
_OUTER = [("/srv/job/train.py", 61, "train_step"), *_LIGHTNING, ("/srv/job/train.py", 90, "main")]
_TORCH = [(f"{_SITE}/torch/distributed/distributed_c10d.py", n, "all_reduce") for n in (2935, 81)]
_IDLE = [("/opt/conda/lib/python3.12/threading.py", 300 + n, "wait") for n in range(5)]
_WAITING, _STALLED = [*_TORCH, *_OUTER], [("/srv/job/data.py", 31, "read_shard"), *_OUTER]

TRACEBACK = "Traceback (most recent call last):\n" + "".join(
    f'  File "{file}", line {line}, in {function}\n    result = self.advance(*args, **kwargs)\n'
    for file, line, function in reversed(_WAITING)
)


class Evidence:
    """Its native frames lie in this machine's libraries, so `report` has to resolve them."""

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        mapped = Path("/proc/self/maps").read_text().split()
        paths = [next(Path(word) for word in mapped if "/libc.so" in word or "/libc-" in word)]
        if (torch := importlib.util.find_spec("torch")) and torch.origin:
            folder = Path(torch.origin).with_name("lib")
            paths += [folder / "libtorch_cpu.so", folder / "libtorch_python.so"]
        paths.append(Path(sys.executable).resolve())
        self._libraries, self._native = [], []
        for index, path in enumerate(paths):
            status = path.stat()
            known = {"size": status.st_size, "modified": int(status.st_mtime)}
            self._libraries.append({"path": str(path), "build_id": None} | known)
            with path.open("rb") as file:
                code = ELFFile(file).get_section_by_name(".text")
            assert code is not None
            self._native += [[index, code["sh_addr"] + code["sh_size"] * n // 5] for n in range(5)]

    def progress(self, rank: int, step: int) -> Event | None:
        """Steps take a second, so there is one for each of the first 20, and then every 20th."""
        if step >= 20 and step % 20:
            return None
        memory = (6 << 30) + (rank * 7919 + step * 104_729) % (1 << 30)
        limits = {"memory_limit": 512 << 30, "memory_free": (512 << 30) - 8 * memory}
        return {"event": "progress", "idle": 0.01, "memory": memory} | limits

    def hang(self, rank: int, is_stalled: bool, steps: int) -> Iterator[tuple[int, Event]]:
        """The events of the hang, each with its seconds since that began."""
        host, local = divmod(rank, _RANKS_A_HOST)
        on_host = range(self._ranks)[host * _RANKS_A_HOST :][:_RANKS_A_HOST]
        across_hosts = range(local, self._ranks, _RANKS_A_HOST)
        groups = [
            _group("0", range(self._ranks), 4 * steps, waits=not is_stalled),
            _group(str(1 + local), across_hosts, 2 * steps, waits=False),
            _group(str(1 + _RANKS_A_HOST + host), on_host, 8 * steps, waits=False),
        ]
        call = {"thread": None, "name": "all_reduce", "group": "0", "peer": None}
        calls = [] if is_stalled else [call]
        for idle in STALLS_AFTER:
            yield idle, {"event": "stall", "idle": idle} | self.stacks(rank, is_stalled)
            yield idle, {"event": "collectives", "groups": groups, "calls": calls}

    def stacks(self, rank: int, is_stalled: bool) -> Event:
        # Ranks are caught at different instructions of the innermost function.
        innermost = [0, self._native[0][1] + rank % 16]
        # The stalled rank is in a read, and not in torch's libraries.
        native = [innermost, *(self._native[-5:] if is_stalled else self._native)]
        stacks = [("MainThread", _STALLED if is_stalled else _WAITING, native)]
        stacks += [(f"Thread-{n}", _IDLE, self._native[:5]) for n in range(1, 5)]
        threads = [
            {"id": 4000 + rank + n, "name": name, "main": not n, "signalled": False}
            | {"native": native, "python": python, "handling": []}
            for n, (name, python, native) in enumerate(stacks)
        ]
        return {"threads": threads, "libraries": self._libraries}


def _group(name: str, members: range, completed: int, *, waits: bool) -> Event:
    entered = completed + waits
    last = [
        {"number": number, "name": "all_reduce", "shapes": [[1024, 4096]], "thread": None}
        for number in range(entered - 3, entered + 1)
    ]
    runs = [[members[0], members[-1], members.step]]
    group: Event = {"group": name, "size": len(members), "members": runs, "backend": "gloo"}
    return group | {"entered": entered, "completed": completed, "last": last}
