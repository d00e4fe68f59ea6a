# shellcheck shell=bash
# ./dev sites: builds with other sites' compilers and libraries, and runs sweeps on those builds.

: "${root:?}" "${state:?}"
all_stacks=(wheel openmpi5 openmpi4 mpich apptainer torch slurm24 nfs)

# provide_stack NAME PACKAGE...
provide_stack() {
  (create_environment "$state/sites/$1" "${@:2}") </dev/null
}

# configure_stack STACK CC CXX [CMAKE_OPTION...]: unoptimised, since only the build's own faults matter.
# CMake would also look in the development environment, which is on PATH.
configure_stack() {
  local prefix=$state/sites/$1 directory=$root/build/sites/$1 log
  [[ $directory/build.ninja -nt $prefix/.ready ]] && return
  say "configuring build/sites/$1"
  log=$(CC=$prefix/bin/$2 CXX=$prefix/bin/$3 CMAKE_PREFIX_PATH=$prefix CONDA_PREFIX=$prefix \
    PATH=$prefix/bin:$PATH \
    LDFLAGS="-Wl,--enable-new-dtags,-rpath,$prefix/lib,-rpath-link,$prefix/lib,--allow-shlib-undefined" \
    cmake -S "$root" -B "$directory" -G Ninja --fresh -DCMAKE_BUILD_TYPE=None -DHPSWEEP_TESTS=ON \
    -DHPSWEEP_TORCH=OFF -DHPSWEEP_NCCL=OFF -DPython3_EXECUTABLE="$(command -v python)" \
    -DCMAKE_IGNORE_PREFIX_PATH="${environment:?}" \
    "${@:4}" 2>&1) || die "$log"
}

# build_stack NAME TARGET...
build_stack() {
  say "building build/sites/$1"
  ninja --quiet -C "$root/build/sites/$1" -j "$(build_jobs)" "${@:2}" >&2
}

provide_mpi() {
  local libraries
  mapfile -t libraries < <(development_libraries)
  case $1 in
    openmpi4) # The oldest of everything, as on RHEL 8.
      provide_stack openmpi4 "${libraries[@]}" gtest gxx_linux-64=12.1 sysroot_linux-64=2.28 \
        openmpi=4.1.6 hdf5=1.12.0
      ;;
    mpich)
      provide_stack mpich "${libraries[@]}" gtest clangxx=22 gxx_linux-64=14 mpich=4.3 \
        'hdf5=*=mpi_mpich*'
      ;;
    intel)
      provide_stack intel impi_rt=2021.17
      ((EUID != 0)) || install_debian_packages libpmi2-0
      ;;
    standard) provide_stack standard 'mpich=5.0.2=h*' ;;
  esac
}

development_libraries() { sed -n '/# Libraries/,/# Tests/ s/^  - //p' "$root/environment.yml"; }

prepare_stack() {
  local triplet libraries targets=(product broken_system data_sum actor)
  triplet=$(uname -m)-conda-linux-gnu
  mapfile -t libraries < <(development_libraries)
  provide_mpi "$1"
  case $1 in
    wheel)
      build release "${targets[@]}"
      provide_stack uv uv
      ;;
    openmpi5) build release "${targets[@]}" ;;
    openmpi4)
      configure_stack openmpi4 "$triplet-gcc" "$triplet-g++"
      build_stack openmpi4 "${targets[@]}"
      ;;
    mpich)
      configure_stack mpich clang clang++
      build_stack mpich "${targets[@]}"
      ;;
    apptainer)
      prepare_stack openmpi5
      provide_stack apptainer apptainer=1.4
      ;;
    torch)
      provide_stack torch "${libraries[@]}" gxx_linux-64=13.3 'libtorch=2.10=cpu_generic*' openmpi
      configure_stack torch "$triplet-gcc" "$triplet-g++" -DHPSWEEP_TESTS=OFF -DHPSWEEP_TORCH=ON \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
      build_stack torch hpsweep_torch
      ;;
    slurm24 | nfs)
      install_debian_packages debootstrap
      build release "${targets[@]}"
      ;;
    *) die "there is no stack named $1; choose from ${all_stacks[*]}" ;;
  esac
}

# in_debian13 COMMAND...
in_debian13() {
  DEBIAN13_TREE=$state/sites/debian13 HPSWEEP_TEST_NO_SKIPS=1 HPSWEEP_TEST_FULL=1 \
    "$root/tests/cluster/with-debian13" "$@"
}

test_slurm24() {
  in_debian13 dpkg-query --show slurmctld | grep -F 24.11 &&
    in_debian13 python -m pytest -q "$root"/tests/launcher/test_{slurm,batch,array,sites,stacks}.py
}

test_nfs() {
  local version
  for version in 3 4.2; do
    NFS_VERSION=$version in_debian13 env -u HPSWEEP_TEST_FULL "$root/tests/cluster/with-nfs" \
      python -m pytest -q "$root/tests/launcher/test_nfs.py" || return
  done
}

# One wheel, installed outside the checkout, under each MPI.
test_wheel() (
  local mpi home status=0
  home=$(mktemp -d)
  trap 'rm -rf "$home"' EXIT
  export HPSWEEP_WHEEL HPSWEEP_TEST_PROGRAM=$home/bin/hpsweep HPSWEEP_TEST_NO_SKIPS=1
  HPSWEEP_WHEEL=$(build_wheel) || return
  python -m venv --system-site-packages "$home" && "$home/bin/pip" install --quiet "$HPSWEEP_WHEEL" || return
  for mpi in openmpi5 openmpi4 mpich intel standard; do
    say "== the wheel under $mpi"
    provide_mpi "$mpi"
    HPSWEEP_TEST_STACK=$state/sites/$mpi python -m pytest -q "$root/tests/launcher/test_stacks.py" ||
      status=1
  done
  HPSWEEP_TEST_STACKS=$state/sites HPSWEEP_TEST_FULL=1 python -m pytest -q \
    "$root"/tests/launcher/test_{wheel,lifecycle,storage}.py && return $status
)

# test_sites [STACK...]
test_sites() {
  local stack directory failed=()
  (($# > 0)) || set -- "${all_stacks[@]}"
  for stack; do
    say "== $stack"
    prepare_stack "$stack"
    case $stack in
      torch) continue ;; # That it compiles without a warning is the test.
      wheel | slurm24 | nfs)
        "test_$stack" || failed+=("$stack")
        continue
        ;;
      openmpi5 | apptainer) directory=$root/build/release ;;
      *) directory=$root/build/sites/$stack ;;
    esac
    HPSWEEP_BUILD=$directory HPSWEEP_TEST_STACK=$state/sites/$stack HPSWEEP_TEST_NO_SKIPS=1 \
      python -m pytest -q "$root/tests/launcher/test_stacks.py" || failed+=("$stack")
  done
  ((${#failed[@]} == 0)) || die "these failed: ${failed[*]}"
}
