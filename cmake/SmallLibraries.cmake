# Libraries that are only headers. Each comes from the system, or else is fetched.

# hpsweep_header_library(PACKAGE LEAST_VERSION FETCH_ARGUMENT...)
function(hpsweep_header_library package least)
  set(target ${package}::${package})
  hpsweep_find(${package} ${least})
  if(NOT TARGET ${target})
    string(TOLOWER ${package} name)
    hpsweep_fetch(${name} ${ARGN})
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${source}/include)
    if(name STREQUAL fmt)
      target_compile_definitions(${target} INTERFACE FMT_HEADER_ONLY)
    endif()
  endif()
endfunction()

hpsweep_header_library(
  fmt 9 f/fmtlib/fmtlib_10.1.1+ds1.orig.tar.gz
  7000f214d2628f04174822f8048c573f1608194408d7931121595a03f1c18a17 libfmt-dev fmt TERMS LICENSE.rst)
hpsweep_header_library(
  tomlplusplus 3.3 t/tomlplusplus/tomlplusplus_3.4.0+ds.orig.tar.xz
  0ae736e13a49cc8a0aa7799705cf18bd93f5f56624613e6aa554b65fe2d72768 libtomlplusplus-dev tomlplusplus
  TERMS LICENSE)
hpsweep_header_library(
  CLI11 2.1 c/cli11/cli11_2.4.1+ds.orig.tar.xz
  0b8fbf2398875f15f30a675c7f412123a2aaa38df2863e991de72004fd5f1292 libcli11-dev cli11 TERMS LICENSE)
hpsweep_header_library(
  nlohmann_json 3.9 n/nlohmann-json3/nlohmann-json3_3.11.3.orig.tar.gz
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406 nlohmann-json3-dev nlohmann_json
  TERMS LICENSE.MIT)

# hpsweep_plain_headers(NAME HEADER SYSTEM_FOLDER SOURCE_GLOBS FETCH_ARGUMENT...) defines NAME_headers,
# for a library that need not have a CMake package.
function(hpsweep_plain_headers name header system_folder source_globs)
  string(TOUPPER ${name}_INCLUDE_DIR folder)
  if(NOT HPSWEEP_WHEEL)
    find_path(${folder} ${header} PATH_SUFFIXES ${system_folder})
  endif()
  if(NOT ${folder})
    hpsweep_fetch(${name} ${ARGN})
    list(TRANSFORM source_globs PREPEND "${source}")
    file(GLOB ${folder} ${source_globs})
  endif()
  add_library(${name}_headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(${name}_headers INTERFACE ${${folder}})
endfunction()

hpsweep_plain_headers(
  utfcpp utf8.h utf8cpp /source u/utfcpp/utfcpp_4.0.5.orig.tar.gz
  ffc668a310e77607d393f3c18b32715f223da1eac4c4d6e0579a11df8e6b59cf libutfcpp-dev utfcpp TERMS LICENSE)
hpsweep_plain_headers(
  eigen Eigen/Cholesky eigen3 * e/eigen3/eigen3_3.4.0.orig.tar.bz2
  b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626 libeigen3-dev eigen
  TERMS COPYING.MPL2 ONLY */Eigen */COPYING.MPL2)
hpsweep_plain_headers(
  boost boost/version.hpp . "/libs/*/include;/libs/numeric/*/include"
  b/boost1.83/boost1.83_1.83.0.orig.tar.xz
  404df4b4072fc7f2d4483d4fc2d61ff6f554dd80c9a812652684d5952e881c91 libboost-dev libboost-headers
  TERMS LICENSE_1_0.txt ONLY */libs/*/include */LICENSE_1_0.txt)
