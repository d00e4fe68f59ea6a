hpsweep_unit_test(base_test hpsweep_base base/base_test.cpp)
