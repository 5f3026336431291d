cmake_minimum_required(VERSION 3.25)
project(explain_loops LANGUAGES CXX)

find_package(tenon 1.0 REQUIRED)
tenon_add_plugin(explain_loops explain_loops.cpp)
target_link_libraries(explain_loops PRIVATE tenon::analysis)
