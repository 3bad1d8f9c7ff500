"""`hybridlog run PROGRAM` does what `python PROGRAM` does, and records how it ended."""

import json
import py_compile
import signal
import subprocess
import sys
import zipapp

import pytest
from harness import environment, extended, run
from recorded import events

RUN = [sys.executable, "-m", "hybridlog", "run"]

LOOK_AROUND = """
import __main__, atexit, pickle, sys

class Model: pass

plain = {key: value for key, value in globals().items() if key.startswith("__")}
for key in ("__loader__", "__spec__"):
    plain[key] = type(plain[key]).__name__, getattr(plain[key], "name", None)
print(sys.argv, sys.path, sorted(plain.items()), vars(__main__) is globals(), sep="\\n")
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Model()))) is Model))
"""


def outcome(command, folder, **options):
    result = subprocess.run(
        command, cwd=folder, env=environment(), capture_output=True, timeout=120, **options
    )
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def both(folder, *program, flags=(), **options):
    """The status, stdout and stderr, which must be the same both ways."""
    plain = outcome([sys.executable, *flags, *program], folder, **options)
    assert outcome([RUN[0], *flags, *RUN[1:], *program], folder, **options) == plain
    return plain


@pytest.mark.parametrize(
    "program",
    [
        "tools/train.py",
        "./tools/../link.py",
        "train.pyc",
        "tools",
        "tools.zip",
        "-m tools",
        "-m tools.train",
        "-mtools.train",
        "-",
    ],
)
def test_the_program_sees_what_it_would(tmp_path, program):
    (tmp_path / "tools").mkdir()
    for name in ("train.py", "__main__.py"):
        (tmp_path / "tools" / name).write_text(LOOK_AROUND)
    (tmp_path / "link.py").symlink_to("tools/train.py")
    py_compile.compile(tmp_path / "tools/train.py", tmp_path / "train.pyc")
    zipapp.create_archive(tmp_path / "tools", tmp_path / "tools.zip")
    arguments = ["--log-dir", "theirs", "--l", "-m", "-h", "--", "", "--version"]
    status, out, _ = both(tmp_path, *program.split(), *arguments, input=LOOK_AROUND.encode())
    assert (status, out.splitlines()[-2:]) == (0, ["True", "True"])
    assert [event["event"] for event in events(tmp_path / "logs")] == ["start", "end"]


def test_the_installed_command_and_an_isolated_python_give_the_same_path(tmp_path):
    (tmp_path / "train.py").write_text(LOOK_AROUND)
    assert outcome(["hybridlog", "run", "train.py"], tmp_path) == both(tmp_path, "train.py")
    both(tmp_path, "train.py", flags=["-I"])


def test_stdin_and_the_scripts_encoding_are_its_own(tmp_path):
    (tmp_path / "train.py").write_bytes(b"# coding: latin-1\r\nprint(input(), ascii('\xe9'))\r\n")
    assert both(tmp_path, "train.py", input=b"typed\n") == (0, "typed '\\xe9'\n", "")


FAIL = "def load():\n    raise KeyError('shard')\n"


@pytest.mark.parametrize("way", [["train.py"], extended(["-m", "train"])])
@pytest.mark.parametrize(
    ("code", "status", "error", "line"),
    [
        ("import sys; sys.exit(3)", 3, None, None),
        ("raise SystemExit('no data')", 1, None, None),
        (FAIL + "load()", 1, "KeyError", 2),
        (
            FAIL + "import sys; sys.excepthook = lambda *a: print(a[2].tb_lineno)\nload()",
            1,
            "KeyError",
            2,
        ),
        (FAIL + "try:\n    load()\nexcept KeyError:\n    raise SystemExit(4)", 4, "KeyError", 2),
        (FAIL + "from sys import exit\ntry:\n    load()\nfinally:\n    exit(5)", 5, "KeyError", 2),
        ("x = 1\nimport no_such_module", 1, "ModuleNotFoundError", 2),
        ("x = 1\n\ndef broken(:", 1, "SyntaxError", 3),
        ("import signal; signal.raise_signal(2)", -signal.SIGINT, "KeyboardInterrupt", 1),
    ],
)
def test_it_ends_as_it_would_and_the_error_is_the_ranks(tmp_path, way, code, status, error, line):
    (tmp_path / "train.py").write_text(code + "\n")
    assert both(tmp_path, *way)[0] == status
    recorded = [event for event in events(tmp_path / "logs") if "type" in event]
    assert [event["type"] for event in recorded] == ([error] if error else [])
    if error:
        assert "hybridlog" not in recorded[0]["exception"].replace(str(tmp_path), "")
        report = run([*RUN[:3], "report", tmp_path / "logs", "--json"], status=1)
        failure = json.loads(report.stdout)["first_failure"]
        assert status < 0 or (failure["rank"], failure["where"]["line"]) == (0, line)


@pytest.mark.parametrize(("program", "status"), [(["gone.py"], 2), (["-m", "gone"], 1)])
def test_a_program_that_is_not_there_is_the_ranks_failure(tmp_path, program, status):
    assert both(tmp_path, *program)[0] == status
    assert "gone" in run([*RUN[:3], "report", tmp_path / "logs"], status=1).stdout


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_workers_import_main_and_log_to_the_files(tmp_path, method):
    (tmp_path / "train.py").write_text(
        """
import logging, multiprocessing, sys, warnings

def work(number):
    logging.info("working on %d", number)
    warnings.warn("careful")
    return number * 2

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.map(work, [21]))
"""
    )
    result = run([*RUN, "--level", "INFO", "train.py", method], cwd=tmp_path)
    assert result.stdout == "[42]\n"
    for text in (result.stderr, (tmp_path / "logs/rank0.log").read_text()):
        assert (text.count("] working on 21\n"), text.count("UserWarning: careful")) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a script"),
        (["-m"], "name a script"),
        (["--level", "LOUD", "train.py"], "'LOUD' is no level"),
        (
            ["--console-ranks", "first", "train.py"],
            "--console-ranks must be 'all', or ranks",
        ),
        (["--history", "ops=SOME", "train.py"], "'ops=SOME'"),
        (["--log-dir", "train.py", "train.py"], "Not a directory. Pass a --log-dir"),
        (["--lvl", "INFO", "train.py"], "--lvl"),
        (["-u", "train.py"], "usage: hybridlog run"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_runs(tmp_path, arguments, words):
    (tmp_path / "train.py").write_text("print('ran')")
    result = run([*RUN, *arguments], cwd=tmp_path, status=2)
    assert (result.stdout, words in result.stderr) == ("", True), result.stderr
    assert not (tmp_path / "logs").exists()
