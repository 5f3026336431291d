// A setting that nothing reads must not look as if it were obeyed.
#pragma once

#include "driver/compilation.hpp"

namespace tenon::kernel {

// What has been, or may still be, asked of a compilation.
struct Work {
  Node module;  // after the passes; none if there is nothing to generate code from
  bool verifies = false;
  bool runs = true;  // or only prints
};

// Call it once the passes have run, since only then is it known which of them did.
void warn_of_unused_settings(Compilation& compilation, const Work& work);

}  // namespace tenon::kernel
