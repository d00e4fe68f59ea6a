hpsweep_unit_test(search_test hpsweep_sweep searchers_test.cpp starts_test.cpp)

add_subdirectory(${PROJECT_SOURCE_DIR}/benchmarks/search ${PROJECT_BINARY_DIR}/benchmarks/search)
