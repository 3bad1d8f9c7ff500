"""The package as a user gets it: installed into new environments, outside the checkout.

A build of the package takes about a minute, so by default one wheel, built from the sdist, serves
all tests. `./dev installs` adds the other ways to install, each with torch and the demo.
"""

import os
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import extension_guide as guide
import pytest
from harness import ROOT, run

pytestmark = pytest.mark.extended

EVERY_INSTALL = bool(os.environ.get("TEST_EVERY_INSTALL"))
BUILD_SECONDS = 900
CORE = "hybridlog/lib/libhybridlog.so.1"

PRINT_CORES = """
print(*sorted({line.split()[-1] for line in open("/proc/self/maps") if "libhybridlog" in line}))
"""


class Environment:
    """A new virtual environment, with only what it is given."""

    def __init__(self, folder, *requirements):
        self.folder = folder
        self.python = folder / "bin" / "python"
        run([sys.executable, "-m", "venv", "--without-pip", folder])
        self.pip("install", *requirements)

    def pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--python", self.python, *arguments]
        run(command, cwd=self.folder, timeout=BUILD_SECONDS)

    def run(self, *command, **options):
        path = f"PATH={self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        return run(["env", path, *command], **{"cwd": self.folder, "timeout": 400} | options)


def the_file(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """A folder with the sdist, and the wheel built from it."""
    folder = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    run(command, timeout=BUILD_SECONDS)
    return folder


@pytest.fixture(scope="module")
def wheel(dist):
    return the_file(dist, "*.whl")


@pytest.fixture(scope="module")
def authors_environment(tmp_path_factory, wheel):
    return Environment(tmp_path_factory.mktemp("author"), wheel, "scikit-build-core", "pybind11")


@pytest.fixture(scope="module")
def authors_project(tmp_path_factory, authors_environment):
    """The guide's scikit-build-core project, with its wheel in dist/."""
    project = tmp_path_factory.mktemp("myops")
    guide.write_myops(project, "CMakeLists.txt", "pyproject.toml", "repair.sh")
    quickly = "--config-settings=cmake.build-type=Debug"
    options = ("--no-build-isolation", "--no-deps", quickly, "--wheel-dir", project / "dist")
    authors_environment.pip("wheel", *options, project)
    return project


def test_wheel_carries_headers_core_cmake_package_and_types(wheel):
    names = names_in(wheel)
    headers = [path.relative_to(ROOT / "csrc") for path in ROOT.glob("csrc/include/**/*.h")]
    expected = [CORE, "hybridlog/lib/cmake/hybridlog/hybridlogConfig.cmake"]
    expected += ["hybridlog/py.typed", "hybridlog/_native.pyi"]
    assert {*expected, *(f"hybridlog/{header}" for header in headers)} <= set(names)
    assert any(name.endswith("dist-info/licenses/LICENSE") for name in names)
    folders = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert folders == {"hybridlog", "pytest_hybridlog"}


def test_wheel_is_manylinux_and_keeps_its_core_through_repair(wheel, tmp_path):
    shown = " ".join(run(["auditwheel", "show", wheel]).stdout.split())
    assert 'is consistent with the following platform tag: "manylinux_' in shown
    run(["auditwheel", "repair", "--wheel-dir", tmp_path, wheel])
    repaired = names_in(the_file(tmp_path, "*manylinux*.whl"))
    assert [name for name in repaired if "libhybridlog" in name] == [CORE]


def test_installed_wheel_has_its_command_and_needs_no_torch(authors_environment):
    include = authors_environment.run("hybridlog", "--cflags").stdout.strip().removeprefix("-I")
    assert Path(include, "hybridlog", "hybridlog.h").is_relative_to(authors_environment.folder)
    failure = authors_environment.run("python", "-c", "import hybridlog.cpp_extension", status=1)
    assert "hybridlog.cpp_extension needs torch" in failure.stderr


def test_third_party_wheel_finds_the_one_core_in_another_environment(
    wheel, authors_project, tmp_path
):
    run(["sh", "-e", "repair.sh"], cwd=authors_project)
    user = Environment(tmp_path, wheel, the_file(authors_project, "wheelhouse/*.whl"))
    result = user.run("python", "-c", guide.USE_MYOPS + PRINT_CORES)
    assert result.stdout == f"{guide.USED}{the_file(tmp_path, f'lib/*/site-packages/{CORE}')}\n"
    assert not result.stderr


def test_core_copied_into_a_third_party_wheel_reports_itself(
    wheel, authors_environment, authors_project, tmp_path
):
    core = the_file(authors_environment.folder, f"lib/*/site-packages/{CORE}")
    repair = ["auditwheel", "repair", the_file(authors_project, "dist/*.whl")]
    run(repair, cwd=tmp_path, env={"LD_LIBRARY_PATH": core.parent})
    careless = the_file(tmp_path, "wheelhouse/*.whl")
    user = Environment(tmp_path / "user", "--no-deps", wheel, careless)
    stderr = user.run("python", "-c", guide.USE_MYOPS).stderr
    assert "myops.libs" in stderr
    assert "--exclude" in stderr


@pytest.mark.skipif(sysconfig.get_config_var("Py_GIL_DISABLED"), reason="it has no stable ABI")
def test_one_optional_wheel_works_where_hybridlog_is_and_where_it_is_not(
    wheel, authors_environment, tmp_path
):
    names = ("kernels.cpp", "CMakeLists.txt", "pyproject.toml", "copy_headers.sh")
    guide.write(tmp_path, *(f"fastops/{name}" for name in names))
    project = tmp_path / "fastops"
    authors_environment.run("sh", "-e", "copy_headers.sh", cwd=project)
    options = ("--no-build-isolation", "--no-deps", "--wheel-dir", project / "dist")
    authors_environment.pip("wheel", *options, project)
    run(["auditwheel", "repair", the_file(project, "dist/*.whl")], cwd=project)
    user = Environment(tmp_path / "user", the_file(project, "wheelhouse/*-abi3-manylinux*.whl"))

    use = "logging.basicConfig(level='INFO'); print(fastops.half(3))"
    alone = user.run("python", "-c", f"import logging, fastops; {use}")
    assert (alone.stdout, alone.stderr) == ("1\n", guide.text_of("fastops/alone.out"))
    user.pip("install", "--no-deps", wheel)
    for imports in ("fastops, hybridlog", "hybridlog, fastops"):
        joined = user.run("python", "-c", f"import logging, {imports}; {use}")
        assert (joined.stdout, joined.stderr) == ("1\n", guide.text_of("fastops/joined.out"))


if EVERY_INSTALL:

    @pytest.mark.torch
    @pytest.mark.parametrize("way", ["wheel", "sdist", "git", "editable"])
    def test_demo_builds_and_runs_from_each_kind_of_install(request, tmp_path, way):
        if way == "git":
            requirement = [f"hybridlog[torch] @ git+{ROOT.as_uri()}"]
        elif way == "editable":
            run(["git", "clone", ROOT, tmp_path / "clone"])
            requirement = ["--editable", f"{tmp_path / 'clone'}[torch]"]
        else:
            pattern = "*.whl" if way == "wheel" else "*.tar.gz"
            requirement = [f"{the_file(request.getfixturevalue('dist'), pattern)}[torch]"]
        user = Environment(tmp_path / "user", "torch==2.13.0")
        user.pip("install", *requirement)
        shutil.copytree(ROOT / "examples" / "demo", tmp_path / "demo")
        result = user.run("python", tmp_path / "demo" / "run.py", cwd=tmp_path)
        assert result.stderr.count("swish of Tensor(float32, [128, 512], cpu)") == 10
