tenon_add_plugin(emitters_fixture emitters_fixture.cpp)
set_target_properties(emitters_fixture PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/plugins")
