# Named pipelines are sought in plugin folders, so the shipped ones go beside the shipped plugins.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tenon")
file(GLOB pipelines CONFIGURE_DEPENDS *.toml)
foreach(pipeline IN LISTS pipelines)
  configure_file("${pipeline}" "${PROJECT_BINARY_DIR}/lib/tenon/" COPYONLY)
endforeach()
