tenon_shipped_plugin(c plumbing tenon::c_printer tenon::analysis)
target_link_libraries(c_plugin PRIVATE ${CMAKE_DL_LIBS})
