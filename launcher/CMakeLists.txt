if(NCCL_FOUND)
  set(HPSWEEP_CUDA_VERSION ${CUDAToolkit_VERSION})
  set(HPSWEEP_NCCL_VERSION ${NCCL_VERSION})
endif()
if(LibTorch_CUDA)
  set(HPSWEEP_TORCH_FLAVOUR " with CUDA")
elseif(LibTorch_FOUND)
  set(HPSWEEP_TORCH_FLAVOUR " for the CPU")
endif()
configure_file(version.hpp.in version.hpp)

add_executable(
  hpsweep
  children/blame.cpp
  children/child.cpp
  children/interpreter.cpp
  children/port.cpp
  children/report_lines.cpp
  children/surroundings.cpp
  commands/check.cpp
  commands/init.cpp
  commands/replay.cpp
  commands/report.cpp
  commands/run.cpp
  commands/sbatch.cpp
  commands/status.cpp
  commands/stop.cpp
  commands/version.cpp
  coordination/advice.cpp
  coordination/coordinator.cpp
  coordination/coordinator_clock.cpp
  coordination/launch.cpp
  coordination/switchboard.cpp
  coordination/watchdog.cpp
  main.cpp
  output/console.cpp
  output/events.cpp
  output/json.cpp
  output/logs.cpp
  output/results.cpp
  output/status_text.cpp
  output/summary.cpp
  output/table.cpp
  output/table_files.cpp
  output/tensorboard.cpp
  process/background.cpp
  process/procfs.cpp
  process/sentinel.cpp
  process/signals.cpp
  process/streams.cpp
  report/page.cpp
  report/timeline.cpp
  runners/command.cpp
  runners/plugin.cpp
  runners/plugin_trial.cpp
  runners/python.cpp
  runners/python_trial.cpp
  runners/runner.cpp
  startup/job.cpp
  startup/loading.cpp
  startup/preflight.cpp
  startup/roll_call.cpp
  store/directory.cpp
  store/journal_file.cpp
  store/lock.cpp
  store/notes.cpp
  store/status.cpp
  training/capture.cpp
  training/crash.cpp
  training/session.cpp
  training/session_loop.cpp
  training/session_reports.cpp
  training/watch.cpp
  training/worker.cpp
)
target_include_directories(hpsweep PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(hpsweep PRIVATE hpsweep_core hpsweep_slurm hpsweep_sweep CLI11::CLI11
                                      nlohmann_json::nlohmann_json re2::re2 ${CMAKE_DL_LIBS})

add_executable(trial-keeper keeper/main.cpp)
target_include_directories(trial-keeper PRIVATE ${PROJECT_SOURCE_DIR})
# Sanitizers would write into the trial's log, and their libraries need not be on its path.
target_compile_options(trial-keeper PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(trial-keeper PRIVATE -fno-sanitize=all LINKER:--as-needed)
set_target_properties(trial-keeper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${HPSWEEP_MODULE_DIRECTORY})

# The build tree gets the files that an install has. The client has a folder to itself, which is put
# on a Python trial's path.
file(MAKE_DIRECTORY ${HPSWEEP_MODULE_DIRECTORY})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${HPSWEEP_MODULE_DIRECTORY}/python SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/report/page ${HPSWEEP_MODULE_DIRECTORY}/page SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/templates ${HPSWEEP_MODULE_DIRECTORY}/templates SYMBOLIC)

add_dependencies(hpsweep trial-keeper)
add_dependencies(product hpsweep)
