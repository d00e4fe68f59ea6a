hpsweep_folder(core/base LIBRARIES ZLIB::ZLIB utfcpp_headers)
target_include_directories(hpsweep_base PUBLIC ../.. ../include)
target_link_libraries(hpsweep_base PUBLIC fmt::fmt)
