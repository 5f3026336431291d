tenon_add_plugin(broken broken_plugins.cpp)
target_compile_options(broken PRIVATE -O0)
set_target_properties(broken PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# The tests build the templates as an outsider would. This is only so that the linter sees them.
file(GLOB templates "${PROJECT_SOURCE_DIR}/sdk/templates/*/plugin.c*")
add_library(template_sources OBJECT EXCLUDE_FROM_ALL ${templates})
target_link_libraries(template_sources PRIVATE tenon::sdk)

add_executable(analysis_tests function_names_test.cpp nests_test.cpp)
target_include_directories(analysis_tests PRIVATE ../framework)
target_compile_definitions(analysis_tests PRIVATE PROBE_FOLDER="$<TARGET_FILE_DIR:probe>")
target_compile_options(analysis_tests PRIVATE -O0)
target_link_libraries(analysis_tests PRIVATE tenon tenon::analysis GTest::gtest_main)
add_dependencies(analysis_tests probe)
add_test(NAME sdk/analyses COMMAND analysis_tests --gtest_brief=1)
