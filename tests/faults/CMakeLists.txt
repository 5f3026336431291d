add_library(failing_disk MODULE failing_disk.c)
target_link_libraries(failing_disk PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(failing_disk PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(two_contexts two_contexts.cpp)
target_compile_options(two_contexts PRIVATE -O0)
target_link_libraries(two_contexts PRIVATE tenon)
set_target_properties(two_contexts PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
