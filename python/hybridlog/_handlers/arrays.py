"""Arrays and tensors as plain values, without ever waiting for a device.

numpy and torch are looked up and never imported: a program that holds an array has loaded them.
"""

import functools
import math
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

_ELEMENT_LIMIT = 256


def _loaded(module: str, name: str) -> Any:
    """A class of a loaded module, or else (), of which nothing is an instance."""
    return getattr(sys.modules.get(module), name, ())


def is_array(value: object) -> bool:
    """True for the arrays of any library that follows the array API, and for numpy's scalars."""
    return hasattr(type(value), "__dlpack_device__") or isinstance(
        value, _loaded("numpy", "generic")
    )


def is_distributed(value: object) -> bool:
    """True for a DTensor, whose class has moved between torch's modules."""
    return isinstance(value, _loaded("torch", "Tensor")) and hasattr(type(value), "placements")


def local_replica(tensor: Any) -> Any:
    """A DTensor's whole value as a plain tensor, or None if that would take a collective."""
    # A rank outside the mesh holds a stand-in.
    is_in_mesh = tensor.device_mesh.get_coordinate() is not None
    if is_in_mesh and all(placement.is_replicate() for placement in tensor.placements):
        return tensor.to_local()
    return None


def _is_cpu_tensor(value: Any) -> bool:
    tensor = _loaded("torch", "Tensor")
    # A subclass with its own dispatch keeps its data where it likes, whatever device it names.
    return (
        isinstance(value, tensor)
        and type(value).__torch_dispatch__ is tensor.__torch_dispatch__
        and value.is_cpu
    )


def _describe(array: Any) -> str:
    """The same text as <hybridlog/torch.h> prints."""
    kind = "Tensor" if isinstance(array, _loaded("torch", "Tensor")) else type(array).__name__
    dtype = str(array.dtype).removeprefix("torch.")
    shape = "nested" if getattr(array, "is_nested", False) else list(array.shape)
    return f"{kind}({dtype}, {shape}, {getattr(array, 'device', 'cpu')})"


def contents(array: Any) -> object:
    """The elements of a small array in the CPU's memory, and a description of any other."""
    with suppress(Exception):  # sparse and nested tensors, among others, have no list
        if isinstance(array, (_loaded("numpy", "ndarray"), _loaded("numpy", "generic"))):
            if _is_small(array):
                return _times(array) if array.dtype.kind in "mM" else array.tolist()
        else:
            tensor = local_replica(array) if is_distributed(array) else array
            if _is_cpu_tensor(tensor) and _is_small(tensor):
                return tensor.tolist()
    return _describe(array)


def _is_small(array: Any) -> bool:
    # An empty array of shape [1000000, 0] is still a million lists.
    return bool(math.prod(size or 1 for size in array.shape) <= _ELEMENT_LIMIT)


def _times(array: Any) -> object:
    """tolist() would turn some of numpy's dates and durations into numbers without a unit."""
    return [_times(item) for item in array] if array.ndim else str(array)


@functools.cache
def _describing_mode(base: Any) -> Any:
    class Describing(base):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            is_printing = getattr(function, "__name__", "") in ("__repr__", "__format__")
            if is_printing and not _is_cpu_tensor(args[0]):
                return _describe(args[0])
            return function(*args, **(kwargs or {}))

    return Describing


def devices_unread() -> AbstractContextManager[object]:
    """Within it, on this thread, a tensor on a device prints as its description.

    That makes repr() safe for an object that holds tensors, such as a dataclass.
    """
    base = _loaded("torch.overrides", "TorchFunctionMode")
    return _describing_mode(base)() if base else nullcontext()
