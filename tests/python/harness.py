"""Runs programs and builds extensions for the tests."""

import functools
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = Path(__file__).parent / "sources"

_FOREIGN_PREFIXES = (
    *("HYBRIDLOG_", "SLURM_", "OMPI_", "PMI_", "PMIX_", "TORCHELASTIC_"),
    *("HOROVOD_", "JAX_", "JSM_", "MV2_", "PALS_"),
)
_FOREIGN_NAMES = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "NODE_RANK", "NO_COLOR", "PYTHONUNBUFFERED"}

# For scripts that check a time. A busy machine keeps threads waiting, which is no fault of theirs.
SECONDS_WITHHELD = """
def seconds_withheld(pid, threads):
    '''How long those threads have been ready to run without a processor, in all.

    The kernel adds a wait when it is over. What the host of a virtual machine took counts too.
    '''
    waits = (open(f"/proc/{pid}/task/{thread}/schedstat").read().split()[1] for thread in threads)
    stolen = open("/proc/stat").readline().split()[8]
    return sum(map(int, waits)) / 1e9 + int(stolen) / os.sysconf("SC_CLK_TCK")

def state_of(pid, thread):
    return open(f"/proc/{pid}/task/{thread}/stat").read().rpartition(")")[2].split()[0]
"""


def _restore_inherited_signals():
    """Gives every process that a test starts the signals that it would have at a terminal.

    A shell ignores SIGINT and SIGQUIT for a background job, nohup ignores SIGHUP, and a signal that
    is ignored or blocked stays so in all descendants. One that is caught gets its default at exec.
    """
    numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    for number in numbers:
        if signal.getsignal(number) == signal.SIG_IGN:
            is_ctrl_c = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if is_ctrl_c else lambda *_: None)


_restore_inherited_signals()


def environment(**extra):
    """This process's environment, less whatever would change a rank or a level."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in _FOREIGN_NAMES and not name.startswith(_FOREIGN_PREFIXES)
    }
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    env["GLOO_SOCKET_IFNAME"] = "lo"
    return env | {name: str(value) for name, value in extra.items()}


def run(command, *, cwd=None, env=None, timeout=120, status=0):
    """Runs a command in a process group of its own. `status=None` accepts any exit status."""
    command = [str(word) for word in command]
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=environment(**(env or {})),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="surrogateescape",
        start_new_session=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            out, err = process.communicate(timeout=30)
            pytest.fail(f"no end after {timeout} s: {command}\n{out[-3000:]}\n{err[-3000:]}")
        except KeyboardInterrupt:  # which does not reach another session
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if status is not None:
        assert process.returncode == status, f"{command}\n{out[-3000:]}\n{err[-6000:]}"
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def run_script(folder, code, *args, launcher=(), **options):
    """Saves `code` as main.py in `folder` and runs it there."""
    script = Path(folder) / "main.py"
    script.write_text(textwrap.dedent(code))
    return run([sys.executable, *launcher, script, *args], cwd=folder, **options)


def torchrun(ranks, *flags):
    """A `launcher` for run_script() that starts a job on loopback."""
    return (
        *("-m", "torch.distributed.run", "--nnodes=1", f"--nproc-per-node={ranks}"),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", *flags),
    )


@functools.cache
def build_flags(option):
    """What `python -m hybridlog --cflags` or `--libs` prints."""
    return run([sys.executable, "-m", "hybridlog", option]).stdout.split()


def build_library(source, output, *flags, compiler=None):
    """Compiles one source file to a shared library, for ctypes to load."""
    compiler = compiler or os.environ.get("CXX", "c++")
    command = [compiler, "-shared", "-fPIC", "-pthread", *build_flags("--cflags"), source, *flags]
    # Under ./dev asan the sanitizer is preloaded, and it would only slow the compiler down.
    run([*command, *build_flags("--libs"), "-o", output], env={"LD_PRELOAD": ""}, timeout=300)
    return Path(output)


def extended(*values, **options):
    """A case of a parametrised test that only ./dev test-all runs."""
    return pytest.param(*values, marks=pytest.mark.extended, **options)


def extended_except(cases, *quick):
    """The cases of a parametrised test, of which ./dev test runs only those in `quick`."""
    cases = list(cases)
    assert all(case in cases for case in quick), quick
    return [case if case in quick else extended(case) for case in cases]


def missing(name):
    """Skips the test for want of an optional tool; in CI, where none may be missing, fails it."""
    if os.environ.get("CI"):
        pytest.fail(f"{name} is missing")
    pytest.skip(f"{name} is missing")


def require_program(name):
    return shutil.which(name) or missing(name)
