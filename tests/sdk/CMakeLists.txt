tenon_add_plugin(broken broken_plugins.cpp)
target_compile_options(broken PRIVATE -O0)
set_target_properties(broken PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# The tests build the templates as an outsider would. This is only so that the linter sees them.
file(GLOB templates "${PROJECT_SOURCE_DIR}/sdk/templates/*/plugin.c*")
add_library(template_sources OBJECT EXCLUDE_FROM_ALL ${templates})
target_link_libraries(template_sources PRIVATE tenon::sdk)
