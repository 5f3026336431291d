// This process's memory, as the raw memory of any device that runs here.
#pragma once

#include <tenon/allocator.h>

namespace tenon::plumbing {

const TenonMemory* host_memory();

}  // namespace tenon::plumbing
