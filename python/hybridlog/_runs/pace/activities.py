"""What a sample shows a thread to be doing."""

import re
from collections.abc import Hashable
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from hybridlog._runs.files.samples import SampleFile
from hybridlog._runs.stacks.collectives import BACKWARD, BARRIER, GPU, Call, waits_in
from hybridlog._runs.stacks.frames import user_frame
from hybridlog._runs.stacks.owners import Owner, owner_of_library
from hybridlog._runs.stacks.snapshots import SnapshotReader, Thread
from hybridlog._runs.text.notes import Notes

Kind = Literal["code", "data", "gc", "cpu", "communication", "device"]
Position = tuple[int, ...]  # these sort as the program's loop runs; empty if it is not known

_START_UP = re.compile(r"^<frozen importlib|/torch/_dynamo/convert_frame\.py$")
_PICKLING = ("_object_to_tensor", "_tensor_to_object")  # in gather_object and its like
_MOST_ACTIVITIES = 50_000


class Doing(IntEnum):
    UNKNOWN = 0
    WORK = 1
    BRIEF_WAIT = 2  # which may be no more than the time that it takes to wake a thread
    QUIET_WAIT = 3  # for peers
    BUSY_WAIT = 4  # for peers, while other threads of the process work, as gloo's do
    GPU_WAIT = 5


class Activity(NamedTuple):
    doing: Doing
    kind: Kind = "code"
    call: Call | None = None  # that it waits in
    thread: Thread = Thread(())  # one of the stacks that it was seen with
    is_start_up: bool = False
    is_running: bool = False  # on a processor
    position: Position = ()
    next_position: Position = ()  # at the second look, if it had moved
    is_in_model: bool = False  # forward, backward or the optimizer; known only beside a GPU
    keeps_gpu_busy: bool = False  # with work that the other ranks do not have
    peer: int | None = None  # of the send or receive that it waits in

    @property
    def launches(self) -> bool:
        """Whether it gives kernels to a GPU. A loader's transforms may be modules too."""
        return self.is_in_model and self.kind != "data"

    @property
    def place(self) -> Hashable:
        """The user's, in Python and in a library."""
        native = self.thread.native
        own = (at for at in native if at[0] and owner_of_library(at[0].path) == Owner.USER)
        return user_frame(self.thread.python), next(own, None)


class Activities:
    """Gives each activity of a job one character, so that a rank's samples are a string."""

    UNKNOWN = "\0"

    def __init__(self, notes: Notes) -> None:
        self.all = [Activity(Doing.UNKNOWN)]
        self._by_identity: dict[Hashable, int] = {}
        self._by_definition: dict[bytes, int] = {}
        self._stacks = SnapshotReader(notes)

    def __getitem__(self, character: str) -> Activity:
        return self.all[ord(character)]

    def number_of(self, key: int, file: SampleFile) -> int:
        if (definition := file.definitions.get(key)) is None:
            if key != 0:
                file.note_damage()
            return 0
        if definition not in self._by_definition:
            if not isinstance((keys := file.decode(definition)).get("state"), str):
                file.note_damage()
                return 0
            if len(self._by_definition) > _MOST_ACTIVITIES:
                self._by_definition.clear()
            activity = _activity(keys["state"], self._stacks.read_thread(keys), "has_gpu" in keys)
            activity = activity._replace(
                position=_position_of(keys.get("position")),
                next_position=_position_of(keys.get("next_position")),
                is_in_model="in_model" in keys,
                peer=peer if type(peer := keys.get("peer")) is int else None,
            )
            self._by_definition[definition] = self._add(activity)
        return self._by_definition[definition]

    def as_work(self, activity: Activity) -> str:
        return chr(self._add(Activity(Doing.WORK, thread=activity.thread, keeps_gpu_busy=True)))

    def _add(self, activity: Activity) -> int:
        identity = activity._replace(thread=Thread(())), activity.place
        if identity not in self._by_identity and len(self.all) < _MOST_ACTIVITIES:
            self._by_identity[identity] = len(self.all)
            self.all.append(activity)
        return self._by_identity.get(identity, 0)


def _position_of(offsets: Any) -> Position:
    is_whole = isinstance(offsets, list) and all(type(one) is int for one in offsets)
    return tuple(offsets) if is_whole else ()


def _activity(state: str, thread: Thread, has_gpu: bool) -> Activity:
    files = [frame.file or "" for frame in thread.python]
    is_start_up = any(map(_START_UP.search, files))
    call = waits_in(thread)
    is_pickling = any(frame.function in _PICKLING for frame in thread.python[:1])
    if call and (call == GPU or not is_pickling):
        if has_gpu and call == BACKWARD:  # it waits for the thread that feeds the GPU
            doing = Doing.GPU_WAIT
        elif state not in ("sleeping", "delegating", "spinning"):
            doing = Doing.BRIEF_WAIT
        elif call == GPU or (has_gpu and call == BARRIER):
            doing = Doing.GPU_WAIT
        else:
            doing = Doing.BUSY_WAIT if state == "delegating" else Doing.QUIET_WAIT
        is_start_up |= bool(re.search("group|rendezvous", call.name or ""))
        return Activity(doing, "communication", call, thread, is_start_up)
    kind: Kind = "data" if any("/torch/utils/data/" in file for file in files) else "code"
    kind = "gc" if state == "collecting" else "cpu" if state == "starved" else kind
    return Activity(Doing.WORK, kind, None, thread, is_start_up, state in ("running", "collecting"))
