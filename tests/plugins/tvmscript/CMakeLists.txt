tenon_add_plugin(script_test_plugin foreign_kinds.cpp random_module.cpp)
set_target_properties(script_test_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/plugins")
