list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
include(Fetch)

set(least_compiler_GNU 12)
set(least_compiler_Clang 16)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_compiler_${CMAKE_CXX_COMPILER_ID}}")
  hpsweep_note_missing("g++ 12 or later, or a recent Clang, named in CC and CXX for a new build folder. \
${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}." gcc g++ gxx)
endif()

# These must be the site's own, so they are never fetched.
macro(hpsweep_require package module debian conda)
  find_package(${package} ${ARGN})
  if(NOT ${package}_FOUND)
    hpsweep_note_missing(${package} ${module} "${debian}" ${conda})
  endif()
endmacro()

if(NOT HPSWEEP_WHEEL)
  set(MPI_CXX_SKIP_MPICXX ON)
  hpsweep_require(MPI openmpi libopenmpi-dev openmpi COMPONENTS CXX)
endif()
find_package(Threads REQUIRED)
include(SmallLibraries)
include(CompiledLibraries)

# Looks for a package as a setting of ON, OFF or AUTO asks.
macro(hpsweep_find_optional setting package module debian conda)
  if("${${setting}}" STREQUAL "AUTO")
    find_package(${package} ${ARGN} QUIET)
  elseif(${setting})
    hpsweep_require(${package} ${module} "${debian}" ${conda} ${ARGN})
  endif()
endmacro()

# Debian's LibTorch is too old, so there it comes from pip.
hpsweep_find_optional(HPSWEEP_TORCH LibTorch pytorch python3-pip libtorch 2.10)
hpsweep_find_optional(HPSWEEP_NCCL CUDAToolkit cuda nvidia-cuda-toolkit cuda-toolkit)
if(CUDAToolkit_FOUND)
  hpsweep_find_optional(HPSWEEP_NCCL NCCL nccl libnccl-dev nccl)
endif()
hpsweep_report_missing()
message(STATUS "Optional parts: LibTorch '${LibTorch_VERSION}', NCCL '${NCCL_VERSION}'")
