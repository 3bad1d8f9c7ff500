"""hybridlog.cpp_extension: what it records in a library, and what it takes over from torch."""

import re
import sys
import zipfile
from pathlib import Path

import hybridlog
import pytest
from harness import run, run_script

pytestmark = pytest.mark.torch

CORE_FOLDER = str(Path(hybridlog.get_include()).with_name("lib"))
SETUP = """
from hybridlog.cpp_extension import BuildExtension, CppExtension
from setuptools import setup

setup(
    name="tiny",
    packages=["tiny"],
    ext_modules=[CppExtension("tiny._C", ["greet.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
"""
GREET = """
#include <hybridlog/c_api.h>
extern "C" void greet() { hybridlog_log("tiny", 30, "greet.cpp", 1, "greet", "hello", 5); }
"""
# Calls setuptools as pip does, in one process to import torch only once.
BUILD_IN_TURN = """
import glob, os, runpy, shutil, sys
from setuptools import build_meta

def keep(name):
    (library,) = glob.glob("tiny/*.so")
    os.rename(library, name)

def in_place(name):
    sys.argv = ["setup.py", "build_ext", "--inplace"]
    runpy.run_path("setup.py")
    keep(name)

in_place("before.so")
build_meta.build_wheel("dist")
in_place("after.so")
build_meta.build_editable("editable")
keep("editable.so")
"""


@pytest.mark.extended
def test_a_wheel_has_only_a_relative_path_and_a_build_in_place_still_loads(tmp_path):
    (tmp_path / "tiny").mkdir()
    for name, text in (("setup.py", SETUP), ("greet.cpp", GREET), ("tiny/__init__.py", "")):
        (tmp_path / name).write_text(text)
    # Some interpreters' own link commands add a folder.
    run_script(tmp_path, BUILD_IN_TURN, env={"LDCXXSHARED": "c++ -shared"}, timeout=300)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith(".so"))
        dynamic = run(["readelf", "--dynamic", wheel.extract(name, tmp_path / "wheel")]).stdout
    assert re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic) == ["$ORIGIN/../hybridlog/lib"]
    for library in ("before", "after", "editable"):
        code = f"import ctypes; ctypes.CDLL('./{library}.so').greet()"
        assert "hello" in run([sys.executable, "-c", code], cwd=tmp_path).stderr


@pytest.mark.extended
def test_it_has_torchs_names_and_links_nothing_for_an_optional_core(tmp_path):
    code = f"""
import subprocess
import hybridlog.cpp_extension as ours
import torch.utils.cpp_extension as theirs
from hybridlog.cpp_extension import CUDA_HOME, include_paths

public = {{*theirs.__all__, *(name for name in dir(theirs) if not name.startswith("_"))}}
assert public <= set(dir(ours)) and set(theirs.__all__) == set(ours.__all__)
print(*sorted(name for name in public if getattr(ours, name) is not getattr(theirs, name)))
assert not hasattr(ours, "_get_cuda_arch_flags") and not hasattr(ours, "nonsense")

for options in (
    dict(define_macros=[("HYBRIDLOG_OPTIONAL", None)]),
    dict(extra_compile_args=["-D", "HYBRIDLOG_OPTIONAL"]),
    dict(extra_compile_args=dict(cxx=["-O2", "-DHYBRIDLOG_OPTIONAL=1"])),
    dict(extra_compile_args=["-DHYBRIDLOG_OPTIONAL_NOT", "-DMY_HYBRIDLOG_OPTIONAL"]),
):
    made = ours.CppExtension("tiny._C", ["greet.cpp"], **options)
    assert {hybridlog.get_include()!r} in made.include_dirs
    assert ("HYBRIDLOG_EXTENSION_NAME", '"tiny._C"') in made.define_macros
    folders = [*made.library_dirs, *made.runtime_library_dirs]
    print(str(folders).count("hybridlog/lib"), ":libhybridlog.so.1" in made.libraries)

source = '''
#if !__has_include(<hybridlog/hybridlog.h>)
#error
#endif
const char* name = HYBRIDLOG_EXTENSION_NAME;
'''
path = ours.load_inline(
    "alone", source, extra_cflags=["-O0 -DHYBRIDLOG_OPTIONAL"],
    extra_ldflags=["-Wl,--no-as-needed"], is_python_module=False, no_implicit_headers=True,
)
dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
print("libhybridlog" in dynamic, {CORE_FOLDER!r} in dynamic)
"""
    result = run_script(tmp_path, code, env={"TORCH_EXTENSIONS_DIR": tmp_path}, timeout=300)
    assert result.stdout.splitlines() == [
        "BuildExtension CUDAExtension CppExtension load load_inline",
        *["0 False"] * 3,
        "3 True",
        "False False",
    ]
