cmake_minimum_required(VERSION 3.25)
project(opencl LANGUAGES CXX)

find_package(tenon 1.0 REQUIRED)
find_package(OpenCL 1.2 REQUIRED)
tenon_add_plugin(opencl MANIFEST manifest.toml codegen.cpp device.cpp plugin.cpp printer.cpp)
target_link_libraries(opencl PRIVATE tenon::c_printer tenon::gpu tenon::fmt OpenCL::OpenCL)
