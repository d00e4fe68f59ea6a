# Finds LibTorch under CMAKE_PREFIX_PATH or LibTorch_ROOT, or else inside python3's PyTorch, and
# defines LibTorch::torch. PyTorch's own package fails without nvcc when it is a CUDA build; here
# such a build then serves the CPU alone. LibTorch_CUDA says whether it can use a GPU.
find_path(LibTorch_INCLUDE_DIR torch/csrc/api/include/torch/torch.h)
if(NOT LibTorch_INCLUDE_DIR)
  execute_process(
    COMMAND python3 -c "import importlib.util as u; print(u.find_spec('torch').origin)"
    OUTPUT_VARIABLE libtorch_module OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  get_filename_component(libtorch_package "${libtorch_module}" DIRECTORY)
  find_path(LibTorch_INCLUDE_DIR torch/csrc/api/include/torch/torch.h HINTS ${libtorch_package}/include)
endif()

foreach(name c10 torch_cpu c10_cuda torch_cuda)
  find_library(LibTorch_${name} ${name} HINTS ${LibTorch_INCLUDE_DIR}/../lib NO_DEFAULT_PATH)
endforeach()
foreach(header headeronly/version.h csrc/api/include/torch/version.h)
  if(NOT LibTorch_VERSION AND EXISTS ${LibTorch_INCLUDE_DIR}/torch/${header})
    file(STRINGS ${LibTorch_INCLUDE_DIR}/torch/${header} libtorch_parts
         REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
    list(TRANSFORM libtorch_parts REPLACE "[^0-9]" "")
    list(JOIN libtorch_parts . LibTorch_VERSION)
  endif()
endforeach()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch REQUIRED_VARS LibTorch_torch_cpu LibTorch_c10
                                  VERSION_VAR LibTorch_VERSION)

if(LibTorch_FOUND AND NOT TARGET LibTorch::torch)
  add_library(LibTorch::torch INTERFACE IMPORTED)
  target_include_directories(LibTorch::torch INTERFACE ${LibTorch_INCLUDE_DIR}
                             ${LibTorch_INCLUDE_DIR}/torch/csrc/api/include)
  target_link_libraries(LibTorch::torch INTERFACE ${LibTorch_torch_cpu} ${LibTorch_c10})
  # CMake leaves this out of an installed path if it is inside the source tree, as ./dev's is.
  get_filename_component(libtorch_folder ${LibTorch_torch_cpu} DIRECTORY)
  target_link_options(LibTorch::torch INTERFACE LINKER:-rpath,${libtorch_folder})
  if(LibTorch_torch_cuda)
    find_package(CUDAToolkit QUIET)
  endif()
  if(LibTorch_torch_cuda AND CUDAToolkit_FOUND)
    set(LibTorch_CUDA ON)
    target_include_directories(LibTorch::torch INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
    # Nothing calls it by name: it registers its kernels when it is loaded.
    target_link_libraries(LibTorch::torch INTERFACE ${LibTorch_c10_cuda}
                          -Wl,--push-state,--no-as-needed,${LibTorch_torch_cuda},--pop-state)
  endif()
endif()
