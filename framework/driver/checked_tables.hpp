// What the kernel knows of the tables of the SDK's interfaces. Whoever acquires such a component
// gets a table of the kernel's, whose functions check the arguments, call the real ones, and check
// the results. So a fault is laid at the right door, whichever side it is on.
#pragma once

#include "driver/call.hpp"

namespace tenon::kernel {

// Blames the component if its table lacks a function that the interface requires. The result lives
// as long as the process. It is null if the interface is not one of the SDK's.
const void* checked_table_for(const ComponentCall& call);

}  // namespace tenon::kernel
