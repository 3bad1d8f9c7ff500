"""The lines of native frames, from libraries that are really compiled, stripped and rebuilt."""

import ctypes
import json
import os
import re
import shutil
import sys

import pytest
from harness import SOURCES, extended, require_program, run
from run_files import hybridlog, report_json, started

SOURCE = SOURCES / "places.cpp"
LINES = {
    match[1]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
    if (match := re.search(r";  // (\w+)$", text))
}
CALL = ["/job/train.py", 30, "main"]


class Built:
    """A build of places.cpp, as a process that has loaded it would describe it."""

    def __init__(self, path, *flags, compiler="c++", source=SOURCE):
        command = [require_program(compiler), "-shared", "-fPIC", "-O2", source, "-o", path]
        run([*command, "-Wl,--build-id", *flags, "-ldl"])
        self.path, self.calls = path, ctypes.CDLL(str(path))
        found = re.search(r"Build ID: (\w+)", run(["readelf", "-n", path]).stdout)
        self.build_id = found and found[1]

    def described(self, path=None):
        keys = {"path": str(path or self.path), "build_id": self.build_id}
        if self.build_id:
            return keys | {"size": None, "modified": None}
        status = self.path.stat()
        return keys | {"size": status.st_size, "modified": int(status.st_mtime)}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return tmp_path_factory.mktemp("builds")


@pytest.fixture(scope="module")
def debug(builds):
    return Built(builds / "libplaces.so", "-g")


@pytest.fixture(scope="module", params=["c++", extended("clang++")])
def by_each_compiler(builds, request):
    return Built(builds / f"lib{request.param}-built.so", "-g", compiler=request.param)


@pytest.fixture
def only_on_path(tmp_path, monkeypatch):
    """Leaves `report` these programs and no others. Call it once all is built."""

    def restrict(*names):
        (tmp_path / "bin").mkdir()
        for name in names:
            (tmp_path / "bin" / name).symlink_to(require_program(name))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    return restrict


each_tool = pytest.mark.parametrize("tool", [extended("llvm-symbolizer"), "addr2line"])


def thread_at(*native):
    keys = {"id": 1, "name": "MainThread", "main": True, "signalled": True, "handling": []}
    return keys | {"native": list(native), "python": [CALL]}


def crashed_at(folder, library, offset):
    (rank,) = started(folder / "logs", 1)
    threads = [thread_at([0, offset])]
    rank.event(2, "signal", signal="SIGSEGV", sender=0, threads=threads, libraries=[library])
    return folder / "logs"


def where(logs):
    return report_json(logs)["first_failure"]["where"]


def at_line(mark, function, source=SOURCE):
    return {"file": str(source), "line": LINES[mark], "function": function}


def at_offset(path, offset, function=None):
    return {"file": str(path), "line": None, "function": function, "offset": hex(offset)}


@each_tool
def test_a_library_with_debug_information_gives_lines(
    tmp_path, by_each_compiler, only_on_path, tool
):
    only_on_path(tool)
    calls, library = by_each_compiler.calls, by_each_compiler.described()
    for name, offset, expected in (
        ("plain", calls.exported(), at_line("exported", "exported")),
        ("header", calls.through_header(), at_line("header", "through_header")),
        ("template", calls.hidden(), at_line("hidden", "ops::scale")),
    ):
        assert where(crashed_at(tmp_path / name, library, offset)) == expected


@each_tool
def test_an_inlined_call_is_a_frame_of_its_own(tmp_path, debug, only_on_path, tool):
    only_on_path(tool)
    logs = crashed_at(tmp_path, debug.described(), debug.calls.inlining())
    (group,) = report_json(logs)["stacks"]
    assert [frame["line"] for frame in group["frames"]] == [LINES["inlined"], LINES["inlining"], 30]
    assert group["frames"][1] == at_line("inlining", "inlining")
    assert f"places.cpp:{LINES['inlined']}" in hybridlog("report", logs).headline


@pytest.mark.parametrize("demangler", [extended("llvm-cxxfilt"), "c++filt"])
@pytest.mark.parametrize("how", ["--strip-debug", "--discard-all", "--strip-all"])
def test_a_stripped_library_gives_offsets_and_no_neighbours_symbol(
    tmp_path, debug, only_on_path, demangler, how
):
    path = tmp_path / "libstripped.so"
    run(["strip", "--strip-debug", how, debug.path, "-o", path])
    only_on_path(demangler)
    exported, hidden = debug.calls.exported(), debug.calls.hidden()
    logs = crashed_at(tmp_path / "exported", debug.described(path), exported)
    assert where(logs) == at_offset(path, exported, "exported")
    result = hybridlog("report", logs)
    assert f"libstripped.so+{exported:#x} exported" in result.headline
    assert "compile it with -g" in result.err
    logs = crashed_at(tmp_path / "hidden", debug.described(path), hidden)
    assert where(logs) == at_offset(path, hidden, "ops::scale" if how == "--strip-debug" else None)


@each_tool
def test_debug_information_in_a_file_beside_the_library_is_used(
    tmp_path, debug, only_on_path, tool
):
    path, beside = tmp_path / "libsplit.so", tmp_path / "libsplit.debug"
    run(["objcopy", "--only-keep-debug", debug.path, beside])
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={beside}", debug.path, path])
    only_on_path(tool)
    logs = crashed_at(tmp_path, debug.described(path), debug.calls.exported())
    assert where(logs) == at_line("exported", "exported")


def test_a_rebuilt_library_gives_no_line(tmp_path, debug):
    edited = tmp_path / "places.cpp"
    edited.write_text("\n\n" + SOURCE.read_text())
    rebuilt = Built(tmp_path / "libplaces.so", "-g", source=edited)
    offset = debug.calls.exported()
    logs = crashed_at(tmp_path, rebuilt.described() | {"build_id": debug.build_id}, offset)
    assert where(logs) == at_offset(rebuilt.path, offset)
    assert "it has changed since the run" in hybridlog("report", logs).err


def test_without_a_build_id_size_and_time_must_both_agree(tmp_path):
    built = Built(tmp_path / "libplaces.so", "-g", "-Wl,--build-id=none")
    library, offset = built.described(), built.calls.exported()
    assert library["build_id"] is None
    assert where(crashed_at(tmp_path / "same", library, offset)) == at_line("exported", "exported")
    for name, change in (
        ("size", {"size": library["size"] + 8}),
        ("time", {"modified": library["modified"] - 1}),
        ("replaced", {"size": None, "modified": None}),
    ):
        logs = crashed_at(tmp_path / name, library | change, offset)
        assert where(logs) == at_offset(built.path, offset)


def test_a_path_that_is_no_library_gives_its_name_and_offset(tmp_path, debug):
    os.mkfifo(tmp_path / "fifo.so")
    (tmp_path / "device.so").symlink_to(os.devnull)
    (tmp_path / "folder.so").mkdir()
    (tmp_path / "text.so").write_text("INPUT(libplaces.so)")
    (tmp_path / "cut.so").write_bytes(debug.path.read_bytes()[:200])
    names = ["gone.so", "fifo.so", "device.so", "folder.so", "text.so", "cut.so", "nul\0.so"]
    (rank,) = started(tmp_path / "logs", 1)
    libraries = [debug.described(f"{tmp_path}/{name}") for name in names]
    threads = [thread_at(*([index, 0x1139] for index in range(len(names))))]
    rank.event(2, "signal", signal="SIGSEGV", threads=threads, libraries=libraries)
    result = run([sys.executable, "-m", "hybridlog", "report", "--json", rank.path], status=1)
    (group,) = json.loads(result.stdout)["stacks"]
    assert group["frames"][:-1] == [at_offset(f"{tmp_path}/{name}", 0x1139) for name in names]
    assert "gone.so is shown by offsets, not lines: it is not on this machine" in result.stderr
    assert result.stderr.count("it is no library") == len(names) - 1


@each_tool
@pytest.mark.parametrize("name", ["--help", "@flags", "a b\n$(c);\x1b[2J.so"])
def test_a_librarys_name_stays_data(tmp_path, debug, only_on_path, monkeypatch, tool, name):
    only_on_path(tool)
    monkeypatch.chdir(tmp_path)
    shutil.copy(debug.path, tmp_path / name)
    (tmp_path / "flags").write_text("--version")
    logs = crashed_at(tmp_path, debug.described(name), debug.calls.exported())
    assert where(logs) == at_line("exported", "exported")
    (tmp_path / name).unlink()
    result = hybridlog("report", logs)
    assert repr(name)[1:-1] in result.err
    assert "\x1b" not in result.out + result.err


@each_tool
def test_a_source_path_may_hold_a_newline(tmp_path, only_on_path, tool):
    source = tmp_path / "two\nlines" / "places.cpp"
    source.parent.mkdir()
    shutil.copy(SOURCE, source)
    built = Built(tmp_path / "libplaces.so", "-g", source=source)
    only_on_path(tool)
    logs = crashed_at(tmp_path, built.described(), built.calls.exported())
    assert where(logs) == at_line("exported", "exported", source)


def test_with_neither_tool_one_note_says_what_to_install(tmp_path, debug, only_on_path):
    only_on_path()
    offset = debug.calls.exported()
    logs = crashed_at(tmp_path, debug.described(), offset)
    assert where(logs) == at_offset(debug.path, offset, "exported")
    (note,) = hybridlog("report", logs).err.splitlines()
    assert "install binutils or llvm" in note


def wrap(folder, name, script):
    (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / name).chmod(0o755)


def test_a_tool_that_fails_is_named(tmp_path, debug, only_on_path):
    only_on_path()
    wrap(tmp_path, "llvm-symbolizer", "exit 1")
    offset = debug.calls.exported()
    result = hybridlog("report", crashed_at(tmp_path, debug.described(), offset))
    assert f"libplaces.so+{offset:#x} exported" in result.headline
    assert "llvm-symbolizer could not read it" in result.err


def test_a_tool_that_hangs_is_given_up(tmp_path, debug, only_on_path, monkeypatch):
    only_on_path("sleep")
    wrap(tmp_path, "addr2line", "exec sleep 100")
    monkeypatch.setattr("hybridlog._runs.stacks.symbols._SECONDS_A_LIBRARY", 0.2)
    offset = debug.calls.exported()
    result = hybridlog("report", crashed_at(tmp_path, debug.described(), offset))
    assert f"libplaces.so+{offset:#x}" in result.headline
    assert "addr2line took too long" in result.err


def test_the_tool_runs_once_a_library_and_is_told_of_no_server(
    tmp_path, debug, only_on_path, monkeypatch
):
    real = require_program("addr2line")
    only_on_path()
    wrap(tmp_path, "addr2line", f'echo "[$DEBUGINFOD_URLS]" >>{tmp_path}/calls; exec {real} "$@"')
    monkeypatch.setenv("DEBUGINFOD_URLS", (tmp_path / "server").as_uri())
    offsets = [debug.calls.exported(), debug.calls.hidden(), debug.calls.inlining()]
    for rank, offset in zip(started(tmp_path / "logs", 3), offsets, strict=True):
        keys = {"threads": [thread_at([0, offset])], "libraries": [debug.described()]}
        rank.event(2, "signal", signal="SIGSEGV", **keys)
    assert len(report_json(tmp_path / "logs")["stacks"]) == 3
    assert (tmp_path / "calls").read_text() == "[]\n"


def groups_of(folder, library, natives):
    libc = {"path": "/elsewhere/libc.so.6", "build_id": "00", "size": 1, "modified": 1}
    for rank, native in zip(started(folder, len(natives)), natives, strict=True):
        keys = {"threads": [thread_at(*native)], "libraries": [library.described(), libc]}
        rank.event(2, "signal", signal="SIGTERM", sender=99, **keys)
    return {tuple(group["ranks"]): group["frames"] for group in report_json(folder)["stacks"]}


def test_ranks_that_run_in_one_function_are_one_group_with_no_line(tmp_path, debug):
    first, second = debug.calls.twice(0), debug.calls.twice(1)
    groups = groups_of(tmp_path, debug, [[[0, first]], [[0, second]], [[0, debug.calls.hidden()]]])
    assert groups[0, 1][0] == {"file": str(SOURCE), "line": None, "function": "twice"}
    assert groups[2,][0] == at_line("hidden", "ops::scale")


def test_ranks_that_wait_on_different_lines_of_one_function_are_apart(tmp_path, debug):
    first, second = [0, debug.calls.twice(0)], [0, debug.calls.twice(1)]
    natives = [[[1, 16], first], [[1, 32], [1, 48], first], [[1, 16], second]]
    groups = groups_of(tmp_path, debug, natives)
    assert groups[0, 1][-2] == at_line("first", "twice")
    assert groups[2,][-2] == at_line("second", "twice")
