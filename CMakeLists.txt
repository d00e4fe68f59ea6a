cmake_minimum_required(VERSION 3.25)

# CMake's own message for this names no package.
if(NOT CMAKE_CXX_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE AND NOT DEFINED ENV{CXX})
  find_program(any_compiler NAMES c++ g++ clang++ CC icpx NO_CACHE)
  if(NOT any_compiler)
    message(FATAL_ERROR "hpsweep needs g++ 12 or later, and found no C++ compiler. On a cluster, run "
                        "`module load gcc`; on Debian or Ubuntu, `apt install g++`.")
  endif()
endif()

project(hpsweep VERSION 0.6.0 LANGUAGES C CXX)

set(HPSWEEP_TORCH AUTO CACHE STRING "Build the LibTorch helpers and models: ON, OFF or AUTO")
set(HPSWEEP_NCCL AUTO CACHE STRING "Build the CUDA and NCCL backend: ON, OFF or AUTO")
set(HPSWEEP_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
set(HPSWEEP_WHEEL "" CACHE PATH "For ./dev wheel: the folder with MPI's headers and what is bundled")
option(HPSWEEP_TESTS "Build the tests" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Folders.cmake)

# What users run, without the tests.
add_custom_target(product)

add_subdirectory(core)
add_subdirectory(sweep)
add_subdirectory(slurm)
add_subdirectory(launcher)
add_subdirectory(examples)
include(cmake/Install.cmake)

if(HPSWEEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
