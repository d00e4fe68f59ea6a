find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME client COMMAND Python3::Interpreter -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(client PROPERTIES TIMEOUT 900)
