"""./dev lint fails on an include or an import that points upward."""

import shutil
import sys

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.layers


@pytest.fixture
def check(tmp_path):
    """Checks a copy of the project in which every file is empty, but for those that are given."""
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for folder in ("csrc", "python"):
        shutil.copytree(
            ROOT / folder,
            tmp_path / folder,
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=lambda _, copy: open(copy, "w").close(),
        )

    def check(kind, files, status):
        for name, text in files.items():
            path = tmp_path / {"includes": "csrc", "imports": "python/hybridlog"}[kind] / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        command = [sys.executable, ROOT / "scripts/layers.py", kind]
        return run(command, cwd=tmp_path, env={"COLUMNS": 200}, status=status).stdout

    return check


ALLOWED_INCLUDES = {
    "bindings/top.h": '#include "core/sink/high.h"\n#include <vector>',
    "core/sink/high.h": '#include "core/ring/low.h"\n#include "core/sink/beside.h"',
    "core/sink/beside.h": '// #include "bindings/top.h"',
    "core/ring/low.h": "#include <hybridlog/hybridlog.h>",
}


def test_includes_of_the_same_folder_and_of_lower_ones_pass(check):
    assert check("includes", ALLOWED_INCLUDES, status=0) == ""


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("core/ring/bad.cpp", '#include "core/sink/high.h"', "core/sink is not below core/ring"),
        ("core/ring/bad.cpp", '#include "../sink/high.h"', "core/sink is not below core/ring"),
        ("core/api/bad.h", "#  include <bindings/top.h>", "bindings is not below core/api"),
        ("core/format/bad.h", '#include "core/ring/low.h"', "core/ring is not below core/format"),
        ("include/hybridlog/bad.h", '#include "core/ring/low.h"', "core/ring is not below include"),
        ("core/unlisted/bad.h", "", "is in no layer"),
        ("core/bad.h", "", "is in no layer"),
    ],
)
def test_include_against_the_layers_is_named(check, name, text, cause):
    (error,) = check("includes", ALLOWED_INCLUDES | {name: text}, status=1).splitlines()
    assert error.startswith(f"csrc/{name}:")
    assert cause in error


ALLOWED_IMPORTS = {
    "__init__.py": "from hybridlog import _life, _native, mllog",
    "__main__.py": "from hybridlog import _paths, _runs",
    "mllog/fine.py": "from hybridlog import flush",
    "_handlers/fine.py": "from hybridlog import _bridge, _native, formats",
}


def test_imports_of_lower_layers_pass(check):
    check("imports", ALLOWED_IMPORTS, status=0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("_bridge/bad.py", "from hybridlog import _handlers"),
        ("_bridge/bad.py", "def later():\n    from .. import _job"),
        ("_bridge/bad.py", "if TYPE_CHECKING:\n    import hybridlog._job"),
        ("_handlers/bad.py", "from hybridlog import _neighbours"),
        ("_handlers/bad.py", "from hybridlog import flush"),
        ("_runs/bad.py", "from hybridlog import _bridge"),
        ("_runs/model/bad.py", "from hybridlog._runs import report"),
        ("_job/bad.py", "from hybridlog import _runs"),
        ("_unlisted.py", ""),
    ],
)
def test_import_against_the_layers_is_named(check, name, text):
    module = "hybridlog." + name.removesuffix(".py").replace("/", ".")
    assert module in check("imports", ALLOWED_IMPORTS | {name: text}, status=1)
