tenon_shipped_plugin(pool_planner plumbing tenon::packing tenon::analysis)
set_source_files_properties(packer/valley_search.cpp PROPERTIES COMPILE_OPTIONS -O3)
