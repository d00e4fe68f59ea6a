hpsweep_unit_test(search_test hpsweep_study grid_test.cpp searchers_test.cpp starts_test.cpp)
