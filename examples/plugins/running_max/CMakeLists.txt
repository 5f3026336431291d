cmake_minimum_required(VERSION 3.25)
project(running_max LANGUAGES CXX)

find_package(tenon 1.0 REQUIRED)
tenon_add_plugin(running_max MANIFEST manifest.toml running_max.cpp)
target_link_libraries(running_max PRIVATE tenon::tensors)
