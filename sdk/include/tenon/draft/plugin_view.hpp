// What the typed views of plugins' kinds share. The build writes one view for each kind of a
// manifest, so that a misspelt operand or attribute does not compile:
//
//   using kinds::nn::Pad;
//   if (const Pad pad{node}) use(pad.input(), pad.before().integers());
//   Pad::make({input}, {{Pad::Key::before, before}, {Pad::Key::after, after}}, type);
//
// A view of a node of another kind is none.
#pragma once

#include <tenon/node.hpp>
#include <utility>

namespace tenon {

template <typename View>
struct PluginView : Node {  // NOLINT(bugprone-crtp-constructor-accessibility): views inherit them
  PluginView() = default;   // NOLINT(bugprone-crtp-constructor-accessibility)
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility)
  explicit PluginView(Node node) : Node(node.is<View>() ? node : Node()) {}

  // An error if the plugin that defines the kind was not found.
  static View make(Nodes operands = {}, Attrs attrs = {}, Node type = {}) {
    return View(tenon::make(find_kind(View::kName), std::move(operands), std::move(attrs), type));
  }
};

}  // namespace tenon
