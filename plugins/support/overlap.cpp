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

}  // namespace tenon::support
