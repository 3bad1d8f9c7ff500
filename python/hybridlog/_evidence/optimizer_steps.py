"""Counts the steps of torch's optimizers, so that a script that sets no step has one to show."""

import functools
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType

from hybridlog import _native
from hybridlog._bridge.patch import when_imported


class _Count:
    __slots__ = ("is_stepping", "optimizer", "steps")

    def __init__(self, optimizer: object) -> None:
        # By id, since an optimizer need not be hashable.
        self.optimizer = weakref.ref(optimizer, functools.partial(_counts.pop, id(optimizer)))
        self.steps = 0
        self.is_stepping = False


_counts: dict[int, _Count] = {}
_is_traced: Callable[[], bool] = bool
_beginning: object = None  # see _Module for these two
_ending: object = None


def _count_of(optimizer: object) -> _Count:
    return _counts.get(id(optimizer)) or _counts.setdefault(id(optimizer), _Count(optimizer))


def _begin_step(optimizer: object) -> None:
    _count_of(optimizer).is_stepping = True


def _end_step(optimizer: object) -> None:
    """A step counts once, though `super().step()` may run the hooks too."""
    count = _count_of(optimizer)
    if count.is_stepping:
        count.is_stepping = False
        count.steps += 1
        _native.note_optimizer_step(count.steps)


def _pre_hook(optimizer: object, args: object, kwargs: object) -> None:
    global _beginning
    if _is_traced():
        _beginning = optimizer
    else:
        _begin_step(optimizer)


def _post_hook(optimizer: object, args: object, kwargs: object) -> None:
    global _ending
    if _is_traced():
        _ending = optimizer
    else:
        _end_step(optimizer)


class _Module(ModuleType):
    """To read a count would make torch.compile compile again at each step, and a native call would
    break its graph. An assignment to a global does neither, and the compiled code repeats it as
    one to the module's attribute, which comes here."""

    def __setattr__(self, name: str, value: object) -> None:
        if name == "_beginning":
            _begin_step(value)
        elif name == "_ending":
            _end_step(value)
        else:
            super().__setattr__(name, value)


def _add_hooks(torch: ModuleType) -> None:
    global _is_traced
    with suppress(AttributeError, KeyError):  # before PyTorch 2.3 nothing is counted
        _is_traced = torch.compiler.is_dynamo_compiling
        optimizers = sys.modules["torch.optim.optimizer"]
        optimizers.register_optimizer_step_pre_hook(_pre_hook)
        optimizers.register_optimizer_step_post_hook(_post_hook)


@functools.cache
def follow() -> None:
    sys.modules[__name__].__class__ = _Module
    os.register_at_fork(after_in_child=_counts.clear)
    when_imported("torch", _add_hooks)
