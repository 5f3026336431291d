#include "memory/managed_memory.hpp"

#include <tenon/abi.hpp>

#include "driver/call.hpp"

namespace tenon::kernel {
namespace {

ManagedMemory& of(void* self) { return *static_cast<ManagedMemory*>(self); }

}  // namespace

ManagedMemory::ManagedMemory(Compilation& compilation, const TenonMemory& raw)
    : traits_(completed(completed(&raw).traits)), raw_self_(raw.self) {
  const Use& use = compilation.pipeline.allocator;
  ComponentCall call(compilation, compilation.require(TENON_ALLOCATOR, use), use);
  const auto allocator = call.table_as<TenonAllocator>();
  destroy_ = allocator.destroy;
  call.invoke(allocator.create, &raw, &made_);
  table_ = own_ = completed(made_);
  if (own_.allocate == nullptr || own_.release == nullptr || own_.used_bytes == nullptr) {
    call.fault("its memory lacks `allocate`, `release` or `used_bytes`");
  }
  if (own_.streams == nullptr) keep_books();
  table_.size = sizeof(table_);
  if (own_.clear == nullptr) table_.clear = [](void*) {};
  if (own_.allows_scope == nullptr) table_.allows_scope = [](void*, TenonStr) { return 1; };
  if (own_.create_view == nullptr || own_.free_view == nullptr) {
    table_.create_view = [](void*, void* data, const int64_t*, int32_t, uint32_t, TenonStr) {
      return data;
    };
    table_.free_view = [](void*, void*) {};
  }
}

// Stands between the allocator and its users: catches bad frees, counts, and waits for streams.
void ManagedMemory::keep_books() {
  static constexpr TenonStreamMemory kStreams{
      sizeof(TenonStreamMemory),
      [](void* self, uint64_t bytes, uint64_t alignment, uint32_t, TenonStream) noexcept {
        ManagedMemory& memory = of(self);
        const std::lock_guard lock(memory.mutex_);
        void* const data = memory.own_.allocate(memory.own_.self, bytes, alignment);
        if (data == nullptr) return data;
        memory.live_[data] = bytes;
        memory.usage_.requested_bytes += bytes;
        memory.usage_.peak_bytes =
            std::max(memory.usage_.peak_bytes, memory.own_.used_bytes(memory.own_.self));
        return data;
      },
      [](void* self, void* data, TenonStream stream) noexcept -> TenonStatus {
        ManagedMemory& memory = of(self);
        const TenonEvents* events = memory.traits_.events;
        if (void* event = stream != nullptr && events != nullptr
                              ? events->record(memory.raw_self_, stream)
                              : nullptr) {
          events->wait(memory.raw_self_, event);
          events->destroy(memory.raw_self_, event);
        }
        const std::lock_guard lock(memory.mutex_);
        const auto block = memory.live_.extract(data);
        if (block.empty()) return TENON_BAD_USAGE;
        memory.usage_.requested_bytes -= block.mapped();
        memory.own_.release(memory.own_.self, data);
        return TENON_OK;
      },
      [](void* self, const void* data) noexcept -> int64_t {
        const std::lock_guard lock(of(self).mutex_);
        const auto block = of(self).live_.find(data);
        return block != of(self).live_.end() ? static_cast<int64_t>(block->second) : -1;
      },
      [](void* self, TenonUsage* usage) noexcept {
        const std::lock_guard lock(of(self).mutex_);
        TenonUsage figures = of(self).usage_;
        // What it caches is unknown, so these are the least that it can have reserved.
        figures.reserved_bytes = figures.live_bytes = of(self).own_.used_bytes(of(self).own_.self);
        figures.peak_reserved_bytes = figures.peak_bytes;
        fill_in(usage, figures);
      }};
  table_.self = this;
  table_.streams = &kStreams;
  table_.allocate = [](void* self, uint64_t bytes, uint64_t alignment) {
    return kStreams.allocate(self, bytes, alignment, 0, nullptr);
  };
  table_.release = [](void* self, void* data) { kStreams.release(self, data, nullptr); };
  table_.used_bytes = [](void* self) { return of(self).own_.used_bytes(of(self).own_.self); };
  table_.clear = [](void* self) { of(self).own_.clear(of(self).own_.self); };
  table_.allows_scope = [](void* self, TenonStr scope) {
    return of(self).own_.allows_scope(of(self).own_.self, scope);
  };
  table_.create_view = [](void* self, void* data, const int64_t* shape, int32_t ndim,
                          uint32_t dtype, TenonStr scope) {
    return of(self).own_.create_view(of(self).own_.self, data, shape, ndim, dtype, scope);
  };
  table_.free_view = [](void* self, void* view) {
    of(self).own_.free_view(of(self).own_.self, view);
  };
}

}  // namespace tenon::kernel
