"""forward_absl(), forward_glog() and forward_spdlog(), against the real libraries."""

import os
import re
import shutil
import signal
import textwrap

import pytest
from harness import ROOT, SOURCES, build_flags, missing, require_program, run, run_script

pytestmark = pytest.mark.extended
each_library = pytest.mark.parametrize("library", ["absl", "glog", "spdlog"])
each_mode = pytest.mark.parametrize("mode", ["linked", "optional"])

SOURCE = SOURCES / "forwarding.cpp"
ABSEIL = ROOT / "build/abseil/lib"  # where ./dev installs it
PACKAGES = ("absl_absl_log", "absl_log_initialize", "libglog", "spdlog")
LEVELS = {"trace": 5, "debug": 10, "verbose": 20, "info": 20, "warning": 30, "error": 40}

# `one` and `other` are two extensions, which share the logging libraries.
START = """
import ctypes, logging, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
one, other = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
def forward(extension=one, name=b"solver"): extension[sys.argv[3] + "_forward"](name)
def say(extension=one): extension[sys.argv[3] + "_say"]()
form = "%(name)s %(levelno)d %(filename)s:%(lineno)d %(message)s"
logging.basicConfig(stream=sys.stdout, level="INFO", format=form)
solver = logging.getLogger("solver")
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with linked.so and optional.so, and a copy of each."""
    folder = tmp_path_factory.mktemp("forwarding")
    ask = [require_program("pkg-config"), "--cflags", "--libs", *PACKAGES]
    found = run(ask, env={"PKG_CONFIG_PATH": ABSEIL / "pkgconfig"}, status=None)
    if found.returncode != 0:
        missing(f"one of {PACKAGES}")
    # A library whose C++ symbols others have bound to is never unloaded, so it exports none.
    exports = folder / "exports.map"
    exports.write_text("{ global: absl_*; glog_*; spdlog_*; take_*; main; local: *; };")
    command = ["g++", "-std=c++17", "-shared", "-fPIC", f"-Wl,--version-script={exports}"]
    command += ["-Wall", "-Wextra", "-Werror", *build_flags("--cflags"), SOURCE]
    command += [f"-Wl,-rpath,{ABSEIL}"]
    modes = {"linked": build_flags("--libs"), "optional": ["-DHYBRIDLOG_OPTIONAL"]}
    for mode, flags in modes.items():
        run([*command, *found.stdout.split(), *flags, "-o", folder / f"{mode}.so"], timeout=300)
        shutil.copy(folder / f"{mode}.so", folder / f"{mode}_copy.so")
    return folder


@pytest.fixture
def program(tmp_path, built):
    def run(library, code, *, modes=("linked", "linked"), **options):
        extensions = (built / f"{modes[0]}.so", built / f"{modes[1]}_copy.so")
        code = START + textwrap.dedent(code)
        result = run_script(
            tmp_path, code, *extensions, library, env={"TMPDIR": tmp_path}, **options
        )
        assert set(os.listdir(tmp_path)) <= {"main.py", "logs"}  # glog's files would be here
        return result

    return run


def line_of(words):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if words in line)


def said(library, lowest):
    """What say() shows at that level."""
    floor = 20 if library == "glog" else 0  # glog does not tell VLOG's lines from INFO's
    return [
        f"solver {max(level, floor)} forwarding.cpp:{line_of(f'{library} {word}')} {library} {word}"
        for word, level in LEVELS.items()
        if level >= lowest
    ]


def check(result, lines):
    assert (result.stdout.splitlines(), result.stderr) == (lines, "")


@each_mode
@each_library
def test_lines_follow_pythons_level_and_keep_their_places(program, library, mode):
    code = """
        forward()
        import hybridlog
        say()
        for level in (10, 5, 25, 40, 50, 20):
            solver.setLevel(level)
            say()
    """
    lines = [line for level in (20, 10, 5, 25, 40, 50, 20) for line in said(library, level)]
    check(program(library, code, modes=(mode, mode)), lines)


@each_mode
@each_library
def test_a_history_adds_no_line_to_the_console(program, library, mode):
    code = """
        import hybridlog
        hybridlog.setup(log_dir="logs", history="DEBUG", format=form)
        forward(), say()
        logging.root.setLevel(10), say()
    """
    shown = program(library, code, modes=(mode, mode)).stderr.splitlines()
    assert shown == said(library, 20) + said(library, 10)


@each_library
def test_a_line_that_is_off_is_not_formatted(program, library):
    code = """
        import hybridlog
        logging.root.handlers[0].setLevel(100)
        forward()
        for change in (
            "solver.setLevel(5)", "solver.setLevel(10)", "solver.setLevel(0)",
            "logging.root.setLevel(30)", "logging.root.setLevel(0)", "logging.disable(10)",
            "solver.disabled = True", "solver.disabled = False",
        ):
            exec(change)
            say()
            print(one.take_times_formatted())
    """
    check(program(library, code), ["3", "2", "1", "0", "3", "1", "0", "1"])


@each_mode
@each_library
def test_lines_come_once_however_often_and_by_whom_they_are_forwarded(program, library, mode):
    code = """
        import hybridlog
        forward(), forward(), forward(other, b"second")
        with hybridlog.capture_output(), hybridlog.capture_torch():
            say(), say(other)
    """
    check(program(library, code, modes=("linked", mode)), said(library, 20) * 2)


@pytest.mark.parametrize("library", ["absl", "glog"])
def test_lines_come_once_with_a_verbosity_for_all_modules(program, library):
    code = f"""
        import hybridlog
        solver.setLevel("WARNING")
        for extension in (one, other, one):
            forward(extension)
            one.{library}_set_vmodule()
        say()
    """
    check(program(library, code), said(library, 30))


@each_mode
@each_library
def test_forwarding_outlasts_dlclose_of_the_extension_that_began_it(program, library, mode):
    code = """
        import _ctypes, hybridlog
        forward()
        _ctypes.dlclose(one._handle)
        solver.setLevel("DEBUG")
        say(other)
    """
    check(program(library, code, modes=(mode, mode)), said(library, 10))


@pytest.mark.parametrize(
    ("library", "calls"),
    [
        ("absl", "one.absl_initialize(), forward()"),
        ("absl", "forward(), one.absl_initialize()"),
        ("glog", "one.glog_initialize(), forward()"),
    ],
)
def test_a_program_may_initialize_the_library_itself(program, library, calls):
    check(program(library, f"import hybridlog\n{calls}\nsay()"), said(library, 20))


FATAL_CALLS = {
    "absl_fatal": -signal.SIGABRT,
    "absl_quiet_fatal": 1,
    "glog_fatal": -signal.SIGABRT,
    "glog_fatal_with_own_handler": -signal.SIGABRT,
}


@pytest.mark.parametrize("call", FATAL_CALLS)
def test_a_fatal_line_is_in_the_log_file_once(program, tmp_path, call):
    code = f"""
        import hybridlog
        hybridlog.setup(log_dir="logs")
        forward()
        one.{call}()
    """
    program(call[:4], code, status=FATAL_CALLS[call])
    (line,) = re.findall(".*no way on.*", (tmp_path / "logs/rank0.log").read_text())
    assert "CRITICAL" in line


@pytest.mark.parametrize("call", [*FATAL_CALLS, "glog_raw_fatal"])
def test_a_fatal_line_of_a_disabled_logger_is_printed_and_ends_the_process(program, call):
    code = f"""
        import hybridlog
        forward()
        solver.disabled = True
        one.{call}()
    """
    result = program(call[:4], code, status=FATAL_CALLS.get(call, -signal.SIGABRT))
    assert result.stderr.count("no way on") == 1


def test_an_spdlog_clone_has_its_own_name_and_once_forwarded_its_own_level(program):
    code = """
        import hybridlog
        logging.root.handlers[0].setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        logging.getLogger("clone").setLevel("DEBUG")
        forward()
        one.spdlog_clone(False), one.spdlog_clone(True), one.spdlog_drop()
        logging.root.setLevel("DEBUG")  # after the end of all three loggers
    """
    lines = ["CRITICAL:clone:trouble", "DEBUG:clone:detail", "CRITICAL:clone:trouble"]
    check(program("spdlog", code), lines)


@each_mode
def test_a_program_with_no_python_sets_the_level_and_logs_while_it_exits(built, tmp_path, mode):
    run(["g++", built / f"{mode}.so", "-o", "program"], cwd=tmp_path)  # main() is in the library
    result = run([tmp_path / "program"], env={"TMPDIR": tmp_path})
    # At exit the libraries no longer follow the level, so WARNING stays off.
    expected = [
        f"{library} {word}"
        for lowest in (10, 40, 40)
        for library in ("absl", "glog", "spdlog")
        for word, level in LEVELS.items()
        if level >= lowest
    ]
    assert [line.rpartition("] ")[2] for line in result.stderr.splitlines()] == expected
    assert (result.stdout, os.listdir(tmp_path)) == ("", ["program"])
