// The `tenon.packer` service.
#pragma once

#include <tenon/packer.h>

namespace tenon::packer {

extern const TenonPacker kService;

}  // namespace tenon::packer
