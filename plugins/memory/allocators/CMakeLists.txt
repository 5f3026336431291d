tenon_shipped_plugin(allocators plumbing)
if(NOT TENON_SANITIZE)
  target_compile_options(allocators_plugin PRIVATE -O3)
endif()
