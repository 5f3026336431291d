cmake_minimum_required(VERSION 3.25)
project(classify LANGUAGES C CXX)

if(NOT TARGET tenon::tenon)
  find_package(tenon 1.0 REQUIRED)
endif()

add_executable(classify_c classify.c)
add_executable(classify_cpp classify.cpp)
target_link_libraries(classify_c PRIVATE tenon::tenon)
target_link_libraries(classify_cpp PRIVATE tenon::tenon)
