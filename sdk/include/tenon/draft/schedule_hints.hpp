// The annotations by which a schedule asks for padding and for stages. Those of TVM keep its names.
#pragma once

#include <optional>
#include <string_view>
#include <tenon/sdk.hpp>

namespace tenon::hints {

// Of a loop: its number of stages. A pass that cannot give them warns.
inline constexpr std::string_view kStages = "pipeline_stages";

// Of a loop: the stage of each statement, from 0. It is only a hint.
inline constexpr std::string_view kStatementStages = "software_pipeline_stage";

// Of a block or an allocation: a list of paddings.
inline constexpr std::string_view kPaddings = "buffer_dim_align";

// Of a loop: its iterations were virtual threads, which a schedule takes to run side by side.
inline constexpr std::string_view kVirtualThreads = "virtual_threads";

inline bool asks_for_stages(For loop) {
  return loop.annotations().attr(kStages) || loop.annotations().attr(kStatementStages);
}

inline Node paddings_of(Node node) { return node.attr("annotations").attr(kPaddings); }

// The stride along `axis` is to be `offset` more than a multiple of `factor`.
struct Padding {
  int64_t buffer;  // which of those that the block writes
  int64_t axis;
  int64_t factor;
  int64_t offset;
};

// None unless it is a list of those four numbers.
inline std::optional<Padding> padding_in(Node entry) {
  if (!entry.is<List>() || entry.size() != 4) return std::nullopt;
  for (const Node number : entry) {
    if (number.constant().value_or(-1) < 0 || number.integer() > INT32_MAX) return std::nullopt;
  }
  if (entry[2].integer() == 0) return std::nullopt;
  return Padding{entry[0].integer(), entry[1].integer(), entry[2].integer(), entry[3].integer()};
}

inline Node with(Node node, std::string_view key, Node value) {
  const Node annotations = node.attr("annotations").with_attr(key, value);
  return node.with_attr("annotations", annotations.attrs().empty() ? Node() : annotations);
}

inline Node without(Node node, std::string_view key) { return with(node, key, {}); }

}  // namespace tenon::hints
