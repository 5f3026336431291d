# Each folder with a manifest is one plugin, built from the SDK as an outsider's would be. To show
# that, this folder also builds by itself, against an installed tenon.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(tenon_plugins LANGUAGES C CXX)
  find_package(tenon REQUIRED)
  add_custom_target(product)
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon")

find_path(TENON_UTF8_INCLUDE utf8cpp/utf8.h REQUIRED)
include_directories(SYSTEM "${TENON_UTF8_INCLUDE}")

add_subdirectory(plumbing)

# Builds the current folder as the plugin that is named after it, with these libraries.
function(tenon_shipped_plugin name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  tenon_add_plugin(${name}_plugin MANIFEST manifest.toml ${sources})
  set_target_properties(${name}_plugin PROPERTIES OUTPUT_NAME ${name})
  tenon_compile_by_folder(${name}_plugin)
  # A plugin includes its own headers as "NAME/file.hpp".
  target_include_directories(${name}_plugin PRIVATE ..)
  target_link_libraries(${name}_plugin PRIVATE ${ARGN} tenon::fmt)
  add_dependencies(product ${name}_plugin)
  install(TARGETS ${name}_plugin LIBRARY DESTINATION lib/tenon)
endfunction()

# Gives a plugin the header "NAME.hpp", with the text of each file as a constant: page.js as page_js.
function(tenon_embed_files plugin name)
  foreach(file IN LISTS ARGN)
    file(READ "${file}" text)
    cmake_path(GET file FILENAME constant)
    string(MAKE_C_IDENTIFIER "${constant}" constant)
    string(APPEND definitions "inline constexpr char ${constant}[] = R\"part(${text})part\";\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  endforeach()
  file(CONFIGURE OUTPUT "${plugin}_plugin_generated/${name}.hpp" CONTENT "#pragma once\n@definitions@" @ONLY)
endfunction()

# Puts files that a plugin reads at run time in a folder of its name, beside its library.
function(tenon_ship_files plugin)
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    configure_file("${file}" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${plugin}/${name}" COPYONLY)
  endforeach()
  install(FILES ${ARGN} DESTINATION lib/tenon/${plugin})
endfunction()

file(GLOB manifests CONFIGURE_DEPENDS */*/manifest.toml)
foreach(manifest IN LISTS manifests)
  cmake_path(GET manifest PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
