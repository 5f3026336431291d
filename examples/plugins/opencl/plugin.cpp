#include "codegen.hpp"
#include "device.hpp"

TENON_COMPONENTS(tenon::codegen<opencl::generate>("opencl"),
                 tenon::device<opencl::Device>("opencl"));
