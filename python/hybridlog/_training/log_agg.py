"""Weighted means of training metrics, over recent steps and over the whole run."""

from __future__ import annotations

import copy
import math
import numbers
import os
import sys
import threading
import warnings
from collections import OrderedDict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any, SupportsFloat, TypeAlias

from hybridlog._bridge.weak_set import SharedWeakSet
from hybridlog._handlers import arrays

# Every finite float is a whole multiple of 2**-1074, so integers of that unit add up exactly.
_UNIT_BITS = 1074

_Weight: TypeAlias = int | Fraction
_Tensor: TypeAlias = Any  # torch is optional, and is never imported here

_instances = SharedWeakSet()


class _NoNumberError(TypeError):
    """Its text says what the value is instead, without reading it."""


@dataclass(slots=True)
class _Sum:
    """A weighted sum that never rounds. Its size grows only with the logarithm of its terms."""

    units: _Weight = 0
    weight: _Weight = 0
    non_finite: float = 0.0

    def add(self, value: float, weight: _Weight) -> None:
        self.weight += weight
        try:
            numerator, denominator = value.as_integer_ratio()
        except (OverflowError, ValueError):
            self.non_finite += value
        else:
            self.units += (numerator << (_UNIT_BITS + 1 - denominator.bit_length())) * weight

    def merge(self, other: _Sum) -> None:
        self.units += other.units
        self.weight += other.weight
        self.non_finite += other.non_finite

    def mean(self) -> float:
        if not self.weight:
            return math.nan
        return self.non_finite or float(self.units / (self.weight * (1 << _UNIT_BITS)))


class _Series:
    """One key's values. Those on a device wait there, unread, until a mean is asked for."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._overall = _Sum()
        self._latest: deque[tuple[float, _Weight]] = deque(maxlen=window)
        # Newer than all of _latest. Floats queue here too, behind a tensor, to keep their place.
        self._unread: deque[tuple[float | _Tensor, _Weight]] = deque()
        # For each device, the weighted sum and the weight of what left the window unread.
        self._unread_sums: dict[object, tuple[_Tensor, _Weight]] = {}

    def snapshot(self) -> _Series:
        """A copy that later values leave alone. The tensors are shared, since none is changed."""
        other = _Series(self._window)
        vars(other).update((name, copy.copy(part)) for name, part in vars(self).items())
        return other

    def add(self, value: float | _Tensor, weight: _Weight) -> None:
        if type(value) is float and not self._unread:
            self._overall.add(value, weight)
            self._latest.append((value, weight))
            return
        self._unread.append((value, weight))
        if len(self._unread) > self._window:
            self._retire(*self._unread.popleft())

    def sums(self, last: int) -> tuple[_Sum, _Sum]:
        """The sums of the `last` values (0: all), and of all."""
        if self._unread:
            self._read_devices()
        overall = copy.copy(self._overall)
        if not last:
            return overall, overall
        recent = _Sum()
        for value, weight in islice(reversed(self._latest), last):
            recent.add(value, weight)
        return recent, overall

    def _retire(self, value: float | _Tensor, weight: _Weight) -> None:
        if isinstance(value, float):
            self._overall.add(value, weight)
        elif value.device in self._unread_sums:
            total, total_weight = self._unread_sums[value.device]
            total = total.add(value, alpha=float(weight))
            self._unread_sums[value.device] = total, total_weight + weight
        else:
            self._unread_sums[value.device] = value * float(weight), weight

    def _read_devices(self) -> None:
        tensors: dict[object, list[_Tensor]] = {}
        for value, _ in self._unread:
            if not isinstance(value, float):
                tensors.setdefault(value.device, []).append(value)
        # One transfer for each device, where item() would make one for each value.
        stack = sys.modules["torch"].stack
        floats = {device: iter(stack(values).tolist()) for device, values in tensors.items()}
        for total, weight in self._unread_sums.values():
            self._overall.add(total.item() / weight, weight)
        self._unread_sums.clear()
        unread, self._unread = self._unread, deque()
        for value, weight in unread:
            self.add(value if isinstance(value, float) else next(floats[value.device]), weight)


class LogAgg:
    """Keeps the recent and the overall weighted mean of each metric.

    It holds each key's last `window` values, however long the run. Threads may share it.
    """

    _window: int
    _series: dict[str, _Series]

    def __init__(self, window: int = 1000) -> None:
        if not isinstance(window, numbers.Integral):
            raise TypeError(f"window must be an integer, got {window!r}")
        if window < 1:
            raise ValueError(f"window must be at least 1, got {window}")
        self.__setstate__({"_window": int(window), "_series": {}})

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            series = {key: one.snapshot() for key, one in self._series.items()}
        state = {**vars(self), "_series": series}
        del state["_lock"], state["_skipped"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.RLock()
        self._skipped: set[str] = set()
        _instances.add(self)

    def update(self, values: Mapping[str, object], count: SupportsFloat = 1) -> None:
        """Adds one step's metrics, each the mean of `count` samples.

        Takes real numbers, and tensors and arrays of one element. It skips the rest, and warns once
        for each such key. It never waits for a tensor's device, and keeps no autograd graph.
        """
        weight = count if type(count) is int and count >= 0 else _to_weight(count)
        try:
            items = values.items()
        except AttributeError:
            kind = type(values).__name__
            raise TypeError(f"values must map names to numbers, got a {kind}") from None
        complaints = []
        with self._lock:
            for key, value in items:
                try:
                    scalar = value if type(value) is float else _to_scalar(value)
                except _NoNumberError as what:
                    if key not in self._skipped:
                        self._skipped.add(key)
                        complaints.append(f"LogAgg skips {key!r}, which is {what}")
                    continue
                series = self._series.get(key)
                if series is None:
                    series = self._series[key] = _Series(self._window)
                # The mean of an empty batch is often NaN, which must not spoil the other steps.
                series.add(scalar if weight else 0.0, weight)
        # Last, since a filter may turn a warning into an error.
        for complaint in complaints:
            warnings.warn(complaint, RuntimeWarning, stacklevel=2)

    def aggregate(
        self, log_interval: int = 1, *, all_reduce: bool = False, group: Any = None
    ) -> OrderedDict[str, tuple[float, float]]:
        """Maps each key to the means of its last `log_interval` values (0: all), and of all.

        With `all_reduce` this is a collective: every rank of the process group `group` must call
        it, and each gets the means over all of them.
        """
        if not isinstance(log_interval, numbers.Integral):
            raise TypeError(f"log_interval must be an integer, got {log_interval!r}")
        if log_interval < 0:
            raise ValueError(f"log_interval must not be negative, got {log_interval}")
        if log_interval > self._window:
            raise ValueError(
                f"log_interval {log_interval} is past the window of {self._window} values. "
                f"Use LogAgg(window={log_interval}), or log_interval=0 for all values."
            )
        if group is not None and not all_reduce:
            raise ValueError("group has no effect without all_reduce=True")
        with self._lock:
            sums = {key: series.sums(int(log_interval)) for key, series in self._series.items()}
        if all_reduce:
            sums = _sum_over_ranks(sums, group)
        return OrderedDict(
            (key, (recent.mean(), overall.mean())) for key, (recent, overall) in sums.items()
        )

    def reset(self) -> None:
        """Forgets every key and value."""
        with self._lock:
            self._series.clear()

    clear = reset


def _renew_locks() -> None:
    """The thread that held one is not in a forked child."""
    for instance in _instances.members():
        instance._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)


def _to_scalar(value: Any) -> float | _Tensor:
    """A float, or a private float64 copy of a tensor on a device."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return _tensor_to_scalar(value, torch)
    number = _only_element(value) if hasattr(value, "shape") else value
    if not isinstance(number, numbers.Real | Decimal):
        raise _NoNumberError(f"of type {type(value).__name__}, and no real number")
    return float(number)


def _tensor_to_scalar(tensor: _Tensor, torch: Any) -> float | _Tensor:
    if arrays.is_distributed(tensor):
        tensor = arrays.local_replica(tensor)
        if tensor is None:
            raise _NoNumberError(
                "a DTensor that is not replicated on this rank. Pass its full_tensor(), "
                "which every rank must call"
            )
    if tensor.numel() != 1:
        raise _NoNumberError(f"a tensor of {tensor.numel()} elements, and not of one")
    if tensor.is_complex():
        raise _NoNumberError("a complex tensor")
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = tensor.values()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.device.type == "cpu":
        return float(tensor.item())
    # A copy, because the caller or a CUDA graph may write to the tensor again.
    return (tensor.reshape(()) if tensor.ndim else tensor).to(torch.float64, copy=True)


def _only_element(array: Any) -> object:
    """Of an array of any library but torch. None if it has none that could be a number."""
    try:
        shape = list(array.shape)
    except (TypeError, ValueError):
        return None
    if any(size != 1 for size in shape):
        raise _NoNumberError(f"an array of shape {shape}, and not of one element")
    if getattr(getattr(array, "dtype", None), "kind", None) in ("m", "M"):
        return None  # numpy's times, which can come out as integers
    try:
        if not hasattr(array, "tolist"):  # the array API has only this way
            return float(array[(0,) * len(shape)] if shape else array)
        element = array.tolist()  # where item() would give what is under a mask
        for _ in shape:
            element = element[0]
    except (LookupError, TypeError, ValueError):
        return None
    return element


def _to_weight(count: object) -> _Weight:
    try:
        number = _to_scalar(count)
    except _NoNumberError as what:
        raise TypeError(f"count must be a number, but is {what}") from None
    if not isinstance(number, float):
        raise TypeError(
            f"count is a tensor on {number.device}, and reading it would wait for that device. "
            "Pass a number, such as count.item()."
        )
    if not 0 <= number < math.inf:
        raise ValueError(f"count must be finite and not negative, got {count!r}")
    return int(number) if number.is_integer() else Fraction(number)


def _sum_over_ranks(sums: dict[str, tuple[_Sum, _Sum]], group: Any) -> dict[str, tuple[_Sum, _Sum]]:
    dist = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        return sums
    if dist.get_rank(group) < 0:
        raise ValueError(f"rank {dist.get_rank()} is not in the group that it passed to aggregate")
    # Ranks may hold different keys, so they cannot agree on the layout of a tensor to reduce.
    # torch moves gathered objects by way of the device that the group's backend needs.
    gathered: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(gathered, sums, group=group)
    merged: dict[str, tuple[_Sum, _Sum]] = {}
    for rank_sums in gathered:
        for key, (recent, overall) in rank_sums.items():
            all_recent, all_overall = merged.setdefault(key, (_Sum(), _Sum()))
            all_recent.merge(recent)
            all_overall.merge(overall)
    return merged
