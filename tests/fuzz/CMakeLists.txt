# A project of its own, since libFuzzer needs Clang. The script `run` beside this file builds it.
cmake_minimum_required(VERSION 3.25)
project(hpsweep_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)

find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)

get_filename_component(root ../.. ABSOLUTE)
include(${root}/cmake/Folders.cmake)
add_subdirectory(${root}/core/base base)
add_subdirectory(${root}/sweep sweep)

function(fuzz_target name library)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE ${library})
endfunction()

fuzz_target(config hpsweep_study)
fuzz_target(duration hpsweep_base)
fuzz_target(idx "hpsweep_base;ZLIB::ZLIB" ${root}/core/data/idx.cpp)
fuzz_target(journal hpsweep_study)
fuzz_target(lists hpsweep_base ${root}/slurm/lists.cpp)
