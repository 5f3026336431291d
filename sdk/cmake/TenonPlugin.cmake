# find_package(tenon) includes this file; in a copy of the SDK, include() it yourself. It gives the
# target tenon::sdk, the SDK's libraries, and the function tenon_add_plugin.
include_guard(GLOBAL)

if(NOT DEFINED tenon_INCLUDE_DIRS)
  get_filename_component(tenon_INCLUDE_DIRS "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  get_filename_component(tenon_LIBRARIES_DIR "${CMAKE_CURRENT_LIST_DIR}/../libraries" ABSOLUTE)
endif()

add_library(tenon::sdk INTERFACE IMPORTED GLOBAL)
set_target_properties(tenon::sdk PROPERTIES SYSTEM OFF)
target_include_directories(tenon::sdk INTERFACE ${tenon_INCLUDE_DIRS})
if(CMAKE_CXX_COMPILER_LOADED)
  target_compile_features(tenon::sdk INTERFACE cxx_std_20)
  # A host that has chosen its C++ standard keeps it. Others get the one that all headers suit.
  set(tenon_HOST_FEATURES "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:CXX_STANDARD>>>:cxx_std_20>")
  include("${CMAKE_CURRENT_LIST_DIR}/TenonLibraries.cmake")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/TenonManifest.cmake")

# tenon_add_plugin(NAME [MANIFEST FILE] SOURCE...) builds NAME.so. It exports only its entry point
# and manifest, so that two plugins never share a symbol, and it may have no unresolved ones.
# Libraries of its own are sought beside it, and in `lib` below it.
#
# With MANIFEST, that file is embedded, and "views.hpp" has a typed view of each kind in it.
function(tenon_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" MANIFEST "")
  add_library(${name} MODULE ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE tenon::sdk)
  target_link_options(${name} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map" "LINKER:-z,defs")
  set_target_properties(${name} PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    BUILD_RPATH "$ORIGIN;$ORIGIN/lib" INSTALL_RPATH "$ORIGIN;$ORIGIN/lib")
  if(arg_MANIFEST)
    set(generated "${CMAKE_CURRENT_BINARY_DIR}/${name}_generated")
    tenon_embed_manifest(${name} "${arg_MANIFEST}" "${generated}")
    tenon_write_views("${arg_MANIFEST}" "${generated}/views.hpp")
    target_include_directories(${name} SYSTEM PRIVATE "${generated}")
  endif()
endfunction()
