// tenon/heap.h with owners and exceptions:
//
//   tenon::host::Heap heap(context, "host");
//   auto image = heap.empty({{480, 640}, {kDLUInt, 8, 1}, "global.pitched"});
#pragma once

#include <tenon/heap.h>

#include <optional>
#include <tenon/host.hpp>

namespace tenon::host {

struct Layout {
  std::vector<int64_t> shape;
  DLDataType dtype;
  std::string scope = "global";

  [[nodiscard]] TenonLayout abi() const {
    return {shape.data(), static_cast<int32_t>(shape.size()), dtype, scope.c_str()};
  }
};

struct DeleteTensor {
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};

// `release()` hands it to another DLPack library.
using Tensor = std::unique_ptr<DLManagedTensor, DeleteTensor>;

class Storage {
 public:
  [[nodiscard]] Tensor tensor(int64_t offset, const Layout& layout) const {
    const TenonLayout abi = layout.abi();
    DLManagedTensor* made = nullptr;
    detail::check(tenon_storage_tensor(self_.get(), offset, &abi, &made));
    return Tensor(made);
  }

 private:
  friend class Heap;
  explicit Storage(TenonStorage* self) : self_(self, tenon_storage_release) {}

  std::shared_ptr<TenonStorage> self_;
};

class Heap {
 public:
  Heap(const Context& context, const std::string& device, const std::string& type = {},
       const Strings& settings = {}) {
    TenonHeap* heap = nullptr;
    detail::check(tenon_heap_get(context.self_.get(), device.c_str(), type.c_str(),
                                 detail::c_list(settings).data(), &heap));
    self_ = detail::own(heap, tenon_heap_release, context.self_);
  }

  // Nothing if its device takes no memory from an allocator.
  static std::optional<Heap> of(const Instance& instance) {
    TenonHeap* heap = nullptr;
    detail::check(tenon_instance_heap(instance.self_.get(), &heap));
    if (heap == nullptr) return std::nullopt;
    return Heap(detail::own(heap, tenon_heap_release, instance.self_));
  }

  [[nodiscard]] std::string_view type() const { return tenon_heap_type(self_.get()); }
  [[nodiscard]] bool allows_scope(const std::string& scope) const {
    return tenon_heap_allows_scope(self_.get(), scope.c_str()) != 0;
  }

  [[nodiscard]] TenonBuffer allocate(uint64_t bytes, uint64_t alignment = 64, DLDataType hint = {},
                                     TenonStream stream = nullptr) const {
    TenonBuffer buffer{};
    detail::check(tenon_heap_allocate(self_.get(), bytes, alignment, hint, stream, &buffer));
    return buffer;
  }

  [[nodiscard]] TenonBuffer allocate_for(const Layout& layout, TenonStream stream = nullptr) const {
    const TenonLayout abi = layout.abi();
    TenonBuffer buffer{};
    detail::check(tenon_heap_allocate_for(self_.get(), &abi, stream, &buffer));
    return buffer;
  }

  void free(const TenonBuffer& buffer, TenonStream stream = nullptr) const {
    detail::check(tenon_heap_free(self_.get(), &buffer, stream));
  }

  // The view is freed with its last copy.
  [[nodiscard]] std::shared_ptr<const DLTensor> view(const TenonBuffer& buffer,
                                                     const Layout& layout) const {
    const TenonLayout abi = layout.abi();
    const DLTensor* made = nullptr;
    detail::check(tenon_heap_create_view(self_.get(), &buffer, &abi, &made));
    return {made, [heap = self_](const DLTensor* view) { tenon_heap_free_view(heap.get(), view); }};
  }

  [[nodiscard]] Tensor empty(const Layout& layout) const {
    const TenonLayout abi = layout.abi();
    DLManagedTensor* made = nullptr;
    detail::check(tenon_heap_empty(self_.get(), &abi, &made));
    return Tensor(made);
  }

  [[nodiscard]] Storage storage(uint64_t bytes, uint64_t alignment = 64,
                                const std::string& scope = {}) const {
    TenonStorage* made = nullptr;
    detail::check(tenon_storage_create(self_.get(), bytes, alignment, scope.c_str(), &made));
    return Storage(made);
  }

  void clear() const { tenon_heap_clear(self_.get()); }

  // With no scope, of all.
  [[nodiscard]] TenonUsage usage(const char* scope = nullptr) const {
    TenonUsage figures{};
    figures.size = sizeof(figures);
    detail::check(tenon_heap_usage(self_.get(), scope, &figures));
    return figures;
  }

 private:
  explicit Heap(std::shared_ptr<TenonHeap> self) : self_(std::move(self)) {}

  std::shared_ptr<TenonHeap> self_;
};

}  // namespace tenon::host
