// Runs a test's code as a pass, through the probe plugin.
#pragma once

#include <functional>
#include <string>
#include <tenon/host.hpp>
#include <tenon/sdk.hpp>

namespace tenon::test {

inline host::CompileOptions probe_options() {
  return {.input = "/dev/null", .settings = {"import.use=probe", "run.device=summer"}};
}

// Gives "STATUS: message" if compiling fails, and nothing if it succeeds.
inline std::string run_as_pass(const std::function<Node(Node)>& pass,
                               const host::Context& context = host::Context({PROBE_FOLDER})) {
  static const std::function<Node(Node)>* current = nullptr;
  current = &pass;
  const auto callback =
      +[](const TenonHost* host, TenonCall* call, TenonNode module, TenonNode* result) {
        detail::host = host;
        return guarded(call, [&] { *result = (*current)(Node(module)).handle(); });
      };
  host::CompileOptions options = probe_options();
  options.passes = {"call-back"};
  options.settings.push_back("call-back.address=" +
                             std::to_string(reinterpret_cast<uintptr_t>(callback)));
  try {
    (void)context.compile(options);
    return "";
  } catch (const host::Failure& failure) {
    return std::to_string(failure.status()) + ": " + failure.what();
  }
}

}  // namespace tenon::test
