"""`torch.utils.cpp_extension`, with hybridlog's headers, library and logger name filled in.

Each function takes the arguments of torch's function of the same name.
"""

import inspect
import shlex
from collections.abc import Callable
from typing import Any

from hybridlog import _paths

try:
    from torch.utils import cpp_extension as _torch_builder
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"hybridlog.cpp_extension needs {error.name}: install hybridlog's [torch] extra. "
        "To build without torch, see `python -m hybridlog --cflags` and `--libs`.",
        name=error.name,
    ) from error

__all__ = ["BuildExtension", "CUDAExtension", "CppExtension", "load", "load_inline"]

BuildExtension = _torch_builder.BuildExtension

# Not HYBRIDLOG_LOGGER, which stays free for the author to define.
_NAME_MACRO = "HYBRIDLOG_EXTENSION_NAME"


def load(name: str, *args: Any, **kwargs: Any) -> Any:
    """Compiles and loads an extension from files. Its default logger is `name`."""
    return _build_now(_torch_builder.load, name, *args, **kwargs)


def load_inline(name: str, *args: Any, **kwargs: Any) -> Any:
    """Compiles and loads an extension from strings. Its default logger is `name`."""
    return _build_now(_torch_builder.load_inline, name, *args, **kwargs)


def CppExtension(name: str, *args: Any, **kwargs: Any) -> Any:
    """Returns a `setuptools.Extension` for C++ sources. Its default logger is `name`."""
    return _link_to_core(_torch_builder.CppExtension(name, *args, **kwargs))


def CUDAExtension(name: str, *args: Any, **kwargs: Any) -> Any:
    """Returns a `setuptools.Extension` for C++ and CUDA sources. Its default logger is `name`."""
    return _link_to_core(_torch_builder.CUDAExtension(name, *args, **kwargs))


def _build_now(build: Callable[..., Any], name: str, /, *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(build).bind(name, *args, **kwargs).arguments
    compile_flags = [*_paths.compile_flags(), f'-D{_NAME_MACRO}="{name}"']
    for option, flags in (
        ("extra_cflags", compile_flags),
        ("extra_cuda_cflags", compile_flags),
        ("extra_ldflags", _paths.link_flags()),
    ):
        theirs = arguments.get(option) or []
        if isinstance(theirs, str):
            raise TypeError(f"{option} must be a list of flags, not the string {theirs!r}")
        # torch pastes these into a shell command as they are.
        arguments[option] = [*theirs, *map(shlex.quote, flags)]
    return build(**arguments)


def _link_to_core(extension: Any) -> Any:
    # The relative path finds the core from a wheel, in whichever environment it is installed.
    # The absolute one finds it from a build in place.
    beside_in_site_packages = "$ORIGIN/" + "../" * extension.name.count(".") + "hybridlog/lib"
    additions: dict[str, list[Any]] = {
        "define_macros": [(_NAME_MACRO, f'"{extension.name}"')],
        "include_dirs": [_paths.get_include()],
        "library_dirs": [_paths.library_dir()],
        "libraries": [f":{_paths.CORE_LIBRARY}"],
        "runtime_library_dirs": [beside_in_site_packages, _paths.library_dir()],
    }
    for attribute, values in additions.items():
        # A new list: authors often pass the same one to several extensions.
        setattr(extension, attribute, [*getattr(extension, attribute), *values])
    return extension
