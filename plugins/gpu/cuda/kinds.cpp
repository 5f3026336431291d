// Register layouts are those of the PTX manual. A wmma fragment's is unspecified: here each lane
// holds a run of its row-major elements.
#include "cuda/kinds.hpp"

#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>
#include <tenon/draft/builder.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::cuda {
namespace {

namespace simt = gpu::simt;
using builder::modulo;
using builder::Nest;
using builder::quotient;
using gpu::kWarpSize;

constexpr int kRowAlignment = 16;

Node whole_warp() { return integer(UINT32_MAX, kUInt32); }

Node exchange(Node value, Node lanes, Node mask = whole_warp()) {
  return make(find_kind(simt::kExchange), {value, lanes, mask}, {},
              data_type(value.dtype().with_lanes(value.dtype().lanes * lanes.dtype().lanes)));
}

Node load_run(Buffer from, Node first, int count) {
  return load(from, {gpu::lane_by_lane_indices(first, count)});
}

Node own_lane(Nest& code) {
  return modulo(code.bind("lane", make(find_kind(simt::kLane))), kWarpSize);
}

// The storage itself bounds the accesses.
Buffer view_at(Nest& code, Node pointer, DType element) {
  const Node data = code.bind("pointer", pointer);
  const Buffer result = buffer_over(data, data.text(), integer_list({INT32_MAX}), element);
  code.add(decl_buffer(result));
  return result;
}

Node offset_pointer(Nest& code, Node pointer, DType unit, Node offset) {
  return address_of(view_at(code, pointer, unit), {offset});
}

// `operand` is the pointer as the instruction has it, which still names a buffer after merging.
Node require_aligned(Node pointer, int64_t bytes, std::string_view action, Node operand) {
  const Node storage = operand.is<AddressOf>() ? data_of(operand) : operand;
  const std::string what = fmt::format("{} '{}'", action, label_of(storage));
  return make(find_kind(simt::kAligned), {pointer, integer(bytes)}, {{"what", str(what)}});
}

// PTX asks for the size of a lane's registers, which for a factor of float16 is 32 bytes in every
// shape. Less than a row's 16 is not counted on, since CUDA C++ promises nothing below 32.
int64_t wmma_alignment(const Fragment& fragment) {
  const DType element = pointee(fragment.data);
  if (element == kFloat16 && fragment.role != "accumulator") return 32;
  return std::max<int64_t>(fragment.rows * fragment.columns / kWarpSize * element.bytes(),
                           kRowAlignment);
}

// A local array of these lanes' values, end to end.
Buffer gather(Nest& code, Node value, Node lanes) {
  const Node all = exchange(value, lanes);
  const int count = all.dtype().lanes;
  const Buffer result = code.local_array("gathered", count, all.dtype().scalar());
  code.add(store(result, {gpu::lane_by_lane_indices(integer(0), count)}, all));
  return result;
}

// `first` plus `count` products. The sum is kept in 32 bits, as tensor cores do.
Node accumulated(Nest& code, Node first, int count,
                 const std::function<std::pair<Node, Node>(Node)>& factors) {
  const DType wide = first.dtype().is_float() ? kFloat32 : kInt32;
  const builder::Local sum = code.local("sum", cast(wide, first));
  code.loop("k", count, [&](Node k) {
    const auto [a, b] = factors(k);
    code.add(sum.set(sum.get() + cast(wide, a) * cast(wide, b)));
  });
  return sum.get();
}

DType ptx_dtype(Node name) {
  for (const auto& [spelling, dtype] :
       {std::pair("fp16", kFloat16), {"bf16", kBFloat16}, {"fp32", kFloat32}}) {
    if (name.text() == spelling) return dtype;
  }
  return DType::parse(name.text()).value_or(kVoid);
}

}  // namespace

Fragment::Fragment(Node use)
    : data(use[0]),
      role(analysis::scope_of(data)),
      m(use[1].integer()),
      n(use[2].integer()),
      k(use[3].integer()) {
  if (role != "wmma.matrix_a" && role != "wmma.matrix_b" && role != "wmma.accumulator") {
    throw Error("a fragment needs the scope wmma.matrix_a, wmma.matrix_b or wmma.accumulator");
  }
  if (k != 16 || m * int64_t{n} != 256 || m < 8 || n < 8) {
    throw Error(
        fmt::format("wmma has the shapes 16x16x16, 32x8x16 and 8x32x16, not {}x{}x{}", m, n, k));
  }
  role.remove_prefix(role.find('.') + 1);
  const DType element = pointee(data);
  const bool is_known =
      role == "accumulator"
          ? element == kFloat32 || element == kFloat16 || element == kInt32
          : element.lanes == 1 && (element.is_float() ? element.bits == 16
                                                      : element.is_integer() && element.bits == 8);
  if (!is_known) throw Error(fmt::format("wmma has no {} of {}", role, element.name()));
  rows = role == "matrix_b" ? k : m;
  columns = role == "matrix_a" ? k : n;
  if (use.kind_name() == kFillFragment) return;
  is_row_major = use[7].text() == "row_major";
  if (!is_row_major && use[7].text() != "col_major")
    throw Error("a layout is row_major or col_major");
  if (use.kind_name() == kStoreMatrix && role != "accumulator")
    throw Error("only an accumulator can be stored");
}

Mma::Mma(Node node) : k(0), a(ptx_dtype(node[4])), b(ptx_dtype(node[5])), c(ptx_dtype(node[6])) {
  for (const int depth : {8, 16, 32}) {
    if (node[1].text() == fmt::format("m16n8k{}", depth)) k = depth;
  }
  const bool are_halves =
      a == b && a.is_float() && a.bits == 16 && (c == kFloat32 || (c == a && a == kFloat16));
  const bool are_bytes =
      a.is_integer() && b.is_integer() && a.bytes() == 1 && b.bytes() == 1 && c == kInt32;
  if ((are_halves || are_bytes) && (k * a.bits == 128 || k * a.bits == 256) &&
      node[2].text() == "row" && node[3].text() == "col" && node[13].integer() == 0) {
    return;
  }
  throw Error(
      "this mma is not supported: use m16n8k8 or m16n8k16 on 16-bit floats, or m16n8k16 or "
      "m16n8k32 on 8-bit integers, with the layouts row and col, and no saturation");
}

DType offset_unit(Node node, Node pointer) {
  return pointee(pointer).is_void() ? node[0].dtype() : pointee(pointer);
}

void check_ldmatrix(Node node) {
  const int64_t count = node[2].integer();
  if ((count != 1 && count != 2 && count != 4) || node[3].text() != ".b16" ||
      (node[1].integer() != 0 && node[0].dtype().bits != 16)) {
    throw Error(
        "ldmatrix loads 1, 2 or 4 matrices of \".b16\", and transposes only 16-bit elements");
  }
}

void check_cp_async(Node node) {
  const int64_t bytes = node[5].integer();
  if (bytes != 4 && bytes != 8 && bytes != 16) throw Error("cp.async copies 4, 8 or 16 bytes");
}

Node expand_fill_fragment(Node node) {
  const Fragment fragment(node);
  const int share = fragment.rows * fragment.columns / kWarpSize;
  Nest code;
  const Buffer to = view_at(code, fragment.data, pointee(fragment.data));
  code.loop("slot", share, [&](Node slot) {
    code.add(store(to, {cast(kInt32, node[4]) * share + slot}, cast(to.dtype(), node[5])));
  });
  return code.finish();
}

Node expand_matrix_transfer(Node node) {
  const bool is_load = node.kind_name() == kLoadMatrix;
  const Fragment fragment(node);
  const DType element = pointee(fragment.data);
  const int share = fragment.rows * fragment.columns / kWarpSize;
  Nest code;
  const Node lane = own_lane(code);
  const Buffer registers = view_at(code, fragment.data, element);
  const Buffer memory = view_at(code, node[5], element);
  const Node stride = cast(kInt32, node[6]);
  code.add(require_aligned(memory.data(), wmma_alignment(fragment),
                           is_load ? "a wmma load from" : "a wmma store to", node[5]));
  code.add(
      make(Assert::kKind,
           {binary<Eq>(modulo(stride * element.bytes(), kRowAlignment), 0),
            str("misaligned access: the rows of a matrix must be a multiple of 16 bytes apart")}));
  code.add(make(Assert::kKind, {binary<Eq>(exchange(stride, integer(0)), stride),
                                str("all lanes of a warp must give one stride")}));
  code.loop("slot", share, [&](Node slot) {
    const Node row = quotient(lane * share + slot, fragment.columns);
    const Node column = modulo(lane * share + slot, fragment.columns);
    const Node there = fragment.is_row_major ? row * stride + column : column * stride + row;
    const Node here = cast(kInt32, node[4]) * share + slot;
    code.add(is_load ? store(registers, {here}, load(memory, {there}))
                     : store(memory, {there}, load(registers, {here})));
  });
  return code.finish();
}

Node expand_wmma(Node node) {
  constexpr int kDepth = 16;
  constexpr int kShare = 8;
  const int m = node.attr("m").integer();
  if (m != 8 && m != 16 && m != 32) throw Error("the m of a wmma is 8, 16 or 32");
  const int n = kShare * kWarpSize / m;
  Nest code;
  const Node lane = own_lane(code);
  const auto whole = [&](size_t operand, int elements) {
    const int share = elements / kWarpSize;
    const Buffer own = view_at(code, node[operand], pointee(node[operand]));
    return gather(code, load_run(own, cast(kInt32, node[operand + 1]) * share, share),
                  ramp(integer(0), 1, kWarpSize));
  };
  const Buffer a = whole(2, m * kDepth);
  const Buffer b = whole(4, kDepth * n);
  const Buffer c = view_at(code, node[6], pointee(node[6]));
  const Buffer d = view_at(code, node[0], pointee(node[0]));
  code.loop("slot", kShare, [&](Node slot) {
    const Node row = code.bind("row", quotient(lane * kShare + slot, n) * kDepth);
    const Node column = code.bind("column", modulo(lane * kShare + slot, n));
    const Node first = load(c, {cast(kInt32, node[7]) * kShare + slot});
    const Node sum = accumulated(code, first, kDepth, [&](Node k) {
      return std::pair(load(a, {row + k}), load(b, {k * n + column}));
    });
    code.add(store(d, {cast(kInt32, node[1]) * kShare + slot}, cast(d.dtype(), sum)));
  });
  return code.finish();
}

// Four lanes hold a row of A or a column of B; a register holds `packed` neighbours along k.
Node expand_mma(Node node) {
  const Mma mma(node);
  const int packed = 32 / mma.a.bits;
  const int a_share = mma.k / 2;
  const int b_share = mma.k / 4;
  Nest code;
  const Node lane = own_lane(code);
  const auto registers = [&](size_t operand, DType element) {
    return view_at(
        code,
        offset_pointer(code, node[operand], offset_unit(node, node[operand]), node[operand + 1]),
        element);
  };
  const Node own_a = load_run(registers(7, mma.a), integer(0), a_share);
  const Buffer a = gather(code, own_a, ramp(quotient(lane, 4) * 4, 1, 4));
  const Node own_b = load_run(registers(9, mma.b), integer(0), b_share);
  const Buffer b = gather(code, own_b, ramp(modulo(lane, 4) * 8, 1, 8));
  const Buffer c = registers(11, mma.c);
  code.loop("slot", 4, [&](Node slot) {
    const Node sum = accumulated(code, load(c, {slot}), mma.k, [&](Node k) {
      const Node holder = modulo(quotient(k, packed), 4);
      const Node half = quotient(k, 4 * packed);
      return std::pair(
          load(a, {holder * a_share + (half * 2 + quotient(slot, 2)) * packed + modulo(k, packed)}),
          load(b, {(modulo(slot, 2) * 4 + holder) * b_share + half * packed + modulo(k, packed)}));
    });
    code.add(store(c, {slot}, cast(c.dtype(), sum)));
  });
  return code.finish();
}

// Lane 8 * j + r gives the address of row r of matrix j.
Node expand_ldmatrix(Node node) {
  check_ldmatrix(node);
  constexpr int kRow = 8;
  const int count = node[2].integer();
  Nest code;
  const Node lane = own_lane(code);
  const Buffer from =
      view_at(code, offset_pointer(code, node[6], offset_unit(node, node[6]), node[7]), kUInt16);
  const Buffer to =
      view_at(code, offset_pointer(code, node[4], offset_unit(node, node[4]), node[5]), kUInt16);
  const Node row = make(IfThenElse::kKind,
                        {binary<Lt>(lane, count * kRow), load(from, {ramp(integer(0), 1, kRow)}),
                         integer(0, kUInt16.with_lanes(kRow))});
  const Buffer rows = gather(code, row, ramp(integer(0), 1, count * kRow));
  code.loop("slot", 2 * count, [&](Node slot) {
    const Node major = quotient(lane, 4);
    const Node minor = modulo(lane, 4) * 2 + modulo(slot, 2);
    const Node within = node[1].integer() != 0 ? minor * kRow + major : major * kRow + minor;
    code.add(store(to, {slot}, load(rows, {quotient(slot, 2) * (kRow * kRow) + within})));
  });
  return code.finish();
}

Node expand_cp_async(Node node) {
  check_cp_async(node);
  Nest code;
  const Node to = offset_pointer(code, node[1], offset_unit(node, node[1]), node[2]);
  const Node from = offset_pointer(code, node[3], offset_unit(node, node[3]), node[4]);
  code.add(require_aligned(to, node[5].integer(), "a copy to", node[1]));
  code.add(require_aligned(from, node[5].integer(), "a copy from", node[3]));
  code.add(make(find_kind(simt::kCopy), {to, from, node[5], node[6] ? node[6] : boolean(true)}));
  return code.finish();
}

Node expand_commit_group(Node /*node*/) { return make(find_kind(simt::kCommit)); }
Node expand_wait_group(Node node) { return make(find_kind(simt::kWait), {node[0]}); }
Node expand_active_mask(Node /*node*/) { return make(find_kind(simt::kActive)); }

// A lane whose source would lie past its group of `width` keeps its own value.
Node expand_shuffle(Node node) {
  const std::string_view kind = node.kind_name();
  const Node lane = make(find_kind(simt::kLane));
  const Node operand = cast(kInt32, node[2]);
  const Node width = cast(kInt32, node[3]);
  const Node first = lane - binary<FloorMod>(lane, width);
  Node source = first + binary<FloorMod>(operand, width);
  if (kind != kShuffle) {
    source = kind == kShuffleUp     ? lane - operand
             : kind == kShuffleDown ? lane + operand
                                    : binary<BitXor>(lane, operand);
    const Node is_inside =
        kind == kShuffleUp ? binary<Ge>(source, first) : binary<Lt>(source, first + width);
    source = make(Select::kKind, {is_inside, source, lane});
  }
  return exchange(node[1], source, cast(kUInt32, node[0]));
}

Node expand_launch(Node node) {
  if (!node[0].is<Global>()) throw Error("a kernel that is already compiled runs only on a GPU");
  Nodes operands = node[1].operands();
  operands.insert(operands.begin(), node[0]);
  return evaluate(make(Call::kKind, operands, {}, data_type(kVoid)));
}

}  // namespace tenon::cuda
