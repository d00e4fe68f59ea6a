add_library(hpsweep_base STATIC duration.cpp fields.cpp files.cpp text.cpp value.cpp)
target_include_directories(hpsweep_base PUBLIC ${PROJECT_SOURCE_DIR} ../include)
target_link_libraries(hpsweep_base PUBLIC fmt::fmt PRIVATE ZLIB::ZLIB)
