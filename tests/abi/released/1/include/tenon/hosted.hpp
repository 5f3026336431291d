// Components that are part of the host, written as a plugin's are:
//
//   tenon::host::add_plugin(context, "name = 'mine'\n[pass.tidy]", {tenon::pass<tidy>("tidy")});
#pragma once

#include <memory>
#include <string>
#include <tenon/components.hpp>
#include <tenon/host.hpp>
#include <vector>

namespace tenon::host {

// The components' names must live as long as the context, as literals do.
inline void add_plugin(const Context& context, const std::string& manifest,
                       std::vector<Component> components) {
  using Components = std::vector<Component>;
  const std::string stamped = TENON_STAMPED("") + manifest;
  auto owned = std::make_unique<Components>(std::move(components));
  const TenonHostedPlugin plugin{
      sizeof(plugin), stamped.c_str(),
      [](void* user, const TenonHost* kernel, TenonStr interface, TenonStr name) {
        return tenon::detail::find_table(kernel, from_abi(interface), from_abi(name),
                                         *static_cast<Components*>(user));
      },
      [](void* user) { delete static_cast<Components*>(user); }, owned.get()};
  detail::check(tenon_context_add_plugin(context.get(), &plugin));
  static_cast<void>(owned.release());  // NOLINT(bugprone-unused-return-value): the context has it.
}

}  // namespace tenon::host
