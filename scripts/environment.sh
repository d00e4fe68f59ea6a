# shellcheck shell=bash
# Creates and enters the development environment. Sourced by ./dev, which sets $root.

: "${root:?}"
state=${HPSWEEP_DEV_HOME:-$root/.dev}

say() { printf 'dev: %s\n' "$*" >&2; }
die() { say "$*" && exit 1; }

# Holds the lock until the calling subshell ends, so that two ./dev at once take turns.
hold_lock() {
  exec 9>"$1"
  flock 9 2>/dev/null || true # Some cluster file systems have no locks.
}

# A file that includes LibTorch takes about 2 GB to compile.
build_jobs() {
  local cores by_memory
  cores=$(nproc)
  by_memory=$(awk '/MemAvailable/ { print int($2 / 2000000) + 1 }' /proc/meminfo)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < by_memory ? cores : by_memory))}"
}

conda_tool() {
  local tool
  for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    command -v "$tool" && return
  done
  return 1
}

# The packages of environment.yml, one a line. "cuda" swaps in a CUDA build of LibTorch.
packages() {
  sed -n '/^dependencies:/,$ s/^  - \([^ ]*\).*/\1/p' "$root/environment.yml" | if [[ $1 == cuda ]]; then
    grep -vE '^(libtorch|biome|clang|mypy|ruff|shellcheck)'
    printf '%s\n' 'libtorch=2.10=cuda130*' cuda-version=13.0 cuda-nvcc cuda-libraries-dev \
      cuda-nvtx-dev nccl
  else
    cat
  fi
}

# create_environment PREFIX PACKAGE...
create_environment() {
  local prefix=$1 wanted=("${@:2}") tool log
  hold_lock "$state/.lock"
  # An environment holds its own path, so one that was moved is made again.
  [[ $(cat "$prefix/.ready" 2>/dev/null) == "$prefix ${wanted[*]}" ]] && return
  tool=$(conda_tool)
  say "creating the ${prefix##*/} environment in $prefix with ${tool##*/}"
  rm -rf "$prefix"
  [[ ${prefix##*/} == cuda ]] && export CONDA_OVERRIDE_CUDA=13.0
  log=$("$tool" create --yes --quiet --prefix "$prefix" --override-channels \
    --channel conda-forge "${wanted[@]}" 2>&1) || die "$log"
  echo "$prefix ${wanted[*]}" >"$prefix/.ready"
}

enter_conda_environment() {
  local prefix=$state/$1 triplet listed
  mapfile -t listed < <(packages "$1")
  (create_environment "$prefix" "${listed[@]}") </dev/null
  triplet=$(uname -m)-conda-linux-gnu
  export CONDA_PREFIX=$prefix CMAKE_PREFIX_PATH=$prefix PATH=$prefix/bin:$PATH
  export CC=$triplet-gcc CXX=$triplet-g++
  export LDFLAGS="-Wl,-rpath,$prefix/lib -Wl,-rpath-link,$prefix/lib -Wl,--allow-shlib-undefined"
  environment=$prefix
}

# install_debian_packages NAME...: those that are missing. Fails where that is not allowed.
install_debian_packages() {
  command -v apt-get >/dev/null || return
  dpkg -s "$@" >/dev/null 2>&1 && return
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300) log
  ((EUID == 0)) || { sudo -n true 2>/dev/null && apt=(sudo -n "${apt[@]}"); } || return
  say "installing $*"
  log=$({ "${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "$@"; } 2>&1) ||
    die "$log"
}

create_site_environment() {
  local prefix=$1 wanted log
  hold_lock "$state/.lock"
  wanted="$prefix $(cat "$root/scripts/site-requirements.txt")"
  [[ $(cat "$prefix/.ready" 2>/dev/null) == "$wanted" ]] && return
  # Debian's MPI is installed only if the site has none of its own, such as from a module.
  local mpi=(libopenmpi-dev openmpi-bin)
  command -v mpicxx >/dev/null && mpi=()
  install_debian_packages "${mpi[@]}" g++ ccache pkg-config python3-venv libhdf5-dev zlib1g-dev \
    libhwloc-dev libfmt-dev libtomlplusplus-dev libcli11-dev nlohmann-json3-dev libre2-dev \
    liblzf-dev libutfcpp-dev libboost-dev libeigen3-dev \
    libgtest-dev libgmock-dev || say "using the libraries that are installed or loaded"
  say "installing PyTorch and the tests' Python packages in $prefix"
  log=$({ python3 -m venv --clear "$prefix" &&
    "$prefix/bin/pip" install --quiet --requirement "$root/scripts/site-requirements.txt"; } 2>&1) ||
    die "$log"
  echo "$wanted" >"$prefix/.ready"
}

# enter_environment cpu|cuda: conda-forge's, or with no conda or HPSWEEP_DEV_STACK=site, the site's.
enter_environment() {
  mkdir -p "$state"
  if [[ ${HPSWEEP_DEV_STACK:-} != site ]] && conda_tool >/dev/null; then
    enter_conda_environment "$1"
  else
    environment=$state/site
    (create_site_environment "$environment") </dev/null
    export PATH=$environment/bin:$PATH
  fi
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=content
  export PYTHONPATH=$root/python${PYTHONPATH:+:$PYTHONPATH}
  if ((EUID == 0)); then
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  fi
}

# The tests start a browser, and a private SLURM cluster, which takes root.
provide_test_tools() {
  ((EUID == 0)) || return 0
  install_debian_packages slurm-wlm munge iproute2 libpmix-dev chromium chromium-driver || true
}
