find_package(MPI QUIET COMPONENTS C)
if(TARGET nccl_plugin AND MPI_C_FOUND)
  add_library(nccl_stand_in MODULE nccl_stand_in.cpp)
  target_include_directories(nccl_stand_in SYSTEM PRIVATE "${TENON_NCCL_INCLUDE}" "${TENON_NCCL_CUDA_INCLUDE}")
  target_compile_definitions(nccl_stand_in PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(nccl_stand_in PRIVATE MPI::MPI_C)
  set_target_properties(nccl_stand_in PROPERTIES
    PREFIX "" CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endif()

tenon_add_plugin(far far_device.cpp)
target_compile_options(far PRIVATE -O0)
set_target_properties(far PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/plugins")
