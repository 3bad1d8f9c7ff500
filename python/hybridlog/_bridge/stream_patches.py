"""Has the core notice what may turn a stream into a mask: another `write`, or another stream."""

from __future__ import annotations

import functools
import io
import weakref
from contextlib import suppress

from hybridlog import _native
from hybridlog._bridge.streams import attributes_of, console_layers

_MOST_WRAPPERS = 16  # the core looks at each before it writes

# By their ids, with the last to be seen at the end.
_wrappers: dict[int, weakref.ref[object]] = {}
_is_exiting = False

watch_sys_stream = functools.cache(_native.track_sys_stream)


def _push_wrappers() -> None:
    while True:
        pushed = _wrappers.copy()
        alive = [one for reference in pushed.values() if (one := reference()) is not None]
        _native.watch_wrappers([part for one in alive for part in (type(one), attributes_of(one))])
        if pushed.keys() == _wrappers.keys():  # else another thread's list may have been newer
            return


def _forget(key: int, _: object) -> None:
    _wrappers.pop(key, None)
    _push_wrappers()


def watch(stream: object) -> None:
    """To be called before its `write` is read."""
    if _is_exiting or stream is None:
        return
    for layer in console_layers(stream):  # which are few. The core keeps their dicts
        _native.track_layer(vars(layer))
    if type(stream) not in (io.TextIOWrapper, io.BufferedWriter, io.FileIO):
        _wrappers.pop(id(stream), None)
        with suppress(TypeError):  # it has slots
            _wrappers[id(stream)] = weakref.ref(stream, functools.partial(_forget, id(stream)))
        for key in [*_wrappers][:-_MOST_WRAPPERS]:
            _wrappers.pop(key, None)
        _push_wrappers()


def release() -> None:
    """At exit, so that the files which they hold are closed."""
    global _is_exiting
    _is_exiting = True
    _wrappers.clear()
    _push_wrappers()
    _native.release_layers()
