if(NCCL_FOUND)
  set(HPSWEEP_CUDA_VERSION ${CUDAToolkit_VERSION})
  set(HPSWEEP_NCCL_VERSION ${NCCL_VERSION})
endif()
if(LibTorch_CUDA)
  set(HPSWEEP_TORCH_FLAVOUR " with CUDA")
elseif(LibTorch_FOUND)
  set(HPSWEEP_TORCH_FLAVOUR " for the CPU")
endif()
foreach(library ${MPI_CXX_LIBRARIES})
  if(library MATCHES "/libmpi[^/]*$")
    file(REAL_PATH ${library} HPSWEEP_MPI_LIBRARY)
    break()
  endif()
endforeach()
configure_file(system/version.hpp.in system/version.hpp)

# These folders act on what sweep/ decides.
hpsweep_folder(launcher/system USES core/comm sweep/control)
target_include_directories(hpsweep_system PUBLIC ${PROJECT_BINARY_DIR})
hpsweep_folder(launcher/store USES launcher/system slurm)
hpsweep_folder(launcher/views USES launcher/store core/hdf5 sweep/analysis
               LIBRARIES nlohmann_json::nlohmann_json)
hpsweep_folder(launcher/views/report USES launcher/views LIBRARIES nlohmann_json::nlohmann_json)
hpsweep_folder(launcher/worker/children USES launcher/system
               LIBRARIES re2::re2 nlohmann_json::nlohmann_json)
hpsweep_folder(launcher/code USES launcher/worker/children launcher/store LIBRARIES re2::re2)
hpsweep_folder(launcher/worker/run NAME trial_run USES launcher/code core/checkpoint sweep/run
               LIBRARIES re2::re2)
hpsweep_folder(launcher/worker/runners USES launcher/worker/run LIBRARIES re2::re2 ${CMAKE_DL_LIBS})
hpsweep_folder(launcher/worker USES launcher/worker/runners)
hpsweep_folder(launcher/leader USES launcher/worker launcher/views)
hpsweep_folder(launcher/startup USES launcher/leader core/data)
hpsweep_folder(launcher/commands USES launcher/startup launcher/views/report
               LIBRARIES nlohmann_json::nlohmann_json)

add_executable(hpsweep main.cpp)
target_link_libraries(hpsweep PRIVATE hpsweep_commands CLI11::CLI11)
get_property(mpi_modules GLOBAL PROPERTY HPSWEEP_MPI_MODULES)
add_dependencies(hpsweep ${mpi_modules})

function(make_helper name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  # Sanitizers would write into the trial's log, and their libraries need not be on its path.
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all LINKER:--as-needed)
  set_target_properties(${name} PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${HPSWEEP_MODULE_DIRECTORY}
                                           LIBRARY_OUTPUT_DIRECTORY ${HPSWEEP_MODULE_DIRECTORY})
  add_dependencies(hpsweep ${name})
endfunction()
add_executable(trial-keeper system/keeper/main.cpp system/keeper/keep.cpp)
add_library(keeper MODULE system/keeper/keep.cpp)
add_executable(rank-witness system/witness/main.cpp)
foreach(helper trial-keeper keeper rank-witness)
  make_helper(${helper})
endforeach()

# It is loaded into programs of any age, so it asks for no version of the C library. libdl has dlsym
# before glibc 2.34.
file(GLOB tracer_files CONFIGURE_DEPENDS system/tracer/*.cpp)
add_library(file-tracer SHARED ${tracer_files})
target_include_directories(file-tracer PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(
  file-tracer PRIVATE -O2 -fno-exceptions -fno-sanitize=all -fno-stack-protector -fvisibility=hidden
                      -fvisibility-inlines-hidden -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
target_link_options(file-tracer PRIVATE -fno-sanitize=all -nostdlib LINKER:--no-as-needed)
target_link_libraries(file-tracer PRIVATE -l:libdl.so.2 gcc)
set_target_properties(file-tracer PROPERTIES PREFIX "" SKIP_BUILD_RPATH ON INSTALL_RPATH ""
                                             LIBRARY_OUTPUT_DIRECTORY ${HPSWEEP_MODULE_DIRECTORY})
target_link_libraries(hpsweep_code PRIVATE file-tracer)
set_property(TARGET hpsweep APPEND PROPERTY INSTALL_RPATH $ORIGIN/../${HPSWEEP_LIBRARY_FOLDER}/hpsweep)

# The build tree gets the files that an install has. The client has a folder to itself, which is put
# on a Python trial's path.
file(MAKE_DIRECTORY ${HPSWEEP_MODULE_DIRECTORY})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${HPSWEEP_MODULE_DIRECTORY}/python SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/views/report/page ${HPSWEEP_MODULE_DIRECTORY}/page SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/templates ${HPSWEEP_MODULE_DIRECTORY}/templates SYMBOLIC)

add_dependencies(product hpsweep)
