// What the command line does about crashes and Ctrl-C. The library leaves signals to its host.
#pragma once

#include <string>
#include <tenon/host.hpp>

namespace tenon::cli {

// From now on a crash is reported as a fault of `culprit`, with exit code 3.
void blame_crashes_on(const std::string& culprit);

// While it lives, Ctrl-C cancels the context's work, and a second one ends the program.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(const host::Context& context);
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt();
};

}  // namespace tenon::cli
