#include "support/overlap.hpp"

namespace tenon::support {

std::optional<Overlap> overlap_of(Call call) {
  const Node promise = call.attr("overlap");
  if (!promise) return std::nullopt;
  const std::vector<int64_t> values = promise.integers();
  const auto is_argument = [&](int64_t at) { return at >= 0 && at < std::ssize(call.args()); };
  if (values.size() != 3 || !is_argument(values[0]) || !is_argument(values[1]) || values[2] < 0)
    throw Error(call.location(), "a call's overlap lists two positions of arguments, then a lead");
  return Overlap{static_cast<size_t>(values[0]), static_cast<size_t>(values[1]), values[2]};
}

Node with_overlap(Call call, Overlap overlap) {
  return call.with_attr("overlap",
                        integer_list({static_cast<int64_t>(overlap.input),
                                      static_cast<int64_t>(overlap.output), overlap.lead}));
}

std::vector<Nesting> nestings_of(Call call) {
  std::vector<Nesting> nestings;
  for (const Node promise : call.attr("nestings")) {
    const std::vector<int64_t> values = promise.integers();
    const auto is_argument = [&](int64_t at) { return at >= 0 && at < std::ssize(call.args()); };
    if (values.size() != 3 || !is_argument(values[0]) || !is_argument(values[1]) || values[2] < 0)
      throw Error(call.location(), "a nesting lists two positions of arguments, then an offset");
    nestings.push_back({static_cast<size_t>(values[0]), static_cast<size_t>(values[1]), values[2]});
  }
  return nestings;
}

Node with_nestings(Node call, const std::vector<Nesting>& nestings) {
  Nodes promises;
  for (const auto& [inner, outer, offset] : nestings) {
    promises.push_back(
        integer_list({static_cast<int64_t>(inner), static_cast<int64_t>(outer), offset}));
  }
  return call.with_attr("nestings", list(promises));
}

}  // namespace tenon::support
