"""The files of docs/extensions.md and migrating.md, so that the tests build what a reader would."""

import re

from harness import ROOT

# Calls the guide's package, and prints USED.
USE_MYOPS = """
import logging, sys
import myops
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
print(myops.twice(21))
"""
USED = "INFO:myops._C:doubling 21\n42\n"


def text_of(title):
    guide = "".join(
        (ROOT / "docs" / page).read_text() for page in ("extensions.md", "migrating.md")
    )
    return re.search(rf'```\w+ title="{re.escape(title)}"\n(.*?)```', guide, re.DOTALL)[1]


def write(folder, *titles):
    for title in titles:
        (folder / title).parent.mkdir(parents=True, exist_ok=True)
        (folder / title).write_text(text_of(title))


def write_myops(folder, *build_files):
    write(folder, "kernels.cpp", "myops/__init__.py", *build_files)
