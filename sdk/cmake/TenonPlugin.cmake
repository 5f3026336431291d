# include() this file to get the target tenon::sdk and the function tenon_add_plugin.
include_guard(GLOBAL)

add_library(tenon_sdk INTERFACE)
add_library(tenon::sdk ALIAS tenon_sdk)
target_include_directories(tenon_sdk INTERFACE "${CMAKE_CURRENT_LIST_DIR}/../include")
if(CMAKE_CXX_COMPILER_LOADED)
  target_compile_features(tenon_sdk INTERFACE cxx_std_20)
endif()

# tenon_add_plugin(NAME SOURCE...) builds NAME.so. It exports only its entry point and manifest, so
# that two plugins never share a symbol, and it may have no unresolved ones.
function(tenon_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tenon::sdk)
  target_link_options(${name} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map" "LINKER:-z,defs")
  set_target_properties(${name} PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()
