add_executable(search_driver EXCLUDE_FROM_ALL driver.cpp)
target_link_libraries(search_driver PRIVATE hpsweep_sweep)
set_target_properties(search_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                               ${PROJECT_BINARY_DIR}/benchmarks)
