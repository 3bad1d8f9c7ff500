#!/usr/bin/env bash
# ./dev gpu. A GPU machine often has no network, and a torch that matches its driver. So this uses
# the packages of python3, or of $PYTHON, and downloads nothing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh

# Seconds from the start at which a step is stopped, so that all is over within nine minutes.
TESTS_END=420
BENCHMARK_END=520

fail() {
  echo "dev: ./dev gpu needs $1" >&2
  exit 1
}

# until_second SECOND COMMAND...
until_second() {
  local status=0
  timeout --foreground --signal=INT --kill-after=10 $(($1 > SECONDS ? $1 - SECONDS : 1)) "${@:2}" ||
    status=$?
  ((SECONDS < $1)) || echo "dev: stopped at the time limit, $1 s from the start: ${*:2}" >&2
  return "$status"
}

[[ $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]] ||
  fail "an NVIDIA GPU, and nvidia-smi lists none or is missing"
command -v nvcc >/dev/null || fail "the CUDA toolkit's nvcc on PATH"
# torch looks for the toolkit beside nvcc, which may be only a script that starts it.
export CUDA_HOME=${CUDA_HOME:-$(nvcc --dryrun -c any.cu 2>&1 | sed -n 's/^#\$ TOP=//p')}

interpreter=${PYTHON:-python3}
PATH=$PATH:$("$interpreter" -c 'import sysconfig; print(sysconfig.get_path("scripts"))')
missing=$("$interpreter" -c 'import importlib.util, shutil
packages = "msgspec pip pybind11 pyelftools pytest scikit-build-core setuptools torch".split()
modules = {"pyelftools": "elftools", "scikit-build-core": "scikit_build_core"}
print(
    *(name for name in packages if not importlib.util.find_spec(modules.get(name, name))),
    *(name for name in ["cmake", "ninja"] if not shutil.which(name)),
)')
[[ -z $missing ]] ||
  fail "packages that $interpreter lacks: $missing. Install them, or name another Python in PYTHON."
"$interpreter" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
  fail "a torch that can use the GPU, and that of $interpreter cannot. Install one for its driver."

use_venv_over "$PWD/build/gpu/venv" "$interpreter"
# Of the package's dependencies, `report --json` needs only the two above.
install_editable build/gpu/editable --no-index --no-deps --check-build-dependencies

status=0
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 until_second $TESTS_END python -m pytest -v tests/gpu "$@" ||
  status=$?
(($#)) || until_second $BENCHMARK_END python benchmarks/gpu_against_printf.py
exit "$status"
