add_library(sweep_simulator STATIC simulator.cpp)
target_link_libraries(sweep_simulator PUBLIC hpsweep_study)

hpsweep_unit_test(sweep_test sweep_simulator config/config_test.cpp journal_test.cpp
                  schedule/asha_test.cpp schedule/schedulers_test.cpp
                  space_test.cpp study_test.cpp)
