# Libraries with code. Each comes from the system, or else is fetched and linked statically.
include(ExternalProject)

# hpsweep_compile(TARGET FILE...) passes over the library's own build, with its options and install rules.
function(hpsweep_compile target)
  string(MAKE_C_IDENTIFIER fetched_${target} name)
  add_library(${name} STATIC ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${name} SYSTEM PUBLIC ${source})
  target_compile_options(${name} PRIVATE -w)
  add_library(${target} ALIAS ${name})
endfunction()

# hpsweep_build(TARGET NAME EXTERNAL_PROJECT_ARGUMENT...) runs the library's own build, which is to
# install libNAME.a into <INSTALL_DIR>.
function(hpsweep_build target name)
  set(prefix ${PROJECT_BINARY_DIR}/fetched/${name}/installed)
  file(MAKE_DIRECTORY ${prefix}/include)
  ExternalProject_Add(fetched_${name} SOURCE_DIR ${source} INSTALL_DIR ${prefix}
                      BUILD_BYPRODUCTS ${prefix}/lib/lib${name}.a ${ARGN})
  add_library(${target} STATIC IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${prefix}/lib/lib${name}.a
                                             INTERFACE_INCLUDE_DIRECTORIES ${prefix}/include)
  add_dependencies(${target} fetched_${name})
endfunction()

hpsweep_find(ZLIB)
if(NOT ZLIB_FOUND)
  hpsweep_fetch(zlib z/zlib/zlib_1.3.dfsg+really1.3.1.orig.tar.gz
                60dd315c07f616887caa029408308a018ace66e3d142726a97db164b3b8f69fb zlib1g-dev zlib
                TERMS LICENSE)
  if(source)
    file(GLOB files ${source}/*.c)
    hpsweep_compile(ZLIB::ZLIB ${files})
    target_compile_definitions(fetched_ZLIB__ZLIB PRIVATE HAVE_UNISTD_H)
    set(ZLIB_INCLUDE_DIRS ${source})
    set(ZLIB_LIBRARIES $<TARGET_FILE:ZLIB::ZLIB>)
    set(zlib_target fetched_ZLIB__ZLIB)
  endif()
endif()

hpsweep_find(liblzf)
if(NOT TARGET liblzf::liblzf)
  hpsweep_fetch(liblzf libl/liblzf/liblzf_3.6.orig.tar.gz
                9c5de01f7b9ccae40c3f619d26a7abec9986c06c36d260c179cedd04b89fb46a liblzf-dev liblzf
                TERMS LICENSE)
  if(source)
    hpsweep_compile(liblzf::liblzf ${source}/lzf_d.c)
  endif()
endif()

hpsweep_find(re2)
hpsweep_find(PkgConfig)
if(NOT TARGET re2::re2 AND PKG_CONFIG_FOUND AND NOT CMAKE_DISABLE_FIND_PACKAGE_re2)
  pkg_check_modules(re2 QUIET IMPORTED_TARGET re2) # Debian's has no CMake package.
  if(TARGET PkgConfig::re2)
    # Without its compile options, which ask for C++11.
    set_target_properties(PkgConfig::re2 PROPERTIES INTERFACE_COMPILE_OPTIONS "")
    add_library(re2::re2 ALIAS PkgConfig::re2)
  endif()
endif()
if(NOT TARGET re2::re2)
  # Later versions need Abseil. Debian's copy of this one lacks the generated tables of characters.
  hpsweep_fetch(re2_tables r/re2/re2_20240702.orig.tar.gz
                eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b libre2-dev re2
                TERMS LICENSE ONLY */LICENSE */re2/*_groups.cc */re2/*_casefold.cc)
  file(GLOB tables ${source}/re2/*.cc)
  hpsweep_fetch(re2 r/re2/re2_20220601+dfsg.orig.tar.xz
                3bc61251da3b0b97be40a8a127818c517c62516e4eda11fc901d29496663df54 libre2-dev re2
                TERMS LICENSE)
  if(source)
    file(GLOB files ${source}/re2/*.cc)
    hpsweep_compile(re2::re2 ${files} ${tables} ${source}/util/rune.cc ${source}/util/strutil.cc)
  endif()
endif()

hpsweep_find(Hwloc)
if(NOT Hwloc_FOUND)
  hpsweep_fetch(hwloc h/hwloc/hwloc_2.12.0.orig.tar.bz2
                06a0a2bdc0a5714e839164683846a0e936a896213758e9d37e49e232b89c58d4 libhwloc-dev libhwloc
                TERMS COPYING)
  if(source)
    # Its symbols are renamed, since MPI brings an hwloc of its own.
    hpsweep_build(
      Hwloc::hwloc hwloc
      CONFIGURE_COMMAND ${source}/configure --quiet CC=${CMAKE_C_COMPILER} --prefix=<INSTALL_DIR>
                        --libdir=<INSTALL_DIR>/lib --enable-static --disable-shared --with-pic --disable-io
                        --disable-libxml2 --disable-libudev --with-hwloc-symbol-prefix=hpsweep_
      BUILD_COMMAND make -s -C hwloc install
      INSTALL_COMMAND make -s -C include install)
  endif()
endif()

hpsweep_find(HDF5 COMPONENTS C)
if(HDF5_FOUND AND NOT HDF5_VERSION VERSION_LESS 1.10.7)
  add_library(hdf5_library INTERFACE IMPORTED GLOBAL)
  target_link_libraries(hdf5_library INTERFACE HDF5::HDF5)
  if(HDF5_IS_PARALLEL)
    target_link_libraries(hdf5_library INTERFACE MPI::MPI_CXX)
  endif()
else()
  hpsweep_fetch(hdf5 h/hdf5/hdf5_1.14.5+repack.orig.tar.gz
                71cdb04c151ef4e8a7f88907adfc4f3b75afd44e96fbd55775e1c9d7c4e7c112 libhdf5-dev hdf5
                TERMS COPYING)
  if(source)
    list(GET ZLIB_LIBRARIES 0 zlib_file)
    list(GET ZLIB_INCLUDE_DIRS 0 zlib_headers)
    hpsweep_build(
      hdf5_library hdf5
      DEPENDS ${zlib_target}
      CMAKE_ARGS --log-level=WARNING -Wno-dev -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
                 -DCMAKE_C_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
                 -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR>
                 -DCMAKE_INSTALL_MESSAGE=NEVER -DCMAKE_POSITION_INDEPENDENT_CODE=ON
                 -DHDF5_INSTALL_LIB_DIR=lib -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF
                 -DHDF5_BUILD_EXAMPLES=OFF -DHDF5_BUILD_HL_LIB=OFF -DHDF5_BUILD_TOOLS=OFF
                 -DHDF5_BUILD_UTILS=OFF -DHDF5_DISABLE_COMPILER_WARNINGS=ON -DHDF5_ENABLE_EMBEDDED_LIBINFO=OFF
                 -DHDF5_ENABLE_SZIP_SUPPORT=OFF -DHDF5_ENABLE_Z_LIB_SUPPORT=ON
                 -DZLIB_LIBRARY=${zlib_file} -DZLIB_INCLUDE_DIR=${zlib_headers})
    target_link_libraries(hdf5_library INTERFACE ZLIB::ZLIB m ${CMAKE_DL_LIBS})
  endif()
endif()
