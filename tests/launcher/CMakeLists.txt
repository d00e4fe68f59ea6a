set(plugins ${PROJECT_BINARY_DIR}/tests/plugins)
set(doubles ${PROJECT_BINARY_DIR}/tests/doubles)

hpsweep_add_plugin(actor ${plugins} hpsweep::plugin ../plugins/actor.cpp)
# So that the linters see it.
hpsweep_add_plugin(template ${plugins} hpsweep::plugin ../../launcher/templates/plugin/train.cpp)
hpsweep_add_plugin(data_sum ${plugins} hpsweep::plugin ../plugins/data_sum.cpp)
hpsweep_add_plugin(broken_system ${doubles} mpi_headers ../doubles/broken_system.cpp)
target_link_options(broken_system PRIVATE LINKER:-z,lazy)
if(LibTorch_FOUND)
  hpsweep_add_plugin(graphed ${plugins} hpsweep::torch ../plugins/graphed.cpp)
  hpsweep_add_plugin(seeded ${plugins} hpsweep::torch ../plugins/seeded.cpp)
  target_include_directories(graphed PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(graphed PRIVATE -O0)
  target_compile_options(seeded PRIVATE -O0)
  set_target_properties(graphed seeded PROPERTIES INSTALL_RPATH $ORIGIN/../../lib)
endif()
if(NCCL_FOUND)
  hpsweep_add_plugin(gpu_sum ${plugins} "hpsweep::plugin;CUDA::cudart" ../plugins/gpu_sum.cpp)
  hpsweep_add_plugin(nccl ${doubles} "NCCL::nccl;CUDA::cudart" ../doubles/nccl.cpp)
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
list(FILTER files EXCLUDE REGEX "test_(gpu|nfs|stacks|wheel).py")
set(names gpu)
add_test(NAME gpu COMMAND Python3::Interpreter -m pytest -q -m gpu test_gpu.py test_graphs.py
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  string(REPLACE "test_" "" name ${name})
  add_test(NAME ${name} COMMAND Python3::Interpreter -m pytest -q -m "not gpu" ${file})
  list(APPEND names ${name})
endforeach()
set_tests_properties(
  ${names} PROPERTIES TIMEOUT 3600 LABELS launcher
  SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ deselected)? in"
  ENVIRONMENT "HPSWEEP_BUILD=${PROJECT_BINARY_DIR};HPSWEEP_SANITIZE=${HPSWEEP_SANITIZE}")
set_tests_properties(gpu PROPERTIES LABELS gpu)
