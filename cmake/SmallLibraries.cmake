# Each of these comes from the system, or else is fetched. The libraries' own CMake files are passed
# over, with their options and install rules.

# hpsweep_header_library(PACKAGE LEAST_VERSION ARCHIVE URL SHA256 DEBIAN CONDA)
function(hpsweep_header_library package least)
  set(target ${package}::${package})
  find_package(${package} ${least} QUIET GLOBAL)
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
  fmt 9 fmt-9.1.0.zip https://github.com/fmtlib/fmt/releases/download/9.1.0/fmt-9.1.0.zip
  cceb4cb9366e18a5742128cb3524ce5f50e88b476f1e54737a47ffdf4df4c996 libfmt-dev fmt)
hpsweep_header_library(
  tomlplusplus 3.3 tomlplusplus-3.3.0.tar.gz https://github.com/marzer/tomlplusplus/archive/v3.3.0.tar.gz
  fc1a5eb410f3c67e90e5ad1264a1386d020067cfb01b633cc8c0441789aa6cf2 libtomlplusplus-dev tomlplusplus)
hpsweep_header_library(
  CLI11 2.1 CLI11-2.1.2.tar.gz https://github.com/CLIUtils/CLI11/archive/v2.1.2.tar.gz
  26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb libcli11-dev cli11)
hpsweep_header_library(
  nlohmann_json 3.9 json-3.11.2.tar.gz https://github.com/nlohmann/json/archive/v3.11.2.tar.gz
  d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273 nlohmann-json3-dev nlohmann_json)

find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp)
set(source ${UTFCPP_INCLUDE_DIR})
if(NOT source)
  hpsweep_fetch(utfcpp utfcpp-3.2.4.tar.gz https://github.com/nemtrif/utfcpp/archive/refs/tags/v3.2.4.tar.gz
                fde21a4c519eed25f095a1cd8490167409cc70d7b5e9c38756142e588ccb7c7e libutfcpp-dev utfcpp)
  string(APPEND source /source)
endif()
add_library(utfcpp INTERFACE IMPORTED GLOBAL)
target_include_directories(utfcpp INTERFACE ${source})

find_package(liblzf QUIET GLOBAL)
if(NOT TARGET liblzf::liblzf)
  hpsweep_fetch(liblzf liblzf-3.6.tar.gz http://dist.schmorp.de/liblzf/liblzf-3.6.tar.gz
                9c5de01f7b9ccae40c3f619d26a7abec9986c06c36d260c179cedd04b89fb46a liblzf-dev liblzf)
  add_library(fetched_lzf STATIC ${source}/lzf_d.c)
  target_include_directories(fetched_lzf SYSTEM PUBLIC ${source})
  target_compile_options(fetched_lzf PRIVATE -w)
  add_library(liblzf::liblzf ALIAS fetched_lzf)
endif()

find_path(BOOST_INCLUDE_DIR boost/version.hpp)
set(source ${BOOST_INCLUDE_DIR})
if(NOT source)
  hpsweep_fetch(boost boost_1_81_0.tar.bz2 https://archives.boost.io/release/1.81.0/source/boost_1_81_0.tar.bz2
                71feeed900fbccca04a3b4f2f84a7c217186f28a940ed8b7ed4725986baf99fa libboost-dev
                libboost-headers boost_1_81_0/boost)
endif()
add_library(boost_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(boost_headers INTERFACE ${source})

find_path(EIGEN_INCLUDE_DIR Eigen/Cholesky PATH_SUFFIXES eigen3)
set(source ${EIGEN_INCLUDE_DIR})
if(NOT source)
  hpsweep_fetch(eigen eigen-3.4.0.tar.bz2 https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
                b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626 libeigen3-dev eigen
                eigen-3.4.0/Eigen)
endif()
add_library(eigen_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(eigen_headers INTERFACE ${source})

find_package(re2 QUIET)
if(NOT TARGET re2::re2)
  # Debian's has no CMake package. This version is the last line that needs no Abseil.
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND AND NOT CMAKE_DISABLE_FIND_PACKAGE_re2)
    pkg_check_modules(re2 QUIET IMPORTED_TARGET re2)
  endif()
  if(TARGET PkgConfig::re2)
    # Without its compile options, which ask for C++11.
    set_target_properties(PkgConfig::re2 PROPERTIES INTERFACE_COMPILE_OPTIONS "")
    add_library(re2::re2 ALIAS PkgConfig::re2)
  else()
    hpsweep_fetch(re2 re2-2022-06-01.tar.gz https://github.com/google/re2/archive/refs/tags/2022-06-01.tar.gz
                  f89c61410a072e5cbcf8c27e3a778da7d6fd2f2b5b1445cd4f4508bee946ab0f libre2-dev re2)
    file(GLOB sources ${source}/re2/*.cc)
    add_library(fetched_re2 STATIC ${sources} ${source}/util/rune.cc ${source}/util/strutil.cc)
    set_target_properties(fetched_re2 PROPERTIES UNITY_BUILD OFF)
    target_include_directories(fetched_re2 SYSTEM PUBLIC ${source})
    target_compile_options(fetched_re2 PRIVATE -w)
    add_library(re2::re2 ALIAS fetched_re2)
  endif()
endif()

find_package(Hwloc QUIET)
if(NOT Hwloc_FOUND)
  hpsweep_fetch(hwloc hwloc-2.9.0.tar.gz https://download.open-mpi.org/release/hwloc/v2.9/hwloc-2.9.0.tar.gz
                9d7d3450e0a5fea4cb80ca07dc8db939abb7ab62e2a7bb27f9376447658738ec libhwloc-dev libhwloc)
  set(prefix ${PROJECT_BINARY_DIR}/hwloc)
  file(MAKE_DIRECTORY ${prefix}/include)
  include(ExternalProject)
  # Its symbols are renamed, since MPI brings an hwloc of its own.
  ExternalProject_Add(
    fetched_hwloc SOURCE_DIR ${source}
    CONFIGURE_COMMAND ${source}/configure --quiet CC=${CMAKE_C_COMPILER} --prefix=${prefix}
                      --libdir=${prefix}/lib --enable-static --disable-shared --with-pic --disable-io
                      --disable-libxml2 --disable-libudev --with-hwloc-symbol-prefix=hpsweep_
    BUILD_COMMAND make -s -C hwloc install
    INSTALL_COMMAND make -s -C include install
    BUILD_BYPRODUCTS ${prefix}/lib/libhwloc.a)
  add_library(Hwloc::hwloc STATIC IMPORTED)
  set_target_properties(Hwloc::hwloc PROPERTIES IMPORTED_LOCATION ${prefix}/lib/libhwloc.a
                                                INTERFACE_INCLUDE_DIRECTORIES ${prefix}/include)
  add_dependencies(Hwloc::hwloc fetched_hwloc)
endif()
