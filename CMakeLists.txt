cmake_minimum_required(VERSION 3.25)
project(tenon VERSION 1.0.0 LANGUAGES C CXX
  DESCRIPTION "A small tensor compiler that specialises in memory")

option(TENON_WERROR "Treat warnings in the product's own source as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(TENON_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra)
if(TENON_SANITIZE)
  add_compile_options(-O0 -g1 -fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()

include(cmake/QuickBuild.cmake)
include(sdk/cmake/TenonPlugin.cmake)
include(cmake/Dependencies.cmake)

# The SDK has typed views of the shipped kinds: <tenon/draft/kinds/PLUGIN.hpp>.
file(GLOB manifests CONFIGURE_DEPENDS plugins/*/*/manifest.toml)
foreach(manifest IN LISTS manifests)
  file(STRINGS "${manifest}" kinds REGEX "^\\[kind")
  string(REGEX REPLACE ".*/([^/]+)/manifest.toml" "\\1" plugin "${manifest}")
  if(kinds)
    tenon_write_views("${manifest}" "${PROJECT_BINARY_DIR}/include/tenon/draft/kinds/${plugin}.hpp")
  endif()
endforeach()
target_include_directories(tenon::sdk SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/include")

# The library, the command and the plugins, without tests and benchmarks.
add_custom_target(product DEPENDS tenon_cli)

set(CMAKE_COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
set_target_properties(tenon_analysis tenon_builder tenon_c_printer tenon_gpu tenon_packing
  tenon_microkernel tenon_tensors PROPERTIES COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
add_subdirectory(framework)
add_subdirectory(plugins)
add_subdirectory(pipelines)
tenon_share_precompiled_headers()
tenon_optimize_cold_code_less()
set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
include(cmake/Install.cmake)

if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(EXISTS "${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt")
    add_subdirectory(bench)
  endif()
endif()
