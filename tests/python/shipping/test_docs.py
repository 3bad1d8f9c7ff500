"""The manual's examples run, and its links lead somewhere."""

import re

import hybridlog
import pytest
from harness import ROOT, build_flags, run, run_script

PAGES = {path: path.read_text() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}

# Blocks with a title are parts of a larger example, which a test of its own builds.
PYTHON = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
CPP = re.compile(r"^```cpp\n(#include.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(pattern):
    return [
        pytest.param(
            match,
            id=f"{path.name}-{number}",
            marks=[pytest.mark.torch] if "import torch" in match[1] else [],
        )
        for path, text in PAGES.items()
        for number, match in enumerate(pattern.finditer(text), 1)
    ]


@pytest.mark.parametrize("block", blocks(PYTHON))
def test_a_python_example_runs_and_prints_what_the_page_shows(tmp_path, block):
    code, shown = block.groups()
    result = run_script(tmp_path, code)
    assert "Logging error" not in result.stderr
    assert shown is None or result.stdout == shown


@pytest.mark.parametrize("block", blocks(CPP))
def test_a_cpp_example_compiles(tmp_path, block):
    (tmp_path / "example.cpp").write_text(block[1])
    flags = ("-fsyntax-only", "-Wall", "-Werror", *build_flags("--cflags"))
    run(["c++", *flags, tmp_path / "example.cpp"])


def test_the_readmes_example_gives_the_output_that_it_shows(tmp_path):
    readme = PAGES[ROOT / "README.md"]
    for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', readme, re.DOTALL):
        (tmp_path / name).write_text(text)
    lines = re.search(r"```console\n(.*?)```", readme, re.DOTALL)[1].splitlines()
    commands = [line[2:] for line in lines if line.startswith("$ ")]
    output = run(["bash", "-ec", "exec 2>&1\n" + "\n".join(commands)], cwd=tmp_path).stdout
    assert output.splitlines() == lines[len(commands) :]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / name).resolve() if name else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page_and_the_reference_every_name():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    reference = PAGES[ROOT / "docs/python-reference.md"]
    assert [name for name in hybridlog.__all__ if f"`{name}" not in reference] == []
