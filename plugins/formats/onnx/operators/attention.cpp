// Attention, and the rotary embedding of its queries and keys.
#include <cmath>

#include "onnx/operators/operators.hpp"

namespace tenon::onnx {
namespace {

// [batch, heads, length, size], also from [batch, length, heads * size].
Tensor by_head(Call& call, Tensor x, std::string_view count) {
  const int64_t heads = call.integer(count, 0);
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads > 0, "an input needs four axes, or three and {}", count);
  const Extent size = floor_div(x.extent(2), heads);
  call.same(size * heads, x.extent(2), "the heads and the whole");
  return move_axis(reshape(x, {x.extent(0), x.extent(1), heads, size}), 2, 1);
}

Tensor like_input(Tensor x, Tensor input) {
  if (input.rank() == 4) return x;
  return reshape(move_axis(x, 1, 2), {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

Tensor after_past(Call& call, Tensor past, Tensor now) {
  if (!past) return now;
  Shape shape = now.shape();
  shape[2] = past.extent(2);
  return concatenate({call.shaped(past, shape), now}, 2);
}

// What the mask adds to a score. Past its last column, nothing is seen.
Scalar masked(Point& point, Tensor mask, Scalar score, const Extent& keys) {
  Scalars at = point.at;
  for (const int64_t axis : all_axes(3)) {
    if (mask.extent(axis) == 1) at[axis] = 0;
  }
  const bool is_whole = mask.extent(3) == keys;
  if (!is_whole) at[3] = least(at[3], mask.extent(3) - 1);
  const Scalar given = point.read(mask, at);
  score = mask.dtype().is_bool() ? choose(given, score, -HUGE_VAL) : score + given;
  return is_whole ? score : choose(point.at[3] < mask.extent(3), score, -HUGE_VAL);
}

// The scores, with minus infinity for each key that a query does not see.
Tensor with_masks(Call& call, const Shape& shape, DType dtype, const Formula& unmasked) {
  const bool is_causal = call.flag("is_causal");
  const int64_t left = call.integer("left_window_size", -1);
  const int64_t right = call.integer("right_window_size", -1);
  const Tensor lengths = call.optional(6) ? call.shaped(call[6], {shape[0]}) : Tensor();
  const Tensor mask = call.optional(3) ? with_rank(call[3], 4) : Tensor();
  for (const int64_t axis : all_axes(mask ? 3 : 0)) {
    if (mask.extent(axis) != 1)
      call.same(mask.extent(axis), shape[axis], "the mask and the scores");
  }
  if (mask) call.assume_ordered(1, mask.extent(3), "its mask is empty");
  if (mask) call.assume_ordered(mask.extent(3), shape[3], "its mask is longer than its keys");
  return tabulate(shape, dtype, [&](Point& point) {
    const Scalar key = point.at[3];
    const Scalar length = lengths ? point.raw(lengths, {point.at[0]}) : Scalar(shape[3]);
    const Scalar past = call.optional(4) ? Scalar(call[4].extent(2)) : Scalar(0);
    const Scalar behind = point.at[2] + (lengths ? length - shape[2] : past) - key;
    Scalar score = mask ? masked(point, mask, unmasked(point), shape[3]) : unmasked(point);
    if (lengths) score = choose(key < length, score, -HUGE_VAL);
    if (left >= 0) score = choose(behind <= left, score, -HUGE_VAL);
    if (is_causal || right >= 0)
      score = choose(behind >= (is_causal ? 0 : -right), score, -HUGE_VAL);
    return score;
  });
}

// Each head of b serves a group of the heads of a.
Tensor grouped_heads_product(Call& call, Tensor a, Tensor b) {
  const Extent group = floor_div(a.extent(1), most(b.extent(1), 1));
  call.same(group * b.extent(1), a.extent(1), "the heads and their groups");
  const Tensor rows = reshape(a, {a.extent(0), b.extent(1), group * a.extent(2), a.extent(3)});
  return reshape(matrix_product(call, rows, b, working_dtype(a.dtype())),
                 {a.extent(0), a.extent(1), a.extent(2), b.extent(3)});
}

// What the masks add to the scores, along just the axes that it varies on; none if there is no
// mask.
Tensor bias_for(Call& call, const Tensor& scores) {
  const bool has_window = call.flag("is_causal") || call.integer("left_window_size", -1) >= 0 ||
                          call.integer("right_window_size", -1) >= 0;
  if (!has_window && !call.optional(3)) return {};
  Shape shape = scores.shape();
  for (const int64_t axis : all_axes(has_window ? 2 : 3)) {
    if (!call.optional(3) || with_rank(call[3], 4).extent(axis) == 1) shape[axis] = 1;
  }
  return with_masks(call, shape, scores.dtype(),
                    [&](Point&) { return Scalar(0).to(scores.dtype()); });
}

// As one operator, which back ends have their own nests for; none if that cannot state it.
Tensor as_one_operator(Call& call, Tensor query, Tensor keys, Tensor values, const Tensor& scores) {
  const Extent group = floor_div(query.extent(1), most(keys.extent(1), 1));
  const auto agrees = [&](Tensor each) {
    return each.dtype() == query.dtype() && each.extent(0) == query.extent(0) &&
           each.extent(1) * group == query.extent(1) && each.extent(2) == keys.extent(2);
  };
  if (call.real("softcap", 0) > 0 || call.optional(6) || query.extent(2) == 1 || !agrees(keys) ||
      !agrees(values) || query.extent(3) != keys.extent(3) || !(query.extent(3).constant() > 0) ||
      scores.dtype() != kFloat32) {
    return {};
  }
  const auto in_groups = [&](Tensor x) {
    if (!x || group == 1) return x;
    const bool has_all_heads = x.extent(1) == query.extent(1);
    return reshape(x, {x.extent(0), has_all_heads ? keys.extent(1) : x.extent(1),
                       has_all_heads ? group : 1, x.extent(2), x.extent(3)});
  };
  const double scale = call.real("scale", 1 / std::sqrt(query.extent(3).lowest()));
  const Tensor result = made<op::Attention>(
      {in_groups(query), in_groups(keys), in_groups(values), in_groups(bias_for(call, scores))},
      {{op::Attention::Key::scale, real(scale)}, {op::Attention::Key::zero_rows, str("masked")}});
  return reshape(result, {query.extent(0), query.extent(1), query.extent(2), values.extent(3)});
}

Tensors attention(Call& call) {
  call.ignore({"softmax_precision"});
  const Tensor query = floats(by_head(call, call[0], "q_num_heads"));
  const Tensor keys = after_past(call, call.optional(4), by_head(call, call[1], "kv_num_heads"));
  const Tensor values = after_past(call, call.optional(5), by_head(call, call[2], "kv_num_heads"));
  const double cap = call.real("softcap", 0);
  const Tensor raw =
      elementwise(grouped_heads_product(call, query, move_axis(keys, 2, 3)), [&](Scalar x) {
        if (call.has("scale")) return x * call.real("scale", 1);
        return x / apply(Sqrt::kKind, Scalar(query.extent(3)).to(x.dtype()));
      });
  const Tensor capped =
      cap > 0 ? elementwise(raw, [&](Scalar x) { return apply(Tanh::kKind, x / cap) * cap; }) : raw;
  const Tensor scores = with_masks(call, capped.shape(), capped.dtype(),
                                   [&](Point& point) { return point.raw(capped); });
  const Tensor weights = elementwise(
      made<op::Softmax>({scores}), fold("max", scores, {3}),
      [](Scalar weight, Scalar best) { return choose(equals(best, -HUGE_VAL), 0, weight); });
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown < 4, "qk_matmul_output_mode must be 0 to 3");
  const Tensor in_steps = converted(grouped_heads_product(call, weights, values), query.dtype());
  const Tensor whole = as_one_operator(call, query, keys, values, scores);
  return {like_input(whole ? whole : in_steps, call[0]), keys, values,
          converted(Tensors{raw, capped, scores, weights}[shown], query.dtype())};
}

Tensor rotary_embedding(Call& call) {
  const Tensor x = floats(by_head(call, call[0], "num_heads"));
  const int64_t stated = call.integer("rotary_embedding_dim", 0);
  const Extent half = floor_div(stated > 0 ? stated : x.extent(3), 2);
  call.assume_ordered(1, half, "it rotates no pair");
  call.assume_ordered(half * 2, x.extent(3), "it rotates more than a head");
  const auto angles = [&](size_t position) {
    const Tensor table = call.optional(3) ? take(call[position], call[3], 0) : call[position];
    return broadcast_to(table, {x.extent(0), x.extent(2), half});
  };
  const bool interleaves = call.flag("interleaved");
  const Tensor result = tabulate(x.shape(), x.dtype(), [&](Point& point) {
    const Scalar place = least(point.at[3], half * 2 - 1);
    const Scalar pair = interleaves ? floor_div(place, 2) : floor_mod(place, half);
    const Scalar is_first = interleaves ? equals(place, pair * 2) : place < half;
    const Extent apart = interleaves ? 1 : half;
    const Scalar other = point.read(
        x, joined(part_of(point.at, 0, 3), {choose(is_first, place + apart, place - apart)}));
    const Scalars at{point.at[0], point.at[2], pair};
    const Scalar turned = point.read(x) * point.read(angles(1), at) +
                          choose(is_first, -other, other) * point.read(angles(2), at);
    return choose(point.at[3] < half * 2, turned, point.read(x));
  });
  return like_input(result, call[0]);
}

}  // namespace

Operators attention_operators() {
  static constexpr Operator kAll[] = {{"Attention", attention},
                                      {"RotaryEmbedding", rotary_embedding}};
  return kAll;
}

}  // namespace tenon::onnx
