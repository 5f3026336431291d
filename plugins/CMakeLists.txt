# Each folder is one plugin, built from the public SDK as an outsider's would be.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon")

file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tenon_support STATIC ${support_sources})
target_include_directories(tenon_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(tenon_support SYSTEM PUBLIC "${TENON_FLATBUFFERS_INCLUDE}")
target_link_libraries(tenon_support PUBLIC tenon::analysis tenon_fmt)

# Builds the current folder's sources as the plugin that is named after the folder.
function(tenon_shipped_plugin name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  tenon_add_plugin(${name}_plugin ${sources})
  set_target_properties(${name}_plugin PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(${name}_plugin PRIVATE tenon_support)
  add_dependencies(product ${name}_plugin)
  install(TARGETS ${name}_plugin LIBRARY DESTINATION lib/tenon)
endfunction()

file(GLOB plugin_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS plugin_lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
