add_library(cuda_driver_double SHARED ../doubles/cuda_driver.cpp)
set_target_properties(
  cuda_driver_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles)
# Python loads it too, and cannot load a sanitizer's library once it has started.
target_compile_options(cuda_driver_double PRIVATE -fno-sanitize=all)
target_link_options(cuda_driver_double PRIVATE -fno-sanitize=all)
add_library(nvml_double SHARED ../doubles/nvml.cpp)
set_target_properties(
  nvml_double PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                         LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles)
# In a folder of its own, since a node has the driver of one maker.
add_library(hip_double SHARED ../doubles/hip.cpp)
set_target_properties(
  hip_double PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 6
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles/rocm/lib)

hpsweep_unit_test(slurm_test hpsweep_slurm batch_test.cpp lists_test.cpp mpi_choice_test.cpp
                  plan_test.cpp system_test.cpp)
add_dependencies(slurm_test cuda_driver_double)
target_compile_definitions(
  slurm_test PRIVATE DRIVER_DOUBLE="$<TARGET_SONAME_FILE:cuda_driver_double>"
                     WITH_SLURM="${PROJECT_SOURCE_DIR}/tests/cluster/with-slurm")
