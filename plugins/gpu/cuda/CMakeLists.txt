find_package(nlohmann_json REQUIRED)
tenon_shipped_plugin(cuda plumbing tenon::builder tenon::c_printer tenon::gpu tenon::analysis)
target_link_libraries(cuda_plugin PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
