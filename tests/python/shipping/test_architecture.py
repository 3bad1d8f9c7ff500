"""The architecture page names real files, and all that hybridlog changes in other modules."""

import re

from harness import ROOT, run_script

PAGE = (ROOT / "docs/architecture.md").read_text()

# Prints the functions, methods and properties of other modules that hybridlog has replaced.
CHANGES = """
import logging.config, logging.handlers, multiprocessing.spawn, multiprocessing.util
import signal, sys, traceback, tqdm.contrib.logging

def attributes():
    modules = [one for name, one in list(sys.modules.items()) if name in before_hybridlog]
    owners = modules + [v for one in modules for v in vars(one).values() if isinstance(v, type)]
    return {(one, name): value for one in owners for name, value in vars(one).items()}

before_hybridlog = set(sys.modules) - {"__main__", "__mp_main__"}
before = attributes()
import hybridlog
from hybridlog.__main__ import main
open("program.py", "w").write('''
import hybridlog
hybridlog.setup(log_dir="logs")
hybridlog.get_logger()
hybridlog.capture_output().close()
with hybridlog.TaskLoggers("job", ".", ["task"]):
    pass
''')
sys.argv = ["hybridlog", "run", "program.py"]
main()
for (owner, name), value in attributes().items():
    if (callable(value) or type(value) is property) and value is not before.get((owner, name)):
        print(name)
"""


def test_every_patch_is_listed(tmp_path):
    section = PAGE.split("## What hybridlog changes in other modules")[1].split("\n## ")[0]
    listed = {name.split(".")[-1] for name in re.findall(r"`([\w.]+)`", section)}
    changed = set(run_script(tmp_path, CHANGES).stdout.split())
    assert {"makeRecord", "callHandlers", "forkpty", "display"} <= changed
    assert changed - listed == set()


def test_every_path_exists():
    homes = ("", "csrc", "csrc/include/hybridlog", "python/hybridlog", "python/hybridlog/_runs")
    paths = re.findall(r"`([\w./]+(?:/|\.(?:py|h|cpp)))`", PAGE)
    paths = [path for path in paths if path != "Python.h"]
    assert len(paths) > 50
    assert [one for one in paths if not any((ROOT / home / one).exists() for home in homes)] == []
