"""Runs the linters side by side, and prints what each finds. Start it with ./dev lint."""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CXX_SUFFIXES = (".c", ".cpp", ".cu", ".h")
# Libraries that ./dev cannot install for every user.
MISSING_LIBRARY = re.compile(r"'(absl|fuzzer|glog|gmock|gtest|quill|spdlog)/\S+' file not found")
# These stay as they were released, whatever the style becomes.
RELEASED_HEADER = re.compile(r"tests/released_headers/[\d.]+/")


def project_files(*suffixes: str) -> list[str]:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, text=True).splitlines()
    names = [name for name in names if not RELEASED_HEADER.match(name)]
    return [name for name in names if name.endswith(suffixes) and os.path.exists(name)]


def package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        sys.exit(f"lint: {name} is not installed. Run ./dev lint, which installs it.")
    return Path(spec.origin).parent


def standard_of(source: str) -> str:
    if source.endswith(".c"):
        return "c99"
    includes_torch = re.search(r"#include <(ATen|c10|torch)/", Path(source).read_text())
    return "c++20" if includes_torch else "c++17"


def tidy_command(source: str) -> list[str]:
    torch = package_folder("torch") / "include"
    third_party = [
        package_folder("pybind11") / "include",
        sysconfig.get_path("include"),
        "build/abseil/include",
        "build/peers/include",
        "build/googletest/include",
        torch,
        torch / "torch/csrc/api/include",
    ]
    flags = [
        f"-std={standard_of(source)}",
        *("-Icsrc/include", "-Icsrc", '-DHYBRIDLOG_RELEASE="0"', "-DSPDLOG_FMT_EXTERNAL"),
        "-Itests/simulated_gpu",
        *(f"-isystem{folder}" for folder in third_party),
    ]
    if source.startswith("tests/fuzz/") and shutil.which("clang++"):
        # libFuzzer's header comes with Clang, and not with clang-tidy's wheel.
        resources = subprocess.check_output(["clang++", "-print-resource-dir"], text=True)
        flags.append(f"-idirafter{resources.strip()}/include")
    return ["clang-tidy", "--quiet", source, "--", *flags]


def run(command: list[str]) -> bool:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    title = " ".join(command[:3])
    if (missing := MISSING_LIBRARY.search(result.stdout)) and not os.environ.get("CI"):
        print(f"lint: skipped {title}: {missing[1]} is missing", flush=True)
        return True
    if result.returncode != 0:
        print(f"== {title}\n{result.stdout}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="only apply what can be mended unasked")
    native = project_files(*CXX_SUFFIXES)
    if parser.parse_args().fix:
        fixers = (["ruff", "check", "--fix"], ["ruff", "format"], ["clang-format", "-i", *native])
        return [run(command) for command in fixers].count(False)

    commands = [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["clang-format", "--dry-run", "--Werror", *native],
        ["mypy"],
        ["python", "scripts/layers.py", "includes"],
        ["python", "scripts/layers.py", "imports"],
        *map(tidy_command, project_files(".c", ".cpp")),
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(run, commands)).count(False)
    print(f"lint: {failures} of {len(commands)} checks failed" if failures else "lint: clean")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
