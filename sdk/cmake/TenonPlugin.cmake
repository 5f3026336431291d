# find_package(tenon) includes this file; in a copy of the SDK, include() it yourself. It gives the
# targets tenon::sdk and tenon::analysis, and the function tenon_add_plugin.
include_guard(GLOBAL)

if(NOT DEFINED tenon_INCLUDE_DIRS)
  get_filename_component(tenon_INCLUDE_DIRS "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  get_filename_component(tenon_ANALYSIS_DIR "${CMAKE_CURRENT_LIST_DIR}/../analysis" ABSOLUTE)
endif()

add_library(tenon::sdk INTERFACE IMPORTED GLOBAL)
set_target_properties(tenon::sdk PROPERTIES SYSTEM OFF)
target_include_directories(tenon::sdk INTERFACE ${tenon_INCLUDE_DIRS})
if(CMAKE_CXX_COMPILER_LOADED)
  target_compile_features(tenon::sdk INTERFACE cxx_std_20)

  # From source, so that it suits whichever compiler and standard library the plugin uses.
  file(GLOB tenon_analysis_sources CONFIGURE_DEPENDS "${tenon_ANALYSIS_DIR}/*.cpp")
  add_library(tenon_analysis STATIC EXCLUDE_FROM_ALL ${tenon_analysis_sources})
  add_library(tenon::analysis ALIAS tenon_analysis)
  target_link_libraries(tenon_analysis PUBLIC tenon::sdk)
  set_target_properties(tenon_analysis PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endif()

# tenon_add_plugin(NAME SOURCE...) builds NAME.so. It exports only its entry point and manifest, so
# that two plugins never share a symbol, and it may have no unresolved ones. Libraries of its own are
# sought beside it, and in `lib` below it.
function(tenon_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tenon::sdk)
  target_link_options(${name} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map" "LINKER:-z,defs")
  set_target_properties(${name} PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    BUILD_RPATH "$ORIGIN;$ORIGIN/lib" INSTALL_RPATH "$ORIGIN;$ORIGIN/lib")
endfunction()
