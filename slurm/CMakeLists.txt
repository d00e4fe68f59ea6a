add_library(
  hpsweep_slurm STATIC
  allocation.cpp
  batch_checks.cpp
  batch_options.cpp
  batch_script.cpp
  cpu_checks.cpp
  cpu_placement.cpp
  cpus.cpp
  findings.cpp
  gpu_checks.cpp
  gpu_placement.cpp
  gpus.cpp
  lists.cpp
  node.cpp
  observe.cpp
  placement_table.cpp
  plan.cpp
  rank_checks.cpp
  slots.cpp
  squeue.cpp
  topology.cpp)
target_link_libraries(hpsweep_slurm PUBLIC hpsweep_base PRIVATE Hwloc::hwloc ${CMAKE_DL_LIBS})
