find_package(benchmark REQUIRED)

add_executable(tenon_bench models.cpp)
target_link_libraries(tenon_bench PRIVATE tenon tenon_fmt benchmark::benchmark)
target_compile_definitions(tenon_bench PRIVATE
  TENON_PEER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/litert_peer.py"
  TENON_CLI="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenon")

add_executable(allocator_bench allocators.cpp)
target_link_libraries(allocator_bench PRIVATE mock_device tenon_fmt benchmark::benchmark ${CMAKE_DL_LIBS})

tenon_add_plugin(abi_plugin abi_plugin.cpp)
set_target_properties(abi_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_executable(abi_bench abi.cpp)
target_link_libraries(abi_bench PRIVATE tenon_kernel)
target_compile_definitions(abi_bench PRIVATE ABI_PLUGIN="$<TARGET_FILE:abi_plugin>")
add_dependencies(abi_bench abi_plugin)
