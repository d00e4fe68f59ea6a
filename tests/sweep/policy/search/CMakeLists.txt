hpsweep_unit_test(search_test hpsweep_study goals_test.cpp gp_test.cpp grid_test.cpp searchers_test.cpp starts_test.cpp)
