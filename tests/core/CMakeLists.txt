hpsweep_unit_test(base_test hpsweep_base base/base_test.cpp)

hpsweep_unit_test(core_test "hpsweep_checkpoint;hpsweep_data" storage_test.cpp
                  checkpoint/planner_test.cpp checkpoint/checkpoint_test.cpp)
target_link_libraries(core_test PRIVATE ZLIB::ZLIB)
