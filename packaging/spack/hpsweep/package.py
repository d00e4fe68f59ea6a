"""A recipe for Spack 1.0 or later. UNTESTED: it has never been run. See docs/install.md."""

from spack.package import *
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Hpsweep(CMakePackage):
    """Training and hyperparameter sweeps on MPI clusters."""

    license("Apache-2.0")

    version("0.6.0")  # It has no address to fetch from, so build a checkout with dev-build.

    variant("torch", default=False, description="Build the LibTorch helpers and models")
    variant("nccl", default=False, description="Let plugins use NVIDIA's GPUs")
    variant(
        "cuda_arch",
        values=any_combination_of(*CudaPackage.cuda_arch_values),
        when="+nccl",
        description="The GPUs' compute capabilities",
    )

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")

    # Spack's liblzf has no CMake package, so the build fetches that one library itself.
    depends_on("boost@1.81:")
    depends_on("cli11@2.1:")
    depends_on("eigen@3.4:")
    depends_on("fmt@9:")
    depends_on("hdf5@1.10.7:")
    depends_on("hwloc@2:")
    depends_on("mpi@3:")
    depends_on("nlohmann-json@3.9:")
    depends_on("re2")
    depends_on("tomlplusplus@3.3:")
    depends_on("utf8cpp@3.2:")
    depends_on("zlib-api")
    depends_on("py-torch@2.10:", when="+torch")
    depends_on("cuda", when="+nccl")
    depends_on("nccl@2.14:", when="+nccl")
    # Spack builds neither of these for CUDA without an architecture, and chooses none itself.
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"nccl cuda_arch={arch}", when=f"+nccl cuda_arch={arch}")
        depends_on(f"py-torch +cuda cuda_arch={arch}", when=f"+torch +nccl cuda_arch={arch}")
    conflicts("cuda_arch=none", when="+nccl", msg="name your GPUs, as in cuda_arch=90 for an H100")

    conflicts("%gcc@:11", msg="hpsweep needs GCC 12 or later")

    def cmake_args(self):
        return [
            self.define_from_variant("HPSWEEP_TORCH", "torch"),
            self.define_from_variant("HPSWEEP_NCCL", "nccl"),
        ]
