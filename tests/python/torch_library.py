"""Builds a library against torch's headers, without importing torch."""

import importlib.util
from pathlib import Path

from harness import build_library


def build_against_torch(source, output, *libraries):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    linking = (f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", *(f"-l{name}" for name in libraries))
    return build_library(source, output, "-std=c++20", f"-isystem{torch}/include", *linking)
