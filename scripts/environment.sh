# shellcheck shell=bash
# Creates and enters the conda-forge environment. Sourced by ./dev, which sets $root.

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
  die "micromamba, mamba or conda is needed and none is on PATH; install one of them, or load its module"
}

# The packages of environment.yml, one a line. "cuda" swaps in a CUDA build of LibTorch.
packages() {
  sed -n '/^dependencies:/,$ s/^  - \([^ ]*\).*/\1/p' "$root/environment.yml" | if [[ $1 == cuda ]]; then
    grep -vE '^(libtorch|clang|mypy|ruff|shellcheck)'
    printf '%s\n' 'libtorch=2.10=cuda130*' cuda-version=13.0 cuda-nvcc cuda-libraries-dev \
      cuda-nvtx-dev nccl
  else
    cat
  fi
}

create_environment() {
  local flavour=$1 prefix=$2 tool wanted log
  hold_lock "$state/.lock"
  mapfile -t wanted < <(packages "$flavour")
  # An environment holds its own path, so one that was moved is made again.
  [[ $(cat "$prefix/.ready" 2>/dev/null) == "$prefix ${wanted[*]}" ]] && return
  tool=$(conda_tool)
  say "creating the $flavour environment in $prefix with ${tool##*/}"
  rm -rf "$prefix"
  [[ $flavour == cuda ]] && export CONDA_OVERRIDE_CUDA=13.0
  log=$("$tool" create --yes --quiet --prefix "$prefix" --override-channels \
    --channel conda-forge "${wanted[@]}" 2>&1) || die "$log"
  echo "$prefix ${wanted[*]}" >"$prefix/.ready"
}

enter_environment() {
  local prefix=$state/$1 triplet
  mkdir -p "$state"
  (create_environment "$1" "$prefix") </dev/null
  triplet=$(uname -m)-conda-linux-gnu
  export CONDA_PREFIX=$prefix CMAKE_PREFIX_PATH=$prefix PATH=$prefix/bin:$PATH
  export CC=$triplet-gcc CXX=$triplet-g++
  export LDFLAGS="-Wl,-rpath,$prefix/lib -Wl,-rpath-link,$prefix/lib -Wl,--allow-shlib-undefined"
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_COMPILERCHECK=content
  export PYTHONPATH=$root/python${PYTHONPATH:+:$PYTHONPATH}
  if ((EUID == 0)); then
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  fi
}

# The tests start a private SLURM cluster, which takes root, and a browser.
provide_test_tools() {
  ((EUID == 0)) && command -v apt-get >/dev/null || return 0
  local needed=(slurm-wlm munge iproute2 libpmix-dev chromium chromium-driver) log
  dpkg -s "${needed[@]}" >/dev/null 2>&1 && return
  say "installing ${needed[*]} for the tests"
  log=$({ apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${needed[@]}"; } 2>&1) || die "$log"
}
