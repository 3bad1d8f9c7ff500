# Installs what the commands of ./dev need. Each step costs next to nothing once it is done.
# Sourced by ./dev and gpu.sh, in the repository's root.

VENV=$PWD/.venv

# Reports a step that cannot run for want of a tool. In CI nothing may be skipped.
skip() {
  if [[ -n ${CI:-} ]]; then
    echo "dev: $1 is missing" >&2
    exit 1
  fi
  echo "dev: skipped: $1 is missing" >&2
}

# use_venv [FOLDER [PYTHON]]: creates the environment if need be, and puts it first on PATH.
use_venv() {
  VENV=${1:-$VENV}
  if [[ ! -x $VENV/bin/pip ]]; then
    "${2:-${PYTHON:-python3}}" -m venv "$VENV"
  fi
  PATH=$VENV/bin:$PATH
}

# pip_groups NAME...: installs those dependency groups of pyproject.toml.
pip_groups() {
  local group wanted=() options=()
  for group; do
    if [[ ! $VENV/.group-$group -nt pyproject.toml ]]; then
      wanted+=("$VENV/.group-$group")
      options+=(--group "$group")
    fi
  done
  ((${#wanted[@]})) || return 0
  echo "dev: installing Python packages for: $*" >&2
  python -m pip install -qq --no-compile "pip>=25.1" # the first to read dependency groups
  python -m pip install -qq --no-compile --prefer-binary "${options[@]}"
  touch "${wanted[@]}"
}

pip_torch() {
  if ! compgen -G "$VENV/lib/python*/site-packages/torch-2.13.0*.dist-info" >/dev/null; then
    echo "dev: installing PyTorch" >&2
    python -m pip install -qq --no-compile torch==2.13.0
  fi
}

# apt_packages NAME...: installs Debian packages where this user may; callers check for the result.
apt_packages() {
  [[ $EUID == 0 ]] && command -v apt-get >/dev/null || return 0
  local package wanted=()
  for package; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      wanted+=("$package")
    fi
  done
  ((${#wanted[@]})) || return 0
  echo "dev: installing ${wanted[*]}" >&2
  apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
      "${wanted[@]}" >/dev/null ||
    echo "dev: apt-get could not install ${wanted[*]}" >&2
}

# conda_packages PREFIX SPEC...: fills a prefix from conda-forge. Fails if there is no client.
conda_packages() {
  local prefix=$PWD/$1 client
  shift
  [[ $(cat "$prefix/.specs" 2>/dev/null) == "$*" ]] && return 0
  client=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $client ]] || return 1
  echo "dev: installing $* from conda-forge" >&2
  rm -rf "$prefix"
  "$client" create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@" >&2 &&
    echo "$*" >"$prefix/.specs"
}

has_header() {
  echo "#if !__has_include(<$1>)"$'\n#error\n#endif' | "${CXX:-c++}" -x c++ -E - &>/dev/null
}

# Succeeds if CMake will find GoogleTest.
find_googletest() {
  apt_packages libgtest-dev
  has_header gtest/gtest.h && return 0
  conda_packages build/googletest gtest || return 1
  export CMAKE_PREFIX_PATH=$PWD/build/googletest${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
}

# find_python 3.N[t]: prints the path of that CPython, from PATH, pyenv or conda-forge. With the t it
# is the free-threaded build.
find_python() {
  local candidate specs=("python=$1" "python_abi=$1=*_cp${1/./}")
  [[ $1 != *t ]] || specs=("python-freethreading=${1%t}")
  for candidate in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/${1%t}".*/bin/python; do
    # A pyenv shim is on PATH even when it cannot run, and python3.N can be either build.
    "$candidate" -c 'import ensurepip, sys
sys.exit(1) if ("t" in sys.abiflags) != ("t" in sys.argv[1]) else print(sys.executable)' "$1" \
      2>/dev/null && return 0
  done
  conda_packages "build/matrix/conda-$1" "${specs[@]}" &&
    echo "$PWD/build/matrix/conda-$1/bin/python"
}

site_packages() {
  python -c 'import sysconfig; print(sysconfig.get_path("platlib"))'
}

# use_venv_over FOLDER [PYTHON]: goes on in a second environment, which also sees the packages of
# the first, or of that interpreter.
use_venv_over() {
  local first=${2:-python} folders
  folders=$("$first" -c 'import sys; print(*sys.path[1:], sep="\n")')
  [[ -x $1/bin/python ]] || "$first" -m venv --without-pip "$1"
  VENV=$1
  PATH=$VENV/bin:$PATH
  echo "$folders" >"$(site_packages)/first-environment.pth"
}

# install_editable BUILD_FOLDER [PIP_ARGS...]: builds the package, and installs it into $VENV.
install_editable() {
  local stamp=$VENV/.editable
  if [[ $stamp -nt pyproject.toml && -f $1/build.ninja ]]; then
    # Much quicker than pip, and the package stays importable throughout.
    cmake --build "$1" -- --quiet
    cmake --install "$1" --prefix "$(site_packages)" >/dev/null
  else
    echo "dev: building hybridlog" >&2
    python -m pip install -qq --no-build-isolation --editable . \
      --config-settings=build-dir="$1" --config-settings=install.strip=false "${@:2}"
    touch "$stamp"
  fi
}
