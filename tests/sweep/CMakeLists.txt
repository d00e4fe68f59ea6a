add_library(simulator STATIC simulator/array.cpp simulator/auditor.cpp simulator/final_audit.cpp
            simulator/job.cpp simulator/job_ranks.cpp simulator/rank.cpp simulator/scenario.cpp
            simulator/simulator.cpp simulator/trial_code.cpp simulator/world.cpp)
target_link_libraries(simulator PUBLIC hpsweep_control hpsweep_run)
target_compile_options(simulator PRIVATE -O1)
hpsweep_unit_test(control_test "simulator;hpsweep_slurm" control/coordinator_test.cpp
                  control/gpu_watch_test.cpp control/job_state_test.cpp control/pace_test.cpp
                  control/packer_test.cpp control/recovery_test.cpp
                  control/relay_test.cpp control/run_test.cpp control/slot_pool_test.cpp
                  simulator/simulation_test.cpp)
hpsweep_unit_test(run_test "hpsweep_run;hpsweep_study" run/epochs_test.cpp run/run_machine_test.cpp
                  run/root_test.cpp run/save_pairing_test.cpp run/saves_test.cpp
                  run/self_resume_test.cpp)

hpsweep_unit_test(sweep_test hpsweep_study config/config_test.cpp history/journal_test.cpp
                  policy/schedule/asha_test.cpp policy/schedule/schedulers_test.cpp
                  config/space_test.cpp study/changes_test.cpp study/checkpoint_plan_test.cpp
                  study/study_test.cpp study/tail_test.cpp)
hpsweep_unit_test(ranking_test hpsweep_analysis analysis/next_steps_test.cpp config/params_test.cpp
                  history/ranking_test.cpp study/retention_test.cpp)
hpsweep_unit_test(study_test hpsweep_study history/parts_test.cpp policy/policy_test.cpp
                  policy/forecast_test.cpp
                  study/checkpointing_test.cpp study/node_health_test.cpp
                  study/progress_test.cpp)
