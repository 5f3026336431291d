// Checks of a rewrite that share no code with the scheduler: not its footprints, dependences,
// lifetimes or waits. Each gives the first fault that it finds.
#pragma once

#include <tenon/node.hpp>

#include "ethosu_reorder/vela/container.hpp"

namespace tenon::ethosu_reorder::proof {

using Fault = std::optional<std::string>;

// Replays both queues. Two jobs that may be unfinished at once must not share a written byte.
Fault find_hazard(const Stream& stream);

// Tags each byte with its origin, and runs both models from end to end. Every kernel must be the
// same. It, every CPU operator, the caller and the next run must read the same tags.
Fault find_changed_origin(const VelaModel& before, const VelaModel& after);

// For TVMScript: the same statements, each of which finds its storage as the same one left it.
Fault find_changed_writer(Node module, const Nodes& before, const Nodes& after);

}  // namespace tenon::ethosu_reorder::proof
