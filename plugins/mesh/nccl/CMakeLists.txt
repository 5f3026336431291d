# Only the headers are needed: the libraries are opened at run time.
find_path(TENON_NCCL_INCLUDE nccl.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_path(TENON_NCCL_CUDA_INCLUDE cuda.h HINTS "${TENON_NCCL_INCLUDE}" ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include)
if(NOT TENON_NCCL_INCLUDE OR NOT TENON_NCCL_CUDA_INCLUDE)
  message(NOTICE "The plugin nccl is left out: nccl.h and cuda.h were not both found.")
  return()
endif()
tenon_shipped_plugin(nccl)
target_include_directories(nccl_plugin SYSTEM PRIVATE "${TENON_NCCL_INCLUDE}" "${TENON_NCCL_CUDA_INCLUDE}")
target_link_libraries(nccl_plugin PRIVATE ${CMAKE_DL_LIBS})
