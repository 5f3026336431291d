cmake_minimum_required(VERSION 3.25)
project(PLUGIN_NAME LANGUAGES PLUGIN_LANGUAGE)

find_package(tenon 1.0 REQUIRED HINTS "TENON_PREFIX")
tenon_add_plugin(the_plugin PLUGIN_SOURCES)
set_target_properties(the_plugin PROPERTIES OUTPUT_NAME PLUGIN_NAME)
# In C++, to use one of the SDK's libraries:
# target_link_libraries(the_plugin PRIVATE tenon::analysis)

enable_testing()
add_test(NAME PLUGIN_NAME COMMAND
  sh "${PROJECT_SOURCE_DIR}/test.sh" "$<TARGET_FILE:tenon::cli>" "$<TARGET_FILE:the_plugin>")
