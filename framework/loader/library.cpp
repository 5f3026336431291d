// The one user of Boost.DLL, which is slow to compile.
#define BOOST_DLL_USE_STD_FS
#include <vector>
// Boost 1.74 uses <vector> without including it.
#include <fmt/core.h>

#include <boost/dll/shared_library.hpp>
#include <tenon/call.hpp>

#include "loader/registry.hpp"

namespace tenon::kernel {

namespace {

constexpr const char* kQuery = "tenon_plugin_query";

auto* load_query(const Plugin& plugin) {
  namespace mode = boost::dll::load_mode;
  // Binding now finds a missing symbol here, and not in mid-pass. Tables, thread-local data and
  // exit handlers outlive any point at which unloading would be safe.
  const auto flags = mode::rtld_now | mode::rtld_local | static_cast<mode::type>(RTLD_NODELETE);
  std::error_code failed;
  const boost::dll::shared_library library(std::filesystem::path(plugin.path), failed, flags);
  const auto refuse = [&](std::string_view cause) {
    fail({plugin.path}, fmt::format("the plugin '{}' cannot be loaded: {}", plugin.name, cause));
  };
  // Boost's own code is the same for every cause.
  if (const char* const cause = failed ? dlerror() : nullptr) refuse(cause);
  if (!library.has(kQuery)) refuse(fmt::format("it does not export {}", kQuery));
  return &library.get<decltype(tenon_plugin_query)>(kQuery);
}

}  // namespace

const void* load_table(const Component& component, const TenonHost* host) {
  const Hosted& hosted = component.plugin->hosted;
  auto* const query = hosted.query == nullptr ? load_query(*component.plugin) : nullptr;
  const TenonStr interface = to_abi(component.interface);
  const void* table = nullptr;
  try {
    table = query != nullptr
                ? query(host, interface, to_abi(component.name))
                : hosted.query(hosted.user.get(), host, interface, to_abi(component.name));
  } catch (...) {  // NOLINT(bugprone-empty-catch): it then has no table, which is reported.
  }
  if (table != nullptr) return table;
  throw Failure(TENON_FAULT,
                fmt::format("error: the {} is in the manifest, but the library does not "
                            "provide it",
                            component.title()));
}

}  // namespace tenon::kernel
