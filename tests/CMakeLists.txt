find_package(GTest QUIET)
if(NOT TARGET GTest::gmock)
  hpsweep_fetch(googletest googletest-1.15.2.tar.gz
                https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
                7b42b4d6ed48810c5362c265a17faebe90dc2373c885e5216439d37927f02926 libgmock-dev gtest)
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(${source} googletest EXCLUDE_FROM_ALL)
endif()

# Each unit test program links one library alone, which keeps the dependencies one way.
function(hpsweep_unit_test name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest GTest::gtest_main)
  # Optimising test bodies takes longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800 LABELS unit)
endfunction()

add_subdirectory(core)
add_subdirectory(slurm)
# The code under sweep/ starts no thread.
if(NOT HPSWEEP_SANITIZE STREQUAL "thread")
  add_subdirectory(sweep)
  add_subdirectory(sweep/policy/search)
endif()
add_subdirectory(launcher)
if(NOT HPSWEEP_SANITIZE) # No C++ runs in these.
  add_subdirectory(python)
endif()
