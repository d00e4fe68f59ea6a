set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The program finds its GPU backend in this folder, and its other files in the folder hpsweep there.
if(SKBUILD)
  set(HPSWEEP_LIBRARY_FOLDER share) # pip install --target drops lib.
else()
  set(HPSWEEP_LIBRARY_FOLDER lib)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${HPSWEEP_LIBRARY_FOLDER})
set(HPSWEEP_MODULE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/hpsweep)

if(HPSWEEP_WHEEL)
  # A plugin brings a C++ library of its own. The two must count uncaught exceptions together.
  add_link_options(-static-libstdc++ LINKER:--gc-sections)
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--export-dynamic-symbol=__cxa_get_globals"
                                       " -Wl,--export-dynamic-symbol=__cxa_get_globals_fast")
  # HDF5 converts 16-bit floats, which the libgcc_s of an older system cannot.
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc")
else()
  set(CMAKE_INSTALL_RPATH $ORIGIN/../${HPSWEEP_LIBRARY_FOLDER} $ORIGIN/..)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()
# The build tree has the same layout. Without this, CMake pads the RPATH with empty entries, which the
# loader takes for the current directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(HPSWEEP_SANITIZE)
  add_compile_options(-fsanitize=${HPSWEEP_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # GCC's manual warns that sanitizers make this warning report correct code.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=${HPSWEEP_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# hpsweep_add_plugin(NAME DIRECTORY LIBRARY SOURCE...) builds DIRECTORY/NAME.so.
function(hpsweep_add_plugin name directory library)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE ${library})
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${directory})
endfunction()
