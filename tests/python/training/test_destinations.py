import io
import logging
import re
import sys
import zipfile

import hybridlog
import pytest
from harness import run, run_script

PROCESS_LINE = r"\S+ \S+ library\.py:\d+ DEBUG p:MainProcess t:MainThread: "

LIBRARY = """
import hybridlog

usage = hybridlog.get_destination_logger("library")

def work(what):
    usage.debug("used %s", what)
"""

SITE_MODULE = """
import logging
import hybridlog

ready_made = logging.StreamHandler()

def usage_file():
    return hybridlog.FileHandler("usage.log")

def unwritable():
    return hybridlog.FileHandler("no/such/folder.log")
"""

SITE_ENTRY_POINTS = """
[hybridlog.destinations]
default = site_logs:usage_file
console = site_logs:ready_made
broken = site_logs:unwritable
wrong = site_logs:__name__
disputed = site_logs:usage_file
"""


def write_wheel(folder, name, module, entry_points):
    info = f"{name}-1.dist-info"
    files = {
        f"{name}.py": module,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": entry_points,
        f"{info}/RECORD": "",
    }
    path = folder / f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The environment of a machine on which pip has installed two packages with destinations."""
    folder = tmp_path_factory.mktemp("site")
    rival = "[hybridlog.destinations]\ndisputed = rival:handler\n"
    wheels = [
        write_wheel(folder, "site_logs", SITE_MODULE, SITE_ENTRY_POINTS),
        write_wheel(folder, "rival", "raise AssertionError('nobody asked for this')", rival),
    ]
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check"]
    run([*pip, "install", "--no-index", "--target", folder / "packages", *wheels])
    return {"PYTHONPATH": folder / "packages"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    return tmp_path


def test_the_default_is_silent_whatever_the_root_logger_does(folder):
    code = """
        import logging, library
        logging.basicConfig(level="DEBUG")
        library.usage.error("unheard")
        print(library.usage.name, library.usage.level, library.usage.propagate)
    """
    result = run_script(folder, code)
    assert (result.stdout, result.stderr) == ("library-NullHandler 10 False\n", "")


@pytest.mark.parametrize("imported_first", [False, True])
def test_a_site_redirects_a_library_before_or_after_its_import(folder, imported_first):
    code = f"""
        import hybridlog
        if {imported_first}:
            import library
        hybridlog.register_destination("default", hybridlog.FileHandler("first.log"))
        import library
        library.work("one")
        hybridlog.register_destination("default", hybridlog.FileHandler("second.log"))
        library.work("two")
    """
    run_script(folder, code)
    assert re.fullmatch(PROCESS_LINE + "used one\n", (folder / "first.log").read_text())
    assert re.fullmatch(PROCESS_LINE + "used two\n", (folder / "second.log").read_text())


def test_asking_again_leaves_exactly_the_one_handler():
    handler = logging.StreamHandler()
    hybridlog.register_destination("asked twice", handler)
    logger = hybridlog.get_destination_logger("twice", "asked twice")
    logger.addHandler(logging.NullHandler())
    assert hybridlog.get_destination_logger("twice", "asked twice") is logger
    assert (logger.name, logger.handlers) == ("twice-StreamHandler", [handler])


def test_two_destinations_never_share_a_logger():
    streams = {"left": io.StringIO(), "right": io.StringIO()}
    for destination, stream in streams.items():
        hybridlog.register_destination(destination, logging.StreamHandler(stream))
    loggers = [hybridlog.get_destination_logger("shared", name) for name in [*streams] * 2]
    assert [one.name for one in loggers] == [
        "shared-StreamHandler",
        "shared-StreamHandler-right",
    ] * 2
    loggers[0].info("first")
    loggers[1].info("second")
    assert [one.getvalue().partition(": ")[2] for one in streams.values()] == [
        "first\n",
        "second\n",
    ]


def test_a_handler_keeps_the_formatter_that_it_has():
    class Masking(logging.Formatter):
        def format(self, record):
            return super().format(record).replace("hunter2", "***")

    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(Masking())
    hybridlog.register_destination("masked", handler)
    hybridlog.get_destination_logger("masked", "masked").info("token %s", "hunter2")
    assert handler.stream.getvalue() == "token ***\n"


@pytest.mark.parametrize(
    ("function", "arguments", "error", "cause"),
    [
        ("register_destination", ("x", logging.NullHandler), TypeError, "instance of logging"),
        ("register_destination", ("", logging.NullHandler()), ValueError, "destination must not"),
        ("get_destination_logger", (None,), TypeError, "prefix must be a string"),
    ],
)
def test_bad_arguments_are_named(function, arguments, error, cause):
    with pytest.raises(error, match=cause):
        getattr(hybridlog, function)(*arguments)


def test_an_installed_package_redirects_a_library(folder, site):
    run_script(folder, "import library; library.work('it')", env=site)
    assert re.fullmatch(PROCESS_LINE + "used it\n", (folder / "usage.log").read_text())


def test_a_call_wins_over_an_entry_point(folder, site):
    code = """
        import logging, sys, hybridlog
        hybridlog.register_destination("default", logging.StreamHandler(sys.stdout))
        import library
        library.work("it")
    """
    assert re.fullmatch(PROCESS_LINE + "used it\n", run_script(folder, code, env=site).stdout)
    assert not (folder / "usage.log").exists()


def test_each_faulty_or_unknown_destination_is_explained_and_harms_no_other(folder, site):
    code = """
        import logging, hybridlog
        hybridlog.register_destination("called", logging.NullHandler())
        for destination in ("missing", "broken", "wrong", "disputed", "console"):
            try:
                print(hybridlog.get_destination_logger("library", destination).name)
            except Exception as error:
                print(type(error).__name__, error)
    """
    lines = run_script(folder, code, env=site).stdout.splitlines()
    missing, broken, wrong, disputed, console = lines
    assert missing.startswith("ValueError unknown destination 'missing'")
    assert "broken, called, console, default, disputed, wrong" in missing
    assert re.search("site_logs:unwritable of destination 'broken' failed: FileNotFound", broken)
    assert "must give a logging.Handler, but gave 'site_logs'" in wrong
    assert "rival:handler, site_logs:usage_file" in disputed
    assert console == "library-StreamHandler"
