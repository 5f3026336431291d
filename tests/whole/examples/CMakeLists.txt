# The tests build the examples as an outsider would. This is only so that the linter sees them.
add_library(example_sources OBJECT EXCLUDE_FROM_ALL
  "${PROJECT_SOURCE_DIR}/examples/host/classify.c"
  "${PROJECT_SOURCE_DIR}/examples/host/classify.cpp"
  "${PROJECT_SOURCE_DIR}/examples/plugins/accelerator/driver.c"
  "${PROJECT_SOURCE_DIR}/examples/plugins/accelerator/offload.cpp"
  "${PROJECT_SOURCE_DIR}/examples/plugins/reciprocal/reciprocal.c")
target_link_libraries(example_sources PRIVATE tenon::sdk)

file(GLOB opencl_sources "${PROJECT_SOURCE_DIR}/examples/plugins/opencl/*.cpp")
target_sources(example_sources PRIVATE ${opencl_sources})
