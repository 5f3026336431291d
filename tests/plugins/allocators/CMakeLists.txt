tenon_add_plugin(mock mock_plugin.cpp)
set_target_properties(mock PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/plugins")

# The mock device, for these tests and for the benchmark.
add_library(mock_device INTERFACE)
target_include_directories(mock_device INTERFACE .)
target_compile_definitions(mock_device INTERFACE MOCK_FOLDER="$<TARGET_FILE_DIR:mock>")
target_link_libraries(mock_device INTERFACE tenon)
add_dependencies(mock_device mock allocators_plugin)

add_executable(allocator_tests heap_test.cpp model_test.cpp)
target_compile_options(allocator_tests PRIVATE -O1)
target_link_libraries(allocator_tests PRIVATE mock_device GTest::gmock GTest::gtest_main)
add_test(NAME plugins/allocators/unit COMMAND allocator_tests --gtest_brief=1)
