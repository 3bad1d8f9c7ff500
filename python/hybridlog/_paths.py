"""Where the installed headers and core library are, and the flags that build against them."""

import os

from hybridlog import _native

# A wheel holds no symlinks, so there is no libhybridlog.so for a plain -lhybridlog to find.
CORE_LIBRARY = "libhybridlog.so.1"


def _installed(*parts: str) -> str:
    # Beside the compiled module: in an editable install, that is not beside this file.
    return os.path.join(os.path.dirname(os.path.abspath(_native.__file__)), *parts)


def get_include() -> str:
    """Returns the folder that holds `hybridlog/hybridlog.h`."""
    return _installed("include")


def get_cmake_dir() -> str:
    """Returns the folder that holds the CMake package, for `-Dhybridlog_DIR=`."""
    return _installed("lib", "cmake", "hybridlog")


def library_dir() -> str:
    return _installed("lib")


def compile_flags() -> list[str]:
    return [f"-I{get_include()}"]


def link_flags() -> list[str]:
    # -Xlinker, because nvcc does not know -Wl.
    return [f"-L{library_dir()}", f"-l:{CORE_LIBRARY}", "-Xlinker", f"-rpath={library_dir()}"]
