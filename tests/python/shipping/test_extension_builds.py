"""The ways to build an extension. scikit-build-core's is in test_installed.py."""

import sys

import extension_guide as guide
import pytest
from harness import build_flags, build_library, extended, require_program, run, run_script

# Loads libraries with ctypes, and prints each record as "logger message".
PRELUDE = """
import ctypes, logging, sys
import hybridlog
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(name)s %(message)s")
"""

GREET = """
#include <hybridlog/hybridlog.h>
extern "C" void greet() { LOG_INFO("hello"); }
"""


def printed(folder, code, *args):
    options = {"env": {"TORCH_EXTENSIONS_DIR": folder / "jit"}, "timeout": 300}
    return run_script(folder, PRELUDE + code, *args, **options).stdout.splitlines()


def library_of(folder, name, code, *flags, **options):
    (folder / f"{name}.cpp").write_text(code)
    return build_library(folder / f"{name}.cpp", folder / f"{name}.so", *flags, **options)


@pytest.mark.extended
def test_guides_plain_command_builds_an_extension(tmp_path):
    guide.write_myops(tmp_path, "build.sh")
    run(["sh", "-e", "build.sh"], cwd=tmp_path, timeout=300)
    assert run_script(tmp_path, guide.USE_MYOPS).stdout == guide.USED


def test_plain_flags_build_a_program_that_runs_without_python(tmp_path):
    source = '#include <hybridlog/hybridlog.h>\nint main() { LOG_WARNING("on my own"); }'
    (tmp_path / "main.cpp").write_text(source)
    run(["c++", *build_flags("--cflags"), "main.cpp", *build_flags("--libs")], cwd=tmp_path)
    assert "on my own" in run([tmp_path / "a.out"]).stderr


def test_cmake_finds_the_package_for_a_project_in_c_alone(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(plain LANGUAGES C)
        find_package(hybridlog 0.1 CONFIG REQUIRED)
        find_package(hybridlog CONFIG REQUIRED)
        add_library(plain SHARED plain.c)
        target_link_libraries(plain PRIVATE hybridlog::hybridlog)
    """)
    (tmp_path / "plain.c").write_text("""
        #include <hybridlog/c_api.h>
        void greet(void) { hybridlog_log("plain", 20, __FILE__, __LINE__, __func__, "hello", 5); }
    """)
    (folder,) = build_flags("--cmakedir")
    run(["cmake", "-B", "build", f"-Dhybridlog_DIR={folder}"], cwd=tmp_path)
    run(["cmake", "--build", "build"], cwd=tmp_path)
    assert printed(tmp_path, "ctypes.CDLL('build/libplain.so').greet()") == ["plain hello"]


@pytest.mark.extended
@pytest.mark.torch
def test_guides_just_in_time_example_prints_what_it_shows(tmp_path):
    environment = {"TORCH_EXTENSIONS_DIR": tmp_path}
    result = run_script(tmp_path, guide.text_of("just_in_time.py"), env=environment, timeout=300)
    assert result.stderr == guide.text_of("just_in_time.out")


@pytest.mark.extended
@pytest.mark.torch
def test_just_in_time_builds_keep_the_name_and_the_authors_arguments(tmp_path):
    own_name = '#define HYBRIDLOG_LOGGER "own.name"\n' + GREET.replace('"hello"', '"{}", ANSWER')
    (tmp_path / "named.cpp").write_text(own_name)
    code = """
from hybridlog.cpp_extension import load, load_inline

for text in ("first", "rebuilt"):
    source = sys.argv[1].replace("hello", text)
    path = load_inline("inline_ops", source, is_python_module=False, no_implicit_headers=True)
    ctypes.CDLL(path).greet()
assert path.endswith("inline_ops_v1.so")

flags = ["-DANSWER=42", "-Werror"]
ctypes.CDLL(load("file_ops", "named.cpp", flags, is_python_module=False)).greet()
assert flags == ["-DANSWER=42", "-Werror"]

try:
    load("file_ops", "named.cpp", extra_cflags="-O2")
except TypeError as error:
    print(error)
"""
    assert printed(tmp_path, code, GREET) == [
        "inline_ops first",
        "inline_ops rebuilt",
        "own.name 42",
        "extra_cflags must be a list of flags, not the string '-O2'",
    ]


@pytest.mark.extended
@pytest.mark.torch
def test_guides_setup_script_builds_an_extension_under_its_full_name(tmp_path):
    guide.write_myops(tmp_path, "setup.py")
    build = [sys.executable, "setup.py", "build_ext", "--inplace"]
    run(build, cwd=tmp_path, env={"CFLAGS": "-O0", "CXXFLAGS": "-O0"}, timeout=300)
    assert run_script(tmp_path, "import torch" + guide.USE_MYOPS).stdout == guide.USED
    (library,) = tmp_path.glob("myops/*.so")
    assert "$ORIGIN/../hybridlog/lib:" in run(["readelf", "--dynamic", library]).stdout


@pytest.mark.extended
@pytest.mark.torch
def test_cuda_builds_log_from_host_code(tmp_path):
    require_program("nvcc")
    (tmp_path / "kernels.cu").write_text(GREET)
    code = """
import shutil, subprocess
import torch.utils.cpp_extension as builder
from hybridlog.cpp_extension import CUDAExtension

# A torch without CUDA does not look for the toolkit, and cannot link to its own CUDA libraries.
# So this compiles what the extension describes, less those.
builder.CUDA_HOME = builder.CUDA_HOME or shutil.which("nvcc").removesuffix("/bin/nvcc")
shared = []
ours, other = (CUDAExtension(n, ["kernels.cu"], define_macros=shared) for n in ("gpu._C", "other"))
assert "torch_cuda" in ours.libraries
subprocess.run([
    "nvcc", "-shared", "-Xcompiler=-fPIC", *ours.sources, "-o", "kernels.so",
    *(f"-D{name}={value}" for name, value in ours.define_macros),
    *(f"-I{folder}" for folder in ours.include_dirs),
    *(f"-L{folder}" for folder in ours.library_dirs),
    *(f"-l{name}" for name in ours.libraries if "hybridlog" in name),
], check=True)
ctypes.CDLL("./kernels.so").greet()
"""
    assert printed(tmp_path, code) == ["gpu._C hello"]


def test_build_helpers_say_that_they_need_torch(tmp_path):
    code = "import sys; sys.modules['torch'] = None; import hybridlog.cpp_extension"
    assert "install hybridlog's [torch] extra" in run_script(tmp_path, code, status=1).stderr


def test_default_logger_is_torchs_name_for_the_extension_or_native(tmp_path):
    library_of(tmp_path, "torchs", GREET, "-DTORCH_EXTENSION_NAME=my_ext")
    library_of(tmp_path, "bare", GREET)
    code = "for name in ('torchs', 'bare'): ctypes.CDLL(f'./{name}.so').greet()"
    assert printed(tmp_path, code) == ["my_ext hello", "native hello"]


@pytest.mark.extended
def test_extensions_with_different_abis_share_one_tree_and_one_level(tmp_path):
    source = """
        #include <hybridlog/hybridlog.h>
        #include <string>
        extern "C" [[gnu::visibility("default")]] void greet() {
          const std::string abi = "ABI " + std::to_string(_GLIBCXX_USE_CXX11_ABI);
          HYBRIDLOG_TO(hybridlog::get_logger("shared.ops"), DEBUG, "{}", abi);
        }
    """
    library_of(tmp_path, "old", source, "-D_GLIBCXX_USE_CXX11_ABI=0", "-fvisibility=hidden")
    library_of(tmp_path, "new", source, "-D_GLIBCXX_USE_CXX11_ABI=1")
    code = """
old, new = ctypes.CDLL("./old.so"), ctypes.CDLL("./new.so")
for level in ("INFO", "DEBUG", "INFO"):
    logging.getLogger("shared").setLevel(level)
    old.greet(), new.greet(), old.greet()
"""
    assert printed(tmp_path, code) == ["shared.ops ABI 0", "shared.ops ABI 1", "shared.ops ABI 0"]


@pytest.mark.parametrize("optimization", [extended("-O0"), "-O2"])
@pytest.mark.parametrize("compiler", ["g++", extended("clang++")])
def test_template_in_two_extensions_logs_under_each_ones_name(tmp_path, compiler, optimization):
    source = """
        #include <hybridlog/hybridlog.h>
        template <class T>
        void announce(T value) {
          LOG_INFO("got {}", value);
          HYBRIDLOG_ONCE(INFO, "once");
        }
        extern "C" void call(int value) { announce(value); }
    """
    for name in ("left", "right"):
        flags = ("-std=c++17", optimization, f'-DHYBRIDLOG_LOGGER="{name}"')
        library_of(tmp_path, name, source, *flags, compiler=require_program(compiler))
    code = """
left, right = ctypes.CDLL("./left.so"), ctypes.CDLL("./right.so")
left.call(1), right.call(2), left.call(3)
"""
    expected = ["left got 1", "left once", "right got 2", "right once", "left got 3"]
    assert printed(tmp_path, code) == expected
