cmake_minimum_required(VERSION 3.18)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(train CXX)

# For LibTorch, add COMPONENTS torch, and link hpsweep::torch.
find_package(hpsweep REQUIRED)
add_library(train MODULE train.cpp)
target_link_libraries(train PRIVATE hpsweep::plugin)
