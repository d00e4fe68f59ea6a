add_subdirectory(base)

# All that a plugin needs: it reaches the program through virtual calls, and links nothing of it.
add_library(hpsweep_plugin INTERFACE)
add_library(hpsweep::plugin ALIAS hpsweep_plugin)
target_include_directories(hpsweep_plugin INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                    $<INSTALL_INTERFACE:include>)
target_compile_features(hpsweep_plugin INTERFACE cxx_std_20)

add_subdirectory(comm/abi)
hpsweep_folder(core/comm USES core/base LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
hpsweep_folder(core/hdf5 USES core/base LIBRARIES hdf5_library liblzf::liblzf)
hpsweep_folder(core/checkpoint USES core/hdf5 LIBRARIES ZLIB::ZLIB Threads::Threads)
hpsweep_folder(core/data USES core/hdf5 LIBRARIES hdf5_library ZLIB::ZLIB)

if(NCCL_FOUND)
  add_library(hpsweep_nccl MODULE comm/nccl/nccl_gpu.cpp)
  target_link_libraries(hpsweep_nccl PRIVATE hpsweep_base CUDA::cudart NCCL::nccl)
  add_dependencies(product hpsweep_nccl)
endif()

if(LibTorch_FOUND)
  add_library(hpsweep_torch SHARED torch/batches.cpp torch/data_parallel.cpp torch/fused.cpp
                                   torch/generators.cpp torch/layers.cpp torch/replayer.cpp
                                   torch/state.cpp)
  add_library(hpsweep::torch ALIAS hpsweep_torch)
  # PyPI's LibTorch brings the headers of another fmt, which hide those of the one that is linked.
  target_compile_definitions(hpsweep_torch PRIVATE FMT_HEADER_ONLY)
  target_compile_options(hpsweep_torch PRIVATE -fno-math-errno -O3)
  # GCC 13 wrongly finds std::vector<bool>::reserve out of bounds, inside LibTorch's autograd.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^13\\.")
    target_compile_options(hpsweep_torch PRIVATE -Wno-array-bounds -Wno-stringop-overflow
                                                 -Wno-stringop-overread)
  endif()
  target_link_libraries(hpsweep_torch PUBLIC hpsweep_plugin LibTorch::torch PRIVATE hpsweep_base)
  if(LibTorch_CUDA)
    target_sources(hpsweep_torch PRIVATE torch/cuda.cpp torch/cuda_graphs.cpp)
    target_link_libraries(hpsweep_torch PRIVATE CUDA::cudart)
  else()
    target_sources(hpsweep_torch PRIVATE torch/no_cuda.cpp)
  endif()
endif()
