"""HYBRIDLOG_SCOPE: which records have its fields, and where those arrive."""

import json
import os
import re
import signal
import textwrap

import pytest
from harness import ROOT, SOURCES, build_flags, run, run_script
from run_files import hybridlog

START = """
import ctypes, logging, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
scoped = ctypes.PyDLL(sys.argv[1])

def within(layer, label=b"a"):
    return lambda body: scoped.within(layer, label, ctypes.PYFUNCTYPE(None)(body))

def to_stdout(handler=None, formatter=None):
    handler = handler or hybridlog.StreamHandler(sys.stdout)
    handler.setFormatter(formatter or hybridlog.JsonFormatter())
    logging.root.addHandler(handler)
"""
EVERY_KIND = ["plain", "to 1", "stream", "printf 2", "text", "timed"]
NESTED = [
    "before",
    "inner  label=first layer=2 ratio=0.5",
    "own  layer=9 label=first ratio=0.5",
    "again  label=first layer=2 ratio=0.5",
    "outer  layer=1 label=first",
    "after",
    "carried  label=first layer=2 ratio=0.25",
]


@pytest.fixture(scope="module")
def linked(build_once):
    return build_once(SOURCES / "scopes.cpp")


@pytest.fixture(scope="module")
def optional(tmp_path_factory):
    path = tmp_path_factory.mktemp("scopes") / "optional.so"
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-pthread", "-DHYBRIDLOG_OPTIONAL"]
    command += [*build_flags("--cflags"), SOURCES / "scopes.cpp", "-o", path]
    run(command, env={"LD_PRELOAD": ""})
    return path


@pytest.fixture
def program(tmp_path, linked):
    def program(code, *args, library=linked, start="import hybridlog\n", **options):
        return run_script(
            tmp_path, START + start + textwrap.dedent(code), library, *args, **options
        )

    return program


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def records(text):
    return [json.loads(line, object_pairs_hook=without_repeats) for line in text.splitlines()]


def layers(text):
    return [(record["message"], record.get("layer")) for record in records(text)]


def messages(stderr):
    return [line.partition("] ")[2] for line in stderr.splitlines()]


@pytest.mark.parametrize("build", ["linked", "optional"])
def test_the_innermost_field_wins_and_a_scope_can_be_carried(program, request, build):
    code = "hybridlog.setup(show_fields=True); scoped.nested()"
    assert messages(program(code, library=request.getfixturevalue(build)).stderr) == NESTED


def test_without_a_core_the_fields_follow_the_text(program, optional):
    lines = messages(
        program("scoped.nested(); scoped.every_kind()", library=optional, start="").stderr
    )
    assert lines[:-1] == NESTED + [f"{text}  layer=3" for text in EVERY_KIND[:-1]]
    assert re.fullmatch(r"timed took .*  seconds=\S+ layer=3", lines[-1])


def test_a_scope_that_began_before_the_core_ends_without_harm(program, optional):
    code = """
        @within(1)
        def _():
            global hybridlog
            import hybridlog
            to_stdout()
            within(2)(lambda: scoped.say(1))
        scoped.say(2)
    """
    assert layers(program(code, library=optional, start="").stdout) == [
        ("said 1", 2),
        ("said 2", None),
    ]


@pytest.mark.parametrize(
    "handler",
    [
        "hybridlog.StreamHandler(sys.stdout)",
        "logging.StreamHandler(sys.stdout)",
        "type('Own', (logging.Handler,), {'emit': lambda self, r: print(self.format(r))})()",
    ],
    ids=["ours", "standard", "the program's"],
)
def test_every_kind_of_record_has_the_fields_over_the_contexts(program, handler):
    code = f"""
        to_stdout({handler}, logging.Formatter("%(layer)s %(message)s"))
        hybridlog.set_context(layer="context")
        scoped.say(1); scoped.every_kind(); scoped.say(2)
    """
    lines = [line.partition(" took")[0] for line in program(code).stdout.splitlines()]
    assert lines == ["context said 1", *(f"3 {text}" for text in EVERY_KIND), "context said 2"]


def test_other_libraries_records_have_them_and_pythons_do_not(program, tmp_path):
    source = tmp_path / "old.cpp"
    source.write_text("""
        #include <hybridlog/c_api.h>
        #include <hybridlog/hybridlog.h>
        extern "C" void old() {
          LOG_WARNING("released {}", 1);
          hybridlog_log("c", 30, nullptr, 0, nullptr, "from C", 6);
        }
    """)
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-shared", "-fPIC", source]
    command += [f"-I{ROOT / 'tests/released_headers/0.1'}", *build_flags("--libs"), "-o", "old.so"]
    run(command, cwd=tmp_path, env={"LD_PRELOAD": ""})
    code = """
        to_stdout()
        old = ctypes.PyDLL("./old.so").old
        old(); within(3)(lambda: (old(), logging.warning("Python"))); old()
    """
    outside = [("released 1", None), ("from C", None)]
    inside = [("released 1", 3), ("from C", 3), ("Python", None)]
    assert layers(program(code).stdout) == outside + inside + outside


def test_an_mlperf_event_is_unchanged(program):
    code = """
        import hybridlog.mllog
        to_stdout(hybridlog.StreamHandler(sys.stderr))
        logging.getLogger("mllog_default").propagate = False
        within(3)(scoped.mlperf)
    """
    result = program(code)
    event = json.loads(result.stdout.removeprefix(":::MLLOG "))
    assert list(event["metadata"]) == ["file", "lineno", "epoch_num"]
    assert layers(result.stderr) == [("after the event", 3)]


def test_a_crash_keeps_them_in_the_json_file_and_the_history(program, tmp_path):
    code = """
        hybridlog.setup("ERROR", "hidden", history="scoped=INFO")
        to_stdout(hybridlog.FileHandler("all.jsonl", buffered=True))
        within(3)(lambda: (scoped.say(1), os.abort()))
    """
    program(code, status=-signal.SIGABRT)
    shown = hybridlog("view", "--history", "--json", "--logger", "scoped", tmp_path / "hidden")
    assert layers(shown.out) == [("said 1", 3)]
    assert layers((tmp_path / "all.jsonl").read_text()) == [("said 1", 3)]


def test_they_are_withheld_if_a_filter_could_not_run(program, tmp_path):
    code = """
        to_stdout(hybridlog.FileHandler("all.jsonl"))
        logging.getLogger("scoped").addFilter(lambda record: True)
        scoped.last_words(os.environ["SECRET"].encode())
    """
    result = program(code, env={"SECRET": "hunter2"}, status=-signal.SIGABRT)
    written = (tmp_path / "all.jsonl").read_text()
    assert layers(written) == [
        ("last words [values withheld: the program's filters could not run]", None)
    ]
    assert "hunter2" not in written + result.stderr


def test_a_forked_child_is_in_the_scope_until_it_leaves(program):
    code = """
        to_stdout()
        @within(3)
        def _():
            global child
            scoped.say(1)
            child = os.fork()
            if child:
                os.waitpid(child, 0)
            scoped.say(2)
        scoped.say(3)
    """
    each = [("said 2", 3), ("said 3", None)]
    assert layers(program(code).stdout) == [("said 1", 3), *each, *each]


def test_a_huge_value_is_cut_as_any_field_is(program):
    code = "to_stdout(); within(3, b'x' * 2_000_000)(lambda: scoped.say(1)); scoped.say(2)"
    first, second = records(program(code).stdout)
    assert first["label"] == "x" * 2**20 + " [truncated: cut at 1 MiB]"
    assert first["layer"] == 3 and "label" not in second


def test_records_around_dropped_ones_have_their_own_scope(program):
    code = """
        class Check(logging.Handler):
            def emit(self, record):
                if record.name == "scoped":
                    assert str(getattr(record, "layer", "none")) == record.msg
                    seen.append(record.msg)
        seen = []
        logging.root.addHandler(Check())
        for _ in range(2):
            scoped.flood(50_000)  # with the GIL, so nothing is handled meanwhile
            hybridlog.flush()
        stats = hybridlog.stats()
        print(stats.dropped > 0, len(seen) > 0, len(seen) + stats.dropped)
    """
    result = program(code, env={"HYBRIDLOG_BUFFER_MB": 1})
    assert (result.stdout, result.stderr) == ("True True 200000\n", "")


@pytest.mark.no_asan
def test_with_no_memory_a_record_lacks_the_fields_and_a_warning_says_so(program):
    assert layers(program("to_stdout(); scoped.without_memory()").stdout) == [
        ("outer", 1),
        (
            "there was no memory for a HYBRIDLOG_SCOPE, so records lack its fields and those of "
            "the scopes around it",
            None,
        ),
        ("inner", None),
        ("later", 3),
    ]
