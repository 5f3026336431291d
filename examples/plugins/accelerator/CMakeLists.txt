cmake_minimum_required(VERSION 3.25)
project(acme LANGUAGES CXX)

find_package(tenon 1.0 REQUIRED)
tenon_add_plugin(acme offload.cpp)
