// The check's own components: kinds that a plugin cannot know, memory that keeps an account, and a
// pass through which a rule reaches the IR.
#include <cstdlib>
#include <mutex>
#include <tenon/device.hpp>
#include <tenon/hosted.hpp>
#include <tenon/kind_services.hpp>

#include "check/rule.hpp"

namespace tenon::cli::check {
namespace {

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

constexpr const char* kWorkManifest = R"(
name = "conformance-work"

[pass.conformance-work]
)";

std::function<Node(Node)> current_work;

Node do_work(Node module) { return current_work(module); }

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

void add_fixtures(const host::Context& context) {
  host::add_plugin(context, kManifest,
                   {device<MemoryOnly>("conformance"), evaluator<twist>("conformance.twist"),
                    evaluator<bump>("conformance.bump")});
}

void add_work(const host::Context& context, std::function<Node(Node)> work) {
  current_work = std::move(work);
  host::add_plugin(context, kWorkManifest, {pass<do_work>(kWorkPass)});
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
