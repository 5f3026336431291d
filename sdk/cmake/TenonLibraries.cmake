# The SDK's libraries. They are built from source, so that they suit whichever compiler and standard
# library a plugin uses, and only if it links them.

# Compiles the sources of each folder as one unit. Most of a small file's time goes into the same
# headers and templates, so this is about three times as quick. -DTENON_UNITY=OFF keeps them apart.
option(TENON_UNITY "Compile the sources of each of tenon's folders together" ON)
function(tenon_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" DIRECTORY)
    get_filename_component(folder "${folder}" NAME)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TENON_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

function(tenon_source_library name)
  file(GLOB sources CONFIGURE_DEPENDS "${tenon_LIBRARIES_DIR}/${name}/*.cpp")
  add_library(tenon_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  tenon_compile_by_folder(tenon_${name})
  add_library(tenon::${name} ALIAS tenon_${name})
  target_link_libraries(tenon_${name} PUBLIC tenon::sdk)
  set_target_properties(tenon_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

tenon_source_library(analysis)
tenon_source_library(builder)
tenon_source_library(microkernel)

# The others format text with fmt, whose headers an installed SDK brings along.
find_path(TENON_FMT_INCLUDE fmt/format-inl.h HINTS "${tenon_LIBRARIES_DIR}/fmt/include"
  NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH CMAKE_FIND_ROOT_PATH_BOTH)
if(TENON_FMT_INCLUDE)
  tenon_source_library(fmt)
  target_include_directories(tenon_fmt SYSTEM PUBLIC "${TENON_FMT_INCLUDE}")
  foreach(library c_printer gpu packing tensors)
    tenon_source_library(${library})
    target_link_libraries(tenon_${library} PUBLIC tenon::analysis PRIVATE tenon::fmt)
  endforeach()
endif()
