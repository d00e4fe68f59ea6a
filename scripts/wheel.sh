# shellcheck shell=bash
# ./dev wheel: builds a wheel that runs on any Linux with glibc 2.28, and with any MPI.

: "${root:?}" "${state:?}"
wheel_home=$state/wheel wheel_parts=$root/build/wheel/parts

# provide_wheel_environment NAME PACKAGE...
provide_wheel_environment() {
  (create_environment "$wheel_home/$1" "${@:2}") </dev/null
}

# The oldest headers of each ABI, and an MPICH that needs nothing but the C library.
gather_wheel_parts() {
  local mpich=$wheel_home/mpich package
  provide_wheel_environment openmpi --no-deps openmpi=4.1.6
  provide_wheel_environment mpich --no-deps 'mpich=3.4.3=h*'
  provide_wheel_environment standard --no-deps 'mpich=5.0.2=h*'
  rm -rf "$wheel_parts"
  mkdir -p "$wheel_parts"/{include/standard,bundled/{bin,lib},licenses/{mpich,libstdc++}}
  ln -s "$wheel_home/openmpi/include" "$wheel_parts/include/openmpi"
  ln -s "$mpich/include" "$wheel_parts/include/mpich"
  ln -s "$wheel_home/standard/include/mpi_abi.h" "$wheel_parts/include/standard/mpi.h"
  cp -L "$mpich"/bin/{mpiexec,hydra_pmi_proxy} "$wheel_parts/bundled/bin"
  cp -L "$mpich/lib/libmpi.so.12" "$wheel_parts/bundled/lib"
  "$STRIP" "$wheel_parts"/bundled/*/*
  package=$(grep -oPm1 '"extracted_package_dir": "\K[^"]*' "$mpich"/conda-meta/mpich-*.json)
  cp "$package"/info/licenses/* "$wheel_parts/licenses/mpich"
  cp "$wheel_home"/tools/share/licenses/libstdc++/* "$wheel_parts/licenses/libstdc++"
}

# Prints the wheel's path. It changes the environment, so call it last or in a subshell.
build_wheel() {
  local tools=$wheel_home/tools made=$root/build/wheel/made machine triplet tag
  machine=$(uname -m)
  triplet=$machine-conda-linux-gnu tag=manylinux_2_28_$machine
  conda_tool >/dev/null || die "the wheel's compiler comes from conda-forge; install micromamba"
  provide_wheel_environment tools "gxx_impl_linux-${machine#x86_}=14" "sysroot_linux-${machine#x86_}=2.28" \
    auditwheel ccache cmake make ninja pip python=3.12 scikit-build-core wheel
  export PATH=$tools/bin:$PATH CC=$triplet-gcc CXX=$triplet-g++ STRIP=$triplet-strip
  export CCACHE_BASEDIR=$root CMAKE_BUILD_PARALLEL_LEVEL
  CMAKE_BUILD_PARALLEL_LEVEL=$(build_jobs)
  unset CMAKE_PREFIX_PATH CONDA_PREFIX PYTHONPATH
  gather_wheel_parts
  # This compiler would put its own folder into each program's RPATH.
  "$CC" -dumpspecs >"$wheel_parts/specs"
  export LDFLAGS=-specs=$wheel_parts/specs
  sed -i "s| *%{!static:-rpath [^}]*}||; s| -rpath $tools/lib||" "$wheel_parts/specs"

  say "building the wheel"
  rm -rf "$made"
  pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$made" "$root" \
    -C build-dir="$root/build/wheel/cmake" -C cmake.define.HPSWEEP_WHEEL="$wheel_parts" \
    -C cmake.define.HPSWEEP_NCCL=OFF -C cmake.define.HPSWEEP_TORCH=OFF >&2
  auditwheel show "$made"/*.whl >"$made/audit"
  tr '\n' ' ' <"$made/audit" | grep -qP 'platform tag: +"manylinux_2_(1\d|2[0-8])_' ||
    die "the wheel needs more than glibc 2.28: $(<"$made/audit")"
  mkdir -p "$root/dist"
  rm -f "$root"/dist/hpsweep-*.whl
  mv "$made/$(wheel tags --platform-tag "$tag" "$made"/*.whl)" "$root/dist"
  echo "$root"/dist/hpsweep-*.whl
}
