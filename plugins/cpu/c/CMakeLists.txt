tenon_shipped_plugin(c)
target_link_libraries(c_plugin PRIVATE ${CMAKE_DL_LIBS})
