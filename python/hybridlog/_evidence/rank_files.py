"""A rank's two files, and the events in them. docs/run-files.md describes both."""

import logging
import operator
import os
import threading

from hybridlog import _identity, _native
from hybridlog._bridge import context
from hybridlog._evidence import events, watching
from hybridlog._handlers.file_handler import FileHandler
from hybridlog._handlers.json import RankFileFormatter

FORMAT_VERSION = 3
_MOST_MEGABYTES = 10**9


class _EventFile(FileHandler):
    _follows_program = True
    _is_programs_wish = False

    def __init__(self, path: str) -> None:
        super().__init__(path)
        _end_last_line(path)

    def take_events(self, wanted: bool) -> None:
        self._takes_events = wanted
        self._configure()


def _end_last_line(path: str) -> None:
    """A process that was killed while writing leaves half a line, which would spoil the next."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or os.path.getsize(path) == 0:
        return
    with open(path, "a+b") as file:
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            file.write(b"\n")


def _job() -> str | None:
    env = os.environ
    if env.get("TORCHELASTIC_RUN_ID", "none") not in ("", "none"):
        return env["TORCHELASTIC_RUN_ID"]
    # Ranks that torchrun starts under separate steps share only the job's id.
    return env.get("SLURM_JOB_ID") or env.get("PMIX_NAMESPACE") or None


def _restart() -> int:
    counts = (
        os.environ.get(name, "") for name in ("TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT")
    )
    return sum(int(count) for count in counts if count.isdecimal())


def _process_identity() -> dict[str, object]:
    keys = ("boot", "pid_namespace", "start_ticks")
    try:
        return dict(zip(keys, (*_identity.machine(), _identity.process("self")[0]), strict=True))
    except OSError:
        return dict.fromkeys(keys)


def parse_max_mb(megabytes: int | None, log_dir: str | None) -> int:
    """In bytes, and 0 for no cap."""
    if megabytes is None:
        return 0
    if isinstance(megabytes, bool) or not hasattr(megabytes, "__index__"):
        raise TypeError(f"max_mb must be a whole number or None, not {megabytes!r}")
    if not 1 <= operator.index(megabytes) <= _MOST_MEGABYTES:
        raise ValueError(f"max_mb must be from 1 to {_MOST_MEGABYTES}, not {megabytes}")
    if log_dir is None:
        raise ValueError("max_mb caps the files in log_dir, so pass a log_dir too")
    return operator.index(megabytes) * 10**6


def cannot_open(error: OSError, path: str) -> OSError:
    cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
    return OSError(
        error.errno,
        f"hybridlog: cannot open {error.filename or path}: {cause}. "
        "Pass a log_dir that this user can write.",
    )


class RankFiles:
    """Opens the files at once, so that a folder that cannot be written fails before any change."""

    def __init__(self, folder: str, rank: int) -> None:
        self.folder = folder
        self.rank = rank
        self._started_as: tuple[object, ...] = ()
        self._status_path: str | None = None
        self._max_bytes = 0
        try:
            os.makedirs(folder, exist_ok=True)
            self.text = _EventFile(os.path.join(folder, f"rank{rank}.log"))
            self.json = _EventFile(os.path.join(folder, f"rank{rank}.jsonl"))
        except OSError as error:
            raise cannot_open(error, folder) from None
        self.json.setFormatter(RankFileFormatter())
        self.handlers = (self.text, self.json)

    def set_size_cap(self, max_bytes: int) -> None:
        """For all the files together, and 0 for none."""
        if max_bytes != self._max_bytes:
            self._max_bytes = max_bytes
            for handler in self.handlers:
                if handler._is_connected:
                    _native.set_size_cap(handler._sink, max_bytes, handler is self.json)

    def is_started(self) -> bool:
        return self._started_as[:1] == (os.getpid(),)

    def start(self, stall_seconds: float | None) -> None:
        """Writes `start`, unless this process has done so in its present role, and watches."""
        role = "rank" if context.holds_rank() else "worker"
        now = (os.getpid(), role, context.in_job(), context.rank_info().world_size)
        if now != self._started_as:
            self.leave()
            self._started_as = now
            self._write_start(role)
        if self.json._is_connected:  # it is not under pyfakefs
            watching.begin(self._status_path, stall_seconds)

    def _write_start(self, role: str) -> None:
        status = f"rank{self.rank}.{os.urandom(4).hex()}.status" if role == "rank" else None
        self._status_path = status and os.path.join(self.folder, status)
        for handler in self.handlers:
            handler.take_events(True)
        events.write(
            logging.INFO,
            f"{'worker' if role == 'worker' else 'process'} {os.getpid()} started",
            event="start",
            version=FORMAT_VERSION,
            role=role,
            in_job=context.in_job(),
            job=_job(),
            restart=_restart(),
            parent=os.getppid(),
            ancestors=_identity.ancestors(),
            **_process_identity(),
            main_thread=threading.main_thread().ident,
            status_file=status,
        )

    def leave(self) -> None:
        if self.is_started():
            _native.stop_watching()
            events.write(logging.INFO, f"process {os.getpid()} left this file", event="leave")
        self._started_as = ()
        for handler in self.handlers:
            handler.take_events(False)
