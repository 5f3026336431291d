tenon_shipped_plugin(pool_planner)
target_include_directories(pool_planner_plugin PRIVATE .)
set_source_files_properties(packer/valley_search.cpp PROPERTIES COMPILE_OPTIONS -O3)
