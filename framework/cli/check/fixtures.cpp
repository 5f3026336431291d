// What a plugin is tried on: programs, kinds that it cannot know, and memory that keeps an account.
#include <tenon/heap.h>

#include <cstdlib>
#include <mutex>
#include <tenon/device.hpp>
#include <tenon/hosted.hpp>
#include <tenon/kind_services.hpp>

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
        Y[i] = Y[i - 1] + T.if_then_else(i > 1, Y[i - 2], T.float32(0))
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

constexpr const char* kManifest = R"(
name = "conformance"

[device.conformance]
runs = "module"

[kind."conformance.twist"]
category = "expr"
signature = "value: index"
type = "=value"
spellings = ["T.conformance.twist"]
services = ["tenon.evaluator/1"]

[kind."conformance.bump"]
category = "stmt"
signature = "counter: ptr"
spellings = ["T.conformance.bump"]
services = ["tenon.evaluator/1"]
)";

using Tensors = std::span<const DLTensor>;

void twist(Node /*node*/, Tensors operands, Tensors results) {
  *static_cast<int32_t*>(results[0].data) = *static_cast<int32_t*>(operands[0].data) * 7 % 11;
}

void bump(Node /*node*/, Tensors operands, Tensors /*results*/) {
  *static_cast<int32_t*>(operands[0].data) += 100;
}

std::mutex raw_mutex;
std::map<const char*, uint64_t, std::less<>> raw_blocks;

// Blocks are no better aligned than was asked.
void* allocate_raw(void* /*self*/, uint64_t bytes, uint64_t alignment) {
  constexpr uint64_t kLargest = uint64_t{1} << 32;
  const std::lock_guard lock(raw_mutex);
  RawAccount& account = raw_account();
  if (bytes > kLargest || alignment > kLargest || account.bytes + bytes > account.limit)
    return nullptr;
  // Never freed, so that an allocator that goes on using a block damages nothing.
  char* const start = static_cast<char*>(std::malloc(bytes + 3 * alignment));
  if (start == nullptr) return nullptr;
  char* const data =
      start + (-reinterpret_cast<uintptr_t>(start) & (2 * alignment - 1)) + alignment;
  raw_blocks[data] = bytes;
  account.bytes += bytes;
  return data;
}

void release_raw(void* /*self*/, void* data) {
  const std::lock_guard lock(raw_mutex);
  const auto block = raw_blocks.extract(static_cast<char*>(data));
  raw_account().bad_releases += block.empty() ? 1 : 0;
  raw_account().bytes -= block.empty() ? 0 : block.mapped();
}

struct MemoryOnly {
  MemoryOnly(Node /*program*/, const TenonMemory* /*memory*/) {}
  static void run(const TenonArguments& /*arguments*/) { throw Error("it runs nothing"); }

  static const TenonMemory* raw_memory() {
    static TenonMemory memory{};
    memory.size = sizeof(memory);
    memory.allocate = allocate_raw;
    memory.release = release_raw;
    return &memory;
  }
};

}  // namespace

const std::map<std::string, std::string>& built_in_programs() {
  static const std::map<std::string, std::string> kPrograms{{"arithmetic.py", kArithmetic},
                                                            {"blocks.py", kBlocks},
                                                            {"symbolic.py", kSymbolic},
                                                            {"graph.py", kGraph},
                                                            {"unknown-kinds.py", kStrange}};
  return kPrograms;
}

void add_fixtures(const host::Context& context) {
  host::add_plugin(context, kManifest,
                   {device<MemoryOnly>("conformance"), evaluator<twist>("conformance.twist"),
                    evaluator<bump>("conformance.bump")});
}

const TenonHost* kernel_table() {
  const host::Context context;
  add_fixtures(context);
  TenonHeap* heap = nullptr;
  // Whether or not this finds an allocator, it loads the device.
  if (tenon_heap_get(context.get(), "conformance", nullptr, nullptr, &heap) == TENON_OK)
    tenon_heap_release(heap);
  return detail::host;
}

RawAccount& raw_account() {
  static RawAccount account;
  return account;
}

bool lies_in_raw_memory(const void* data, uint64_t bytes) {
  const std::lock_guard lock(raw_mutex);
  const char* const start = static_cast<const char*>(data);
  const auto after = raw_blocks.upper_bound(start);
  if (after == raw_blocks.begin()) return false;
  const auto& [first, size] = *std::prev(after);
  return start + bytes <= first + size;
}

}  // namespace tenon::cli::check
