// The programs that every plugin is tried on. Each loop nest has an output of its own, so that no
// later one hides what a pass did to it.
#include <fmt/format.h>

#include "check/rule.hpp"

namespace tenon::cli::check {
namespace {

constexpr const char* kArithmetic = R"(
@T.prim_func
def main(A: T.Buffer((7, 9), "int32"), B: T.Buffer((7, 9), "int8"), X: T.Buffer((63,), "float32"),
         C: T.Buffer((7, 9), "int32"), Y: T.Buffer((63,), "float32")):
    for i, j in T.grid(7, 9):
        wide: T.int32 = T.Cast("int32", B[i, j]) * 3 - A[i, j] + 0
        C[i, j] = wide // 4 + wide % 5 * 1 - T.truncdiv(wide, 8) + T.shift_right(wide * 2, 1)
        if i + 1 < j and B[i, j] != T.int8(0):
            C[i, j] = T.max(C[i, j], T.min(C[i, j - 1] - j, 7 - i))
        else:
            C[i, j] = T.Select(wide >= 0, C[i, j] ^ 5, 2 - C[i, j])
    for i in range(63):
        Y[i] = X[i] / T.float32(4) + X[62 - i] / T.float32(3) * T.float32(2) - T.exp(X[i])
    for i in range(1, 4):
        Last = T.decl_buffer((1,), "float32")
        Last[0] = Y[i - 1]
        Y[i] = Last[0] + T.if_then_else(i > 1, Y[i - 2], T.float32(0))
)";

constexpr const char* kBlocks = R"(
@T.prim_func
def main(A: T.Buffer((6, 5), "float32"), B: T.Buffer((5, 12), "float32"), Y: T.Buffer((6, 12), "float32")):
    P = T.alloc_buffer((6, 12), "float32")
    Q = T.alloc_buffer((6, 12), "float32")
    for i, j, k in T.grid(6, 12, 5):
        with T.block("product"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                P[vi, vj] = T.float32(0)
            P[vi, vj] = P[vi, vj] + A[vi, vk] * B[vk, vj]
    for i in T.parallel(6):
        for j in T.vectorized(12):
            Q[i, j] = T.max(P[i, j], T.float32(0))
    for i, j in T.grid(6, 12):
        Y[i, j] = Q[5 - i, j] - P[i, 11 - j]
)";

constexpr const char* kSymbolic = R"(
@T.prim_func
def main(x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (n, 3), "int16")
    Y = T.match_buffer(y, (n,), "int16")
    for i in range(n):
        Y[i] = X[i, 0]
        for j in T.unroll(1, 3):
            Y[i] = Y[i] * T.int16(3) - X[n - 1 - i, j]
        while Y[i] > T.int16(1000):
            Y[i] = Y[i] // T.int16(2)
)";

constexpr const char* kGraph = R"(
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def difference(A: T.Buffer((16, 24), "float32"), B: T.Buffer((16, 24), "float32"), C: T.Buffer((16, 24), "float32")):
        for i, j in T.grid(16, 24):
            C[i, j] = A[i, j] - B[T.max(i - 1, 0), j] * T.float32(0.5)

    @R.function
    def main(x: R.Tensor((16, 24), "float32"), y: R.Tensor((16, 24), "float32")):
        cls = Module
        a = R.call_tir(cls.difference, (x, y), out_sinfo=R.Tensor((16, 24), "float32"))
        b = R.call_tir(cls.difference, (y, a), out_sinfo=R.Tensor((16, 24), "float32"))
        c = R.call_tir(cls.difference, (b, a), out_sinfo=R.Tensor((16, 24), "float32"))
        return c
)";

constexpr const char* kStrange = R"(
@T.prim_func
def main(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
    Kept = T.alloc_buffer((8,), "int32")
    for i in range(8):
        Kept[i] = T.conformance.twist(A[i] + i)
    for i in range(3):
        T.conformance.bump(T.address_of(Kept[2]))
    for i in range(8):
        B[i] = Kept[i] + 1
)";

// Neighbours that may not be fused or swapped, and loops that may not be reordered or marked.
constexpr const char* kDependences = R"(
@T.prim_func
def main(X: T.Buffer((8, 8), "int32"), Ahead: T.Buffer((2, 8), "int32"), Erased: T.Buffer((2, 8), "int32"),
         Twice: T.Buffer((9,), "int32"), Aliased: T.Buffer((16,), "int32"), Skewed: T.Buffer((8, 8), "int32"),
         Ordered: T.Buffer((1,), "int32"), Sums: T.Buffer((8,), "int32"), Shifted: T.Buffer((9,), "int32")):
    for i in range(8):
        Ahead[0, i] = X[0, i] + i
    for i in range(8):
        Ahead[1, i] = Ahead[0, 7 - i]
    for i in range(8):
        Erased[0, i] = X[1, i] + i
    for i in range(8):
        Erased[1, i] = Erased[0, 7 - i]
    for i in range(8):
        Erased[0, i] = 0
    for i in range(8):
        Twice[i + 1] = X[2, i] + 1
    for i in range(8):
        Twice[i] = X[2, i] - 1
    Pairs = T.decl_buffer((8, 2), "int32", data=Aliased.data)
    for i in range(8):
        Aliased[i] = X[3, i] + i
    for i in range(8):
        Aliased[8 + i] = Pairs[i % 4, 1]
    for i, j in T.grid(8, 8):
        Skewed[i, j] = X[i, j] + j
    for i, j in T.grid(7, 7):
        Skewed[i + 1, j] = Skewed[i, j + 1] + i
    Ordered[0] = 1
    for i, j in T.grid(4, 4):
        Ordered[0] = Ordered[0] * 3 + X[i, j] + i
    Sums[0] = 1
    for i in range(7):
        Sums[i + 1] = Sums[i] + X[4, i] + 1
    for i in range(9):
        Shifted[i] = X[5, i % 8] + i
    for i in range(8):
        Shifted[i] = Shifted[i + 1]
)";

// Loops that start past 0 or below it, never run, or have bounds that vary. Their stops and their
// counts are multiples of the usual tiles in some, and in others not.
constexpr const char* kBounds = R"(
@T.prim_func
def main(X: T.Buffer((64,), "int32"), Rows: T.Buffer((6, 64), "int32"), Triangle: T.Buffer((8, 8), "int32")):
    for row, i in T.grid(6, 64):
        Rows[row, i] = -1 - i
    for i in range(32, 64):
        Rows[0, i] = X[i] + i
    for i in range(3, 48):
        Rows[1, i] = X[i] + i
    for i in range(5, 37):
        Rows[2, i] = X[i] + i
    for i in range(-8, 8):
        Rows[3, i + 8] = X[i + 8] + i // 3 + i % 3
    for i in range(16, 16):
        Rows[4, i] = X[i] + i
    for i in range(X[0] % 4 + 1, 16):
        Rows[5, i] = X[i] + i
    for i, j in T.grid(8, 8):
        Triangle[i, j] = -1
    for i in range(8):
        for j in range(i, 8):
            Triangle[i, j] = X[8 * i + j] + j
)";

// Quantized layers, whose channels fill no vector. The second and last are not rectified.
constexpr const char* kLayers = R"(
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 4, 5, 3), "int8")):
        a: R.Tensor((1, 4, 5, 19), "int8") = R.nn.conv2d_nhwc(x, {0}, {1}, padding=[1, 1, 1, 1], activation="relu", {6}, input_zero_point=3, output_zero_point=-128)
        b: R.Tensor((1, 2, 3, 19), "int8") = R.nn.depthwise_conv2d(a, {2}, {3}, {6}, input_zero_point=-128, output_zero_point=5)
        c: R.Tensor((6, 7), "int8") = R.nn.fully_connected(b, {4}, {5}, {6}, input_zero_point=5, output_zero_point=-7)
        return c
)";

std::string constant(std::string_view dtype, const std::vector<int>& shape) {
  int count = 1;
  for (const int extent : shape) count *= extent;
  std::vector<int> elements(count);
  for (int at = 0; at < count; ++at) elements[at] = (at * at * 31 + at * 17) % 121 - 60;
  return fmt::format(R"(T.blob([{}], "{}", ({},)))", fmt::join(elements, ", "), dtype,
                     fmt::join(shape, ", "));
}

std::string layers() {
  constexpr const char* kScales = R"(filter_scales=T.blob([0.0047], "float32", (1,)), )"
                                  "input_scale=T.float32(1), output_scale=T.float32(1)";
  return fmt::format(kLayers, constant("int8", {19, 3, 3, 3}), constant("int32", {19}),
                     constant("int8", {1, 3, 3, 19}), constant("int32", {19}),
                     constant("int8", {7, 19}), constant("int32", {7}), kScales);
}

}  // namespace

const std::map<std::string, std::string>& built_in_programs() {
  static const std::map<std::string, std::string> kPrograms{
      {"arithmetic.py", kArithmetic},   {"blocks.py", kBlocks},        {"bounds.py", kBounds},
      {"dependences.py", kDependences}, {"graph.py", kGraph},          {"layers.py", layers()},
      {"symbolic.py", kSymbolic},       {"unknown-kinds.py", kStrange}};
  return kPrograms;
}

}  // namespace tenon::cli::check
