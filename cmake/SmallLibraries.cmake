# Each of these comes from the system, or else is fetched. Where there is no network, point
# FETCHCONTENT_SOURCE_DIR_<NAME> at a copy of its source.
include(FetchContent)

# Sets `source`. The libraries' own CMake files are passed over, with their options and install rules.
macro(hpsweep_fetch name)
  message(STATUS "${name} was not found, and is fetched; or install it, as docs/install.md says")
  FetchContent_Declare(${name} ${ARGN} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(source ${${name}_SOURCE_DIR})
endmacro()

function(hpsweep_header_library package target repository tag)
  find_package(${package} ${ARGN} QUIET GLOBAL)
  if(NOT TARGET ${target})
    string(TOLOWER ${package} name)
    hpsweep_fetch(${name} GIT_REPOSITORY https://github.com/${repository} GIT_TAG ${tag} GIT_SHALLOW ON)
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${source}/include)
    if(name STREQUAL fmt)
      target_compile_definitions(${target} INTERFACE FMT_HEADER_ONLY)
    endif()
  endif()
endfunction()

hpsweep_header_library(fmt fmt::fmt fmtlib/fmt 9.1.0 9)
hpsweep_header_library(tomlplusplus tomlplusplus::tomlplusplus marzer/tomlplusplus v3.3.0 3.3)
hpsweep_header_library(CLI11 CLI11::CLI11 CLIUtils/CLI11 v2.1.2 2.1)
hpsweep_header_library(nlohmann_json nlohmann_json::nlohmann_json nlohmann/json v3.11.2 3.9)

find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp)
set(source ${UTFCPP_INCLUDE_DIR})
if(NOT source)
  hpsweep_fetch(utfcpp GIT_REPOSITORY https://github.com/nemtrif/utfcpp GIT_TAG v3.2.3 GIT_SHALLOW ON)
  string(APPEND source /source)
endif()
add_library(utfcpp INTERFACE IMPORTED GLOBAL)
target_include_directories(utfcpp INTERFACE ${source})

find_package(liblzf QUIET GLOBAL)
if(NOT TARGET liblzf::liblzf)
  hpsweep_fetch(liblzf URL http://dist.schmorp.de/liblzf/liblzf-3.6.tar.gz
                URL_HASH SHA256=9c5de01f7b9ccae40c3f619d26a7abec9986c06c36d260c179cedd04b89fb46a
                DOWNLOAD_EXTRACT_TIMESTAMP ON)
  add_library(fetched_lzf STATIC ${source}/lzf_d.c)
  target_include_directories(fetched_lzf SYSTEM PUBLIC ${source})
  target_compile_options(fetched_lzf PRIVATE -w)
  add_library(liblzf::liblzf ALIAS fetched_lzf)
endif()

find_path(BOOST_INCLUDE_DIR boost/version.hpp)
set(source ${BOOST_INCLUDE_DIR})
if(NOT source)
  hpsweep_fetch(boost URL https://archives.boost.io/release/1.81.0/source/boost_1_81_0.tar.bz2
                DOWNLOAD_EXTRACT_TIMESTAMP ON)
endif()
add_library(boost_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(boost_headers INTERFACE ${source})

find_path(EIGEN_INCLUDE_DIR Eigen/Cholesky PATH_SUFFIXES eigen3)
set(source ${EIGEN_INCLUDE_DIR})
if(NOT source)
  hpsweep_fetch(eigen GIT_REPOSITORY https://gitlab.com/libeigen/eigen GIT_TAG 3.4.0 GIT_SHALLOW ON)
endif()
add_library(eigen_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(eigen_headers INTERFACE ${source})

find_package(muparser 2.3.3 QUIET GLOBAL)
if(NOT TARGET muparser::muparser)
  hpsweep_fetch(muparser GIT_REPOSITORY https://github.com/beltoforion/muparser GIT_TAG v2.3.4 GIT_SHALLOW ON)
  file(GLOB sources ${source}/src/muParser*.cpp)
  list(FILTER sources EXCLUDE REGEX "muParser(DLL|Int|Test).cpp$")
  add_library(fetched_muparser STATIC ${sources})
  set_target_properties(fetched_muparser PROPERTIES UNITY_BUILD OFF)
  target_include_directories(fetched_muparser SYSTEM PUBLIC ${source}/include)
  target_compile_definitions(fetched_muparser PUBLIC MUPARSER_STATIC)
  target_compile_options(fetched_muparser PRIVATE -w)
  add_library(muparser::muparser ALIAS fetched_muparser)
endif()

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
    hpsweep_fetch(re2 GIT_REPOSITORY https://github.com/google/re2 GIT_TAG 2022-06-01 GIT_SHALLOW ON)
    file(GLOB sources ${source}/re2/*.cc)
    add_library(fetched_re2 STATIC ${sources} ${source}/util/rune.cc ${source}/util/strutil.cc)
    target_include_directories(fetched_re2 SYSTEM PUBLIC ${source})
    target_compile_options(fetched_re2 PRIVATE -w)
    add_library(re2::re2 ALIAS fetched_re2)
  endif()
endif()

find_package(Hwloc QUIET)
if(NOT Hwloc_FOUND)
  hpsweep_fetch(hwloc URL https://download.open-mpi.org/release/hwloc/v2.9/hwloc-2.9.0.tar.bz2
                DOWNLOAD_EXTRACT_TIMESTAMP ON)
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
