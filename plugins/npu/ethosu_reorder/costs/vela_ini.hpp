// Vela's configuration file, read as Vela reads it with Python's configparser.
#pragma once

#include <string>

namespace tenon::ethosu_reorder {

// Each memory's bandwidth as a multiple of one port's at the NPU's clock, and the slow one's
// latency.
struct System {
  double sram_scale = 1;
  double slow_scale = 1;
  double slow_latency = 0;
};

// With no name, the file's only system.
System system_in(const std::string& path, const std::string& name);

}  // namespace tenon::ethosu_reorder
