tenon_shipped_plugin(cuda)
target_link_libraries(cuda_plugin PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
