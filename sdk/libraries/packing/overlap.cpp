#include <tenon/draft/overlap.hpp>

namespace tenon::packing {
namespace {

// Both promises list two positions of arguments, then a number of bytes.
template <typename Promise>
Promise read_promise(Call call, Node promise, const char* otherwise) {
  const std::vector<int64_t> values = promise.integers();
  const auto is_argument = [&](int64_t at) { return at >= 0 && at < std::ssize(call.args()); };
  if (values.size() != 3 || !is_argument(values[0]) || !is_argument(values[1]) || values[2] < 0)
    throw Error(call.location(), otherwise);
  return {static_cast<size_t>(values[0]), static_cast<size_t>(values[1]), values[2]};
}

template <typename Promise>
Node write_promise(const Promise& promise) {
  const auto& [first, second, bytes] = promise;
  return integer_list({static_cast<int64_t>(first), static_cast<int64_t>(second), bytes});
}

}  // namespace

std::optional<Overlap> overlap_of(Call call) {
  const Node promise = call.attr("overlap");
  if (!promise) return std::nullopt;
  return read_promise<Overlap>(call, promise,
                               "a call's overlap lists two positions of arguments, then a lead");
}

Node with_overlap(Call call, Overlap overlap) {
  return call.with_attr("overlap", write_promise(overlap));
}

std::vector<Nesting> nestings_of(Call call) {
  std::vector<Nesting> nestings;
  for (const Node promise : call.attr("nestings")) {
    nestings.push_back(read_promise<Nesting>(
        call, promise, "a nesting lists two positions of arguments, then an offset"));
  }
  return nestings;
}

Node with_nestings(Node call, const std::vector<Nesting>& nestings) {
  Nodes promises;
  promises.reserve(nestings.size());
  for (const Nesting& nesting : nestings) promises.push_back(write_promise(nesting));
  return call.with_attr("nestings", list(promises));
}

}  // namespace tenon::packing
