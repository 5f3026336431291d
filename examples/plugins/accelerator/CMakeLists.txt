# cmake -B build -DTENON_SDK=path/to/sdk && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(acme LANGUAGES CXX)

include("${TENON_SDK}/cmake/TenonPlugin.cmake")
tenon_add_plugin(acme offload.cpp)
