// The service by which a mesh gives each rank a GPU, and keeps its shards there.
#pragma once

#include <tenon/components.hpp>

namespace tenon::cuda {

Component streams_service(std::string_view name);

}  // namespace tenon::cuda
