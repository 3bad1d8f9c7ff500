"""Fails on an include or an import that points upward. ./dev lint runs it in the repository's root.

The layers of the C++ code are listed here. Those of the Python package are in pyproject.toml, under
[tool.importlinter].
"""

import argparse
import importlib.util
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from importlinter.cli import lint_imports

# Folders of csrc/, from the top. Those in one row do not include each other.
LAYERS = (
    ("bindings",),
    ("core/api",),
    ("core/capture",),
    ("core/log_call",),
    ("core/signals",),
    ("core/process",),
    ("core/evidence",),
    ("core/environment", "core/pipeline", "core/sampling"),
    ("core/device", "core/sink", "core/stacks"),
    ("core/history",),
    ("core/layout",),
    ("core/registry",),
    ("core/format", "core/ring"),
    ("core/base",),
    ("include",),
)
DEPTHS = {folder: depth for depth, row in enumerate(LAYERS) for folder in row}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path, csrc: Path) -> str | None:
    return next((folder for folder in DEPTHS if path.is_relative_to(csrc / folder)), None)


def included_files(source: Path, csrc: Path) -> Iterator[tuple[int, Path]]:
    """The line number and the file of each include that the project itself satisfies."""
    for number, line in enumerate(source.read_text(errors="replace").splitlines(), 1):
        if include := INCLUDE.match(line):
            places = (folder / include[1] for folder in (source.parent, csrc, csrc / "include"))
            if found := next(filter(Path.is_file, places), None):
                yield number, found.resolve()


def include_errors(root: Path) -> Iterator[str]:
    csrc = root / "csrc"
    for source in sorted(filter(Path.is_file, csrc.rglob("*"))):
        name, own = source.relative_to(root), layer_of(source, csrc)
        if own is None:
            yield f"{name}: is in no layer. Move it, or add its folder to scripts/layers.py."
            continue
        for number, header in included_files(source, csrc):
            other = layer_of(header, csrc)
            if other is not None and other != own and DEPTHS[other] <= DEPTHS[own]:
                yield (
                    f"{name}:{number}: includes {header.relative_to(csrc)}, "
                    f"but {other} is not below {own}."
                )


def check_includes(root: Path) -> bool:
    errors = list(include_errors(root))
    for error in errors:
        print(error)
    return not errors


def check_imports(root: Path) -> bool:
    """Runs import-linter on a copy of the package, in which it can see every module.

    It reads only .py files, and only in folders with an __init__.py. In the package itself it would
    take `from hybridlog import _native` for an import of the public surface.
    """
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, "hybridlog")
        shutil.copytree(root / "python/hybridlog", package)
        for stub in list(package.rglob("*.pyi")):
            if not stub.with_suffix(".py").exists():
                stub.rename(stub.with_suffix(".py"))
        for module in list(package.rglob("*.py")):
            module.with_name("__init__.py").touch()
        # An editable install's import hook comes before sys.path, but after sys.modules.
        spec = importlib.util.spec_from_file_location("hybridlog", package / "__init__.py")
        assert spec is not None
        sys.modules["hybridlog"] = importlib.util.module_from_spec(spec)
        return lint_imports(str(root / "pyproject.toml"), no_cache=True, no_logo=True) == 0


def main() -> int:
    checks = {"includes": check_includes, "imports": check_imports}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    return 0 if checks[parser.parse_args().check](Path.cwd()) else 1


if __name__ == "__main__":
    sys.exit(main())
