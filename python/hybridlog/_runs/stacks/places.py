"""Finds the user's place in a stack, and groups the ranks that are in one place."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from hybridlog._runs.stacks.frames import Address, Frame, is_users, user_frame
from hybridlog._runs.stacks.owners import Owner, owner_of_library
from hybridlog._runs.stacks.snapshots import Thread

# For an address, the calls that were inlined there and then the function. Any may be lacking.
Symbols = Mapping[Address, tuple[Frame, ...]]
_Place = tuple[tuple[Frame, ...], Hashable, str]  # Python's frames, the native ones, the thread


class Group(NamedTuple):
    ranks: list[int]
    frames: tuple[Frame, ...]  # native frames, then Python's, innermost first
    thread: str  # its name


def outside_platform(native: Iterable[Address]) -> list[Address]:
    """Those that can be the user's place. The rest lie in large libraries, such as torch's."""
    return [at for at in native if at[0] and owner_of_library(at[0].path) != Owner.PLATFORM]


def place_of(thread: Thread, symbols: Symbols) -> Frame | None:
    return user_frame((*_frames(outside_platform(thread.native), symbols), *thread.python))


def common_place(threads: Iterable[Thread | None], symbols: Symbols) -> Frame | None:
    places = {place_of(thread, symbols) if thread else None for thread in threads}
    return places.pop() if len(places) == 1 else None


def grouped(threads: Iterable[tuple[int, Thread]], symbols: Symbols) -> list[Group]:
    """The ranks that are in one place, the smallest group first."""
    alike = defaultdict(list)
    for rank, thread in threads:
        if thread.python or thread.native:
            name = "MainThread" if thread.is_main else thread.name
            alike[thread.python, thread.native, thread.has_crashed, name].append(rank)
    ranks_at: dict[_Place, list[int]] = defaultdict(list)
    natives_at: dict[_Place, list[list[Frame]]] = defaultdict(list)
    for (python, native, has_crashed, name), ranks in alike.items():
        frames = _frames(native, symbols)
        place = (python, tuple(frames) if has_crashed else _own_calls(native, symbols), name)
        ranks_at[place] += ranks
        natives_at[place] += [frames] if native else []
    groups = [
        Group(sorted(set(ranks)), (*_in_common(natives_at[place]), *place[0]), place[2])
        for place, ranks in ranks_at.items()
    ]
    return sorted(groups, key=lambda group: (len(group.ranks), group.ranks))


def _frames(native: Iterable[Address], symbols: Symbols) -> list[Frame]:
    frames: list[Frame] = []
    for library, offset in native:
        known = symbols.get((library, offset))
        frames += known or [Frame(None, None, None, library.path if library else None, offset)]
    return frames


def _own_calls(native: Sequence[Address], symbols: Symbols) -> Hashable:
    """What must be equal in two native stacks for their threads to be in one place."""
    own = outside_platform(native)
    frames = _frames(own, symbols)
    if own and own[0] == native[0]:
        # It is running there, and not waiting in a call, so its line is a matter of chance.
        inlined = _frames(own[:1], symbols)
        frames[: len(inlined)] = [inlined[-1]._replace(line=None)]
    return tuple(frame[:4] for frame in frames if is_users(frame))


def _in_common(stacks: Sequence[Sequence[Frame]]) -> list[Frame]:
    """The outer frames that all have, with no line or offset that is not true of all."""
    common = []
    for frames in zip(*map(reversed, stacks), strict=False):
        shared = Frame._make(
            values[0] if len(set(values)) == 1 else None for values in zip(*frames, strict=True)
        )
        is_one_function = len({(frame.library, frame.function) for frame in frames}) == 1
        if not is_one_function or not shared.is_native:
            break
        common.append(shared)
    return common[::-1]
