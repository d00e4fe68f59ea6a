function(hpsweep_benchmark name library source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE ${library})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

hpsweep_benchmark(plan_benchmark hpsweep_slurm plan_benchmark.cpp)
hpsweep_benchmark(scale_model hpsweep_study scale_model.cpp)
hpsweep_benchmark(search_driver hpsweep_study search/driver.cpp)
