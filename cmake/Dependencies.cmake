list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

# These must be the site's own, so they are never fetched.
macro(hpsweep_require package module debian conda)
  find_package(${package} ${ARGN})
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "hpsweep needs ${package}, and none was found. On a cluster, try `module load "
                        "${module}`. Elsewhere, `apt install ${debian}` or `conda install -c "
                        "conda-forge ${conda}`. Or name its prefix in CMAKE_PREFIX_PATH.")
  endif()
endmacro()

set(MPI_CXX_SKIP_MPICXX ON)
hpsweep_require(MPI openmpi libopenmpi-dev openmpi COMPONENTS CXX)
hpsweep_require(HDF5 hdf5 libhdf5-dev hdf5 COMPONENTS C)
if(HDF5_VERSION AND HDF5_VERSION VERSION_LESS 1.10.7)
  message(FATAL_ERROR "hpsweep needs HDF5 1.10.7 or later, and found ${HDF5_VERSION}; load a later one.")
endif()
hpsweep_require(ZLIB zlib zlib1g-dev zlib)
find_package(Threads REQUIRED)
include(SmallLibraries)

# Looks for a package as a setting of ON, OFF or AUTO asks.
macro(hpsweep_find_optional setting package)
  if("${${setting}}" STREQUAL "AUTO")
    find_package(${package} ${ARGN} QUIET)
  elseif(${setting})
    find_package(${package} ${ARGN} REQUIRED)
  endif()
endmacro()

hpsweep_find_optional(HPSWEEP_TORCH LibTorch 2.10)
hpsweep_find_optional(HPSWEEP_NCCL CUDAToolkit)
if(CUDAToolkit_FOUND)
  hpsweep_find_optional(HPSWEEP_NCCL NCCL)
endif()
message(STATUS "Optional parts: LibTorch '${LibTorch_VERSION}', NCCL '${NCCL_VERSION}'")
