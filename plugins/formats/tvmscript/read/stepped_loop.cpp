#include "tvmscript/read/stepped_loop.hpp"

#include <tenon/analysis/simplify.hpp>

namespace tenon::tvmscript {
namespace {

using analysis::Bounds;

// The body may change the memory that a bound was read from.
Node read_once(Reader& reader, std::string_view name, Node value) {
  return Bounds().purity(value) == analysis::Purity::kPure ? value : reader.bind_value(name, value);
}

// The number of trips from `low` up to `high`, in their own dtype, where later passes understand it
// best. None if that could wrap.
Node plain_count(Node low, Node high, analysis::Wide step) {
  const DType dtype = low.dtype();
  const analysis::Interval span{step, std::max(step, Bounds().difference(high, low).hi)};
  if (!dtype.is_signed() || !span.fits(dtype)) return {};
  return binary<FloorDiv>(binary<Max>(high, low) - low - 1, static_cast<int64_t>(step)) + 1;
}

// The same as an int64, for any operands. Unsigned, the distance cannot wrap.
Node wide_count(Node low, Node high, Node step) {
  const Node span = cast(kUInt64, high) - cast(kUInt64, low);
  const Node count = cast(kInt64, binary<FloorDiv>(span - 1, step)) + 1;
  return make(Select::kKind, {binary<Lt>(low, high), count, integer(0, kInt64)});
}

Node count_trips(Reader& reader, Node start, Node stop, Node step) {
  if (step.is<Int>()) {
    const bool is_up = analysis::value_of(step) > 0;
    const Node low = is_up ? start : stop;
    const Node high = is_up ? stop : start;
    const analysis::Wide size = analysis::magnitude(analysis::value_of(step));
    const Node plain = plain_count(low, high, size);
    return plain ? plain : wide_count(low, high, integer(static_cast<int64_t>(size), kUInt64));
  }
  reader.emit(make(Assert::kKind, {binary<Ne>(step, 0), str("a loop's step cannot be 0")}));
  const Node forward = cast(kUInt64, step);
  return make(IfThenElse::kKind, {binary<Gt>(step, 0), wide_count(start, stop, forward),
                                  wide_count(stop, start, integer(0, kUInt64) - forward)});
}

}  // namespace

Opening stepped_loop(Reader& reader, const Nodes& header, const Value& step, const Attrs& attrs) {
  const Node counter = header[0];
  const Node written = as_expr(step);
  if (!written.dtype().is_integer() || written.dtype().lanes != 1)
    throw mismatch(step, "an integer");
  if (written.constant() == 0) throw Error(step.where, "a loop's step cannot be 0");
  const Node start = read_once(reader, "start", header[1]);
  const Node stop = read_once(reader, "stop", header[2]);
  const Node stride = read_once(reader, "step", written);
  reader.function().loops[counter] = {start, stop};

  Bounds bounds;
  Node trips = analysis::simplify(count_trips(reader, start, stop, stride), bounds);
  if (bounds.range(trips).fits(counter.dtype())) trips = cast(counter.dtype(), trips);
  const Node trip = var("trip", trips.dtype());
  // This may wrap on its way, but ends between the start and the stop.
  const Node value = start + cast(counter.dtype(), trip) * cast(counter.dtype(), stride);
  return {[=](Node body) {
    return make(For::kKind,
                {trip, integer(0, trip.dtype()), trips, seq({let(counter, value), body})}, attrs);
  }};
}

}  // namespace tenon::tvmscript
