add_library(failing_disk MODULE failing_disk.c)
target_link_libraries(failing_disk PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(failing_disk PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

foreach(host two_contexts careless_host)
  add_executable(${host} ${host}.cpp)
  target_compile_options(${host} PRIVATE -O0)
  target_link_libraries(${host} PRIVATE tenon)
  set_target_properties(${host} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()
