add_library(
  hpsweep_sweep STATIC
  config/config.cpp
  config/document.cpp
  config/encoding.cpp
  config/params.cpp
  config/section.cpp
  config/stored.cpp
  history.cpp
  journal.cpp
  retention.cpp
  schedule/asha.cpp
  schedule/scheduler.cpp
  search/cmaes.cpp
  search/csv.cpp
  search/cube.cpp
  search/gaussian.cpp
  search/grid.cpp
  search/parzen.cpp
  search/points.cpp
  search/searcher.cpp
  search/sobol.cpp
  search/tpe.cpp
  search/warm_start.cpp
  slot_health.cpp
  space.cpp
  study.cpp)
target_link_libraries(hpsweep_sweep PUBLIC hpsweep_base PRIVATE tomlplusplus::tomlplusplus)
