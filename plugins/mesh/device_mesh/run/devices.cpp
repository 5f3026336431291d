#include "device_mesh/run/devices.hpp"

#include <sys/mman.h>

#include <tenon/device.hpp>

#include "device_mesh/run/runner.hpp"

namespace tenon::device_mesh {
namespace {

// Large blocks get huge pages, where the system has them.
void* allocate_raw(void* /*self*/, uint64_t bytes, uint64_t alignment) {
  constexpr uint64_t kHugePage = 2 << 20;
  const bool is_large = bytes >= kHugePage / 8;
  if (bytes > uint64_t{1} << 48) return nullptr;
  alignment = std::max<uint64_t>(alignment, is_large ? kHugePage : 64);
  bytes = (bytes / alignment + 1) * alignment;
  void* const data = std::aligned_alloc(alignment, bytes);
  if (data != nullptr && is_large) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

constexpr TenonMemory kHeap = [] {
  TenonMemory heap{};
  heap.size = sizeof(heap);
  heap.allocate = allocate_raw;
  heap.release = [](void* /*self*/, void* data) { std::free(data); };
  return heap;
}();

class MeshInstance {
 public:
  // A device with memory of its own must know its rank first. Any other is opened before the job
  // starts, so that the ranks find its code compiled.
  MeshInstance(Node program, const TenonMemory* memory) {
    const Node written = schedule_in(program);
    if (written && LocalMemory::streams_of_local_device()) job_.emplace(ranks_needed(written));
    local_ = std::make_unique<LocalDevice>(program, memory != nullptr ? memory : &kHeap,
                                           job_ ? job_->rank_on_host() : 0);
    if (written)
      runner_.emplace(program, *local_, job_ ? *job_ : job_.emplace(ranks_needed(written)));
  }

  void run(const TenonArguments& arguments) {
    runner_ ? runner_->run(arguments) : check(local_->run(arguments));
  }

 private:
  std::unique_ptr<LocalDevice> local_;
  std::optional<Runner> runner_;
  std::optional<Job> job_;  // is left first, which ends any collective that still uses the arenas
};

struct CompiledInstance : MeshInstance {
  using MeshInstance::MeshInstance;

  static const TenonMemory* raw_memory() { return &kHeap; }

  static Node precompile(Node artifact) {
    const Service<TenonDevice> local = LocalDevice::acquire_it();
    TenonNode result = artifact.handle();
    if (local->precompile != nullptr)
      check(local->precompile(local.call, artifact.handle(), &result));
    return Node(result);
  }
};

}  // namespace

Component compiled_device(std::string_view name) { return device<CompiledInstance>(name); }
Component interpreting_device(std::string_view name) { return device<MeshInstance>(name); }

}  // namespace tenon::device_mesh
