// The `tenon.packer` service.
#pragma once

#include <tenon/packer.h>

namespace tenon::pool_planner::packer {

extern const TenonPacker kService;

}  // namespace tenon::pool_planner::packer
