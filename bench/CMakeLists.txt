find_package(benchmark REQUIRED)

add_executable(tenon_bench models.cpp)
target_link_libraries(tenon_bench PRIVATE tenon tenon_fmt benchmark::benchmark)
target_compile_definitions(tenon_bench PRIVATE
  TENON_PEER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/litert_peer.py"
  TENON_CLI="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenon")

add_executable(allocator_bench allocators.cpp)
target_link_libraries(allocator_bench PRIVATE mock_device tenon_fmt benchmark::benchmark ${CMAKE_DL_LIBS})
