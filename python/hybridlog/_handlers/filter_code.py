"""Tells from a filter's code that it cannot be a mask."""

import dis
import functools
from itertools import pairwise
from types import CodeType, FunctionType, MethodType

# To choose by these is to choose who prints, and not what is printed.
_HARMLESS = frozenset(
    (
        *("levelno", "levelname", "created", "rank", "local_rank", "world_size"),
        *("process", "processName", "thread", "threadName"),
    )
)


@functools.lru_cache(maxsize=256)
def _attributes_set(code: CodeType, index: int) -> frozenset[str] | None:
    if index >= code.co_argcount or (record := code.co_varnames[index]) in code.co_cellvars:
        return None
    names = set()
    steps = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    for step, after in pairwise(steps):
        # Since 3.13 one instruction may name two variables.
        loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "LOAD_FAST" not in step.opname or record not in loaded:
            continue
        if record in loaded[:-1]:
            return None
        if after.opname == "STORE_ATTR":
            names.add(after.argval)
        elif after.opname != "RETURN_VALUE" and (
            after.opname != "LOAD_ATTR" or after.argval not in _HARMLESS
        ):
            return None
    return frozenset(names)


def attributes_set_by(one: object) -> frozenset[str] | None:
    """What the filter may assign on a record. None if it may also look at what the record says."""
    function = getattr(one, "filter", one)
    is_method = type(function) is MethodType
    function = getattr(function, "__func__", function)
    return _attributes_set(function.__code__, is_method) if type(function) is FunctionType else None
