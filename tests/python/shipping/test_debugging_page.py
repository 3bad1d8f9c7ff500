"""docs/debugging.md: its files are saved, and its commands print what it shows."""

import json
import re

import pytest
from harness import ROOT, require_program, run

pytestmark = pytest.mark.extended

PAGE = (ROOT / "docs/debugging.md").read_text().partition("\n## Troubleshooting")[0]
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def follow(folder, heading):
    for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', SECTIONS[heading], re.DOTALL):
        (folder / name).write_text(text)
    (session,) = re.findall(r"```console\n(.*?)```", SECTIONS[heading], re.DOTALL)
    lines = session.splitlines()
    commands = [line[2:] for line in lines if line.startswith("$ ")]
    shown = "\n".join(line for line in lines if not line.startswith("$ "))
    env = {"TORCH_EXTENSIONS_DIR": folder / "jit", "DEBUGINFOD_URLS": ""}
    script = "\n".join(["exec 2>&1", "ulimit -c 0", *commands, "true"])
    output = run(["bash", "-c", script], cwd=folder, env=env, timeout=300).stdout
    pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.\n?", shown)))
    assert re.fullmatch(pattern, output.rstrip("\n"), re.DOTALL), f"{heading}:\n{output}"


@pytest.mark.torch
def test_a_summary_finds_the_nan(tmp_path):
    follow(tmp_path, "A NaN")


@pytest.mark.no_asan
def test_every_other_section_in_the_order_of_the_page(tmp_path):
    require_program("gdb")
    for heading in SECTIONS:
        if heading != "A NaN":
            follow(tmp_path, heading)
    records = map(json.loads, (tmp_path / "logs/rank0.jsonl").read_text().splitlines())
    (slow,) = (record for record in records if record["message"].startswith("attention 1"))
    assert slow["seconds"] >= 0.2
