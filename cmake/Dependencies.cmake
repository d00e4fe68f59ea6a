list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
include(Fetch)

set(least_compiler_GNU 12)
set(least_compiler_Clang 16)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_compiler_${CMAKE_CXX_COMPILER_ID}}")
  hpsweep_remedy(gcc g++ gxx)
  message(FATAL_ERROR " hpsweep needs g++ 12 or later, or a recent Clang, and ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}.\n${remedy}\n Then export CC=gcc CXX=g++, and start "
                      "with a new build folder.")
endif()

# These must be the site's own, so they are never fetched.
macro(hpsweep_require package module debian conda)
  find_package(${package} ${ARGN})
  if(NOT ${package}_FOUND)
    hpsweep_remedy(${module} "${debian}" ${conda})
    message(FATAL_ERROR " hpsweep needs ${package}, and found none that will do.\n${remedy}")
  endif()
endmacro()

set(MPI_CXX_SKIP_MPICXX ON)
hpsweep_require(MPI openmpi libopenmpi-dev openmpi COMPONENTS CXX)
hpsweep_require(HDF5 hdf5 libhdf5-dev hdf5 COMPONENTS C)
if(HDF5_VERSION AND HDF5_VERSION VERSION_LESS 1.10.7)
  hpsweep_remedy(hdf5 libhdf5-dev hdf5)
  message(FATAL_ERROR " hpsweep needs HDF5 1.10.7 or later, and found ${HDF5_VERSION}.\n${remedy}")
endif()
hpsweep_require(ZLIB zlib zlib1g-dev zlib)
find_package(Threads REQUIRED)
include(SmallLibraries)

# Looks for a package as a setting of ON, OFF or AUTO asks.
macro(hpsweep_find_optional setting package module debian conda)
  if("${${setting}}" STREQUAL "AUTO")
    find_package(${package} ${ARGN} QUIET)
  elseif(${setting})
    hpsweep_require(${package} ${module} "${debian}" ${conda} ${ARGN})
  endif()
endmacro()

# Debian's LibTorch is too old.
hpsweep_find_optional(HPSWEEP_TORCH LibTorch pytorch "python3-pip, then pip install torch" libtorch 2.10)
hpsweep_find_optional(HPSWEEP_NCCL CUDAToolkit cuda nvidia-cuda-toolkit cuda-toolkit)
if(CUDAToolkit_FOUND)
  hpsweep_find_optional(HPSWEEP_NCCL NCCL nccl libnccl-dev nccl)
endif()
message(STATUS "Optional parts: LibTorch '${LibTorch_VERSION}', NCCL '${NCCL_VERSION}'")
