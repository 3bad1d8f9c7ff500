"""Libraries that are built with HYBRIDLOG_OPTIONAL, with a core and without."""

import os
import re
import shutil
import textwrap

import pytest
from harness import SOURCES, build_flags, build_library, extended, require_program, run, run_script

START = """
import ctypes, logging, os, sys, time

def load(name):
    return ctypes.CDLL(os.path.join(sys.argv[1], f"{name}.so"))

def import_hybridlog(level="WARNING"):
    import hybridlog
    logging.basicConfig(level=level, stream=sys.stdout, format="%(name)s %(message)s")
    return hybridlog
"""
LINE = re.compile(r"\[(\w+)\]\[(.*?)\]\[(.*?):\d+\] (.*)")


@pytest.fixture(scope="module", params=["g++", extended("clang++")])
def libraries(request, tmp_path_factory):
    """`left` and `right` are optional, and `linked` is not. The parameter compiles `right`."""
    folder = tmp_path_factory.mktemp("optional")
    source = SOURCES / "optional.cpp"
    (folder / "exports.map").write_text("{ global: e*; s*_logging; logged_so_far; local: *; };")
    # A second file, as most libraries have, and what a release build does to unused sections.
    (folder / "second.cpp").write_text("#include <hybridlog/hybridlog.h>")
    lean = ("-O1", "-flto", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-s")
    for name, compiler, flags in (
        ("left", "g++", (*lean, f"-Wl,--version-script={folder / 'exports.map'}", "second.cpp")),
        ("right", request.param, ("-O0",)),
    ):
        command = [require_program(compiler), "-std=c++17", "-shared", "-fPIC", "-pthread", *flags]
        command += ["-DHYBRIDLOG_OPTIONAL", f'-DHYBRIDLOG_LOGGER="{name}"', "-Wl,--no-undefined"]
        run([*command, *build_flags("--cflags"), source, "-o", f"{name}.so"], cwd=folder)
    build_library(source, folder / "linked.so", '-DHYBRIDLOG_LOGGER="linked"')
    return folder


@pytest.fixture
def program(tmp_path, libraries):
    """Returns the lines that reached Python, and "logger text" of those printed with no core."""

    def program(code, folder=libraries, **env):
        result = run_script(tmp_path, START + textwrap.dedent(code), folder, env=env)
        printed = [LINE.fullmatch(line) for line in result.stderr.splitlines()]
        assert all(printed), result.stderr
        return result.stdout.splitlines(), [f"{line[2]} {line[4]}" for line in printed]

    return program


def warnings_of(name, number):
    return [f"{name} warning {number}", f"{name}.early early error {number}"]


def infos_of(name, number):
    warning, error = warnings_of(name, number)
    return [f"{name} info {number}", warning, f"{name}.early early info {number}", error]


@pytest.mark.parametrize("name", ["left", "right"])
def test_it_needs_and_shows_nothing_of_ours(libraries, name):
    dynamic = run(["readelf", "--wide", "--dynamic", "--dyn-syms", libraries / f"{name}.so"]).stdout
    assert "libc.so" in dynamic
    assert "hybridlog_" not in dynamic and "libhybridlog" not in dynamic and "UNIQUE" not in dynamic


def test_without_a_core_warnings_go_to_stderr(tmp_path, libraries):
    code = f"{START}left = load('left'); left.each_level(1); print(left.evaluations_at_debug())"
    result = run_script(tmp_path, code, libraries)
    lines = (SOURCES / "optional.cpp").read_text().splitlines()
    number = lines.index('  LOG_WARNING("warning {}", number);') + 1
    assert result.stderr.splitlines() == [
        f"[WARNING][left][optional.cpp:{number}] warning 1",
        f"[ERROR][left.early][optional.cpp:{number + 2}] early error 1",
    ]
    assert result.stdout == "0\n"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("info", infos_of("left", 1)),
        ("left=DEBUG, 40 ,other=5", ["left debug 1", *infos_of("left", 1)]),
        ("ERROR", warnings_of("left", 1)[1:]),
        ("fatal", []),
        ("ERROR,WARN", warnings_of("left", 1)),
        ("left.early=INFO,other=DEBUG", infos_of("left", 1)[1:]),
        ("CRITICALLY,99999999999,", warnings_of("left", 1)),
    ],
)
def test_without_a_core_the_environments_levels_are_obeyed(program, setting, expected):
    assert program("load('left').each_level(1)", HYBRIDLOG_LEVEL=setting) == ([], expected)


@pytest.mark.parametrize("name", ["left", "right"])
def test_every_call_says_the_same_with_a_core_and_without(program, name):
    call = f"import errno; assert load({name!r}).each_call() == errno.EDOM"
    printed = program(call, RANK=1)[1]
    delivered, strays = program(f"import_hybridlog(); {call}", RANK=1)
    expected = [
        """true c 世 -3 ["a", "b"] {}""",
        "0.25 0.1 0x0",
        """{"a": (1, {'x'}), "b": (0, {})} None variant(true) (1-2i) 5ms wide""",
        "7 after a width",
        "{} \\x1b[2J",
        *("once 0", "every second 0", "hourly 0", "on rank 1", "every second 2"),
        *("streamed 1", "printed 2", "timed 5 took"),
    ]
    expected = [*(f"{name} {text}" for text in expected), f"{name}.early text", "from.c hello"]
    assert printed[0].endswith("  key=1")
    for lines in (printed, delivered):
        shown = [re.sub(r"(?<=took) [\d.]+ [nµm]?s|  (key|seconds)=\S+$", "", x) for x in lines]
        assert [line.replace("\x1b", "\\x1b") for line in shown] == expected
    assert strays == [] and "\x1b" not in "".join(printed)


def test_libraries_of_both_kinds_share_the_tree_whichever_came_first(program):
    code = """
        left = load("left")
        left.each_level(1)
        import_hybridlog("INFO")
        libraries = left, load("linked"), load("right")
        for library in libraries:
            library.each_level(2)
        logging.root.setLevel("WARNING")
        logging.getLogger("left.early").setLevel("CRITICAL")
        for library in libraries:
            library.each_level(3)
    """
    assert program(code) == (
        [
            *(*infos_of("left", 2), *infos_of("linked", 2), *infos_of("right", 2)),
            *("left warning 3", *warnings_of("linked", 3), *warnings_of("right", 3)),
        ],
        warnings_of("left", 1),
    )


def test_a_core_that_a_linked_library_brings_is_joined_too(tmp_path, libraries):
    code = f"{START}left = load('left'); load('linked'); left.each_level(1)"
    stderr = run_script(tmp_path, code, libraries, env={"HYBRIDLOG_LEVEL": "left=DEBUG"}).stderr
    assert "[DEBUG][rank 0][left]" in stderr


def test_no_record_is_lost_or_doubled_while_the_core_comes(program):
    code = """
        def wait_for_more():
            wanted = left.logged_so_far() + 100
            while left.logged_so_far() < wanted:
                time.sleep(0.001)

        left = load("left")
        logging.basicConfig(stream=sys.stdout, format="%(name)s %(message)s")
        left.start_logging()
        wait_for_more()
        os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        import hybridlog
        wait_for_more()
        left.stop_logging()
        hybridlog.flush()
        print(open("stderr").read() + f"in all {left.logged_so_far()}")
    """
    (*later, total), printed = program(code)
    assert printed and any(line.startswith("left ") for line in later)
    counts = []
    for kind in ("site", "logger"):
        numbers = re.findall(rf" {kind} (\d+)$", "\n".join(printed + later), re.MULTILINE)
        assert sorted(map(int, numbers)) == list(range(len(numbers)))
        counts.append(len(numbers))
    assert total == f"in all {sum(counts)}"


@pytest.mark.parametrize("name", ["left", "right"])
def test_it_can_be_unloaded_before_the_core_comes_and_after(program, name):
    code = f"""
        import _ctypes

        def use(number):
            library = load({name!r})
            library.each_level(number)
            _ctypes.dlclose(library._handle)
            assert "{name}.so" not in open("/proc/self/maps").read()

        # First, or it would bind to the templates in a library that brought it, and keep that.
        ctypes.CDLL("libstdc++.so.6")
        use(1)
        import_hybridlog()
        use(2)
        use(3)
    """
    assert program(code) == (warnings_of(name, 2) + warnings_of(name, 3), warnings_of(name, 1))


def test_a_forked_child_logs_and_may_be_the_first_to_have_a_core(program):
    code = """
        def in_child(work):
            sys.stdout.flush()
            if (pid := os.fork()) == 0:
                work()
                sys.stdout.flush()
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0

        left = load("left")
        in_child(lambda: left.each_level(1))
        in_child(lambda: (import_hybridlog(), left.each_level(2)))
        left.each_level(3)
        import_hybridlog()
        in_child(lambda: left.each_level(4))
        left.each_level(5)
    """
    assert program(code) == (
        warnings_of("left", 2) + warnings_of("left", 4) + warnings_of("left", 5),
        warnings_of("left", 1) + warnings_of("left", 3),
    )


@pytest.mark.extended
def test_it_is_found_after_patchelf_has_moved_its_note(program, libraries, tmp_path):
    def place_of_note():
        sections = run(["readelf", "--wide", "--sections", library]).stdout
        return re.search(r"\.note\.hybridlog +NOTE +(\w+)", sections)[1]

    library = shutil.copy(libraries / "right.so", tmp_path)
    before = place_of_note()
    for size in range(1, 12):  # each adds a program header, which pushes the sections behind aside
        run([require_program("patchelf"), "--set-rpath", "/x" * 3000 * size, library])
    assert place_of_note() != before
    code = "right = load('right'); import_hybridlog(); right.each_level(1)"
    assert program(code, tmp_path) == (warnings_of("right", 1), [])


def test_a_library_from_a_newer_release_stays_on_stderr_and_says_why(tmp_path, libraries):
    link = b"hlg-link" + (3).to_bytes(4, "little")
    data = (libraries / "left.so").read_bytes()
    assert data.count(link) == 1
    (tmp_path / "left.so").write_bytes(data.replace(link, link[:8] + (99).to_bytes(4, "little")))
    code = f"{START}import_hybridlog('INFO'); load('left').each_level(1)"
    result = run_script(tmp_path, code, tmp_path)
    advice, *lines = result.stderr.splitlines()
    assert "Upgrade the hybridlog package" in advice and result.stdout == ""
    assert [LINE.fullmatch(line)[4] for line in lines] == ["warning 1", "early error 1"]


def test_cmakes_headers_target_builds_c_with_nothing_linked(program, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(plain LANGUAGES C)
        find_package(hybridlog CONFIG REQUIRED)
        add_library(plain SHARED plain.c)
        target_link_libraries(plain PRIVATE hybridlog::headers)
        target_compile_options(plain PRIVATE -std=c99 -Wall -Wextra -Werror -pedantic-errors)
    """)
    (tmp_path / "plain.c").write_text("""
        #define HYBRIDLOG_OPTIONAL
        #include <hybridlog/c_api.h>
        void greet(int level) { hybridlog_log("plain", level, __FILE__, 1, __func__, "hello", 5); }
    """)
    (folder,) = build_flags("--cmakedir")
    run(["cmake", "-B", "build", f"-Dhybridlog_DIR={folder}"], cwd=tmp_path)
    run(["cmake", "--build", "build"], cwd=tmp_path)
    code = """
        plain = load("libplain")
        plain.greet(20), plain.greet(30)
        import_hybridlog("INFO")
        plain.greet(10), plain.greet(20)
    """
    assert program(code, os.path.join(tmp_path, "build")) == (["plain hello"], ["plain hello"])
