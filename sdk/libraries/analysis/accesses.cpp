#include <tenon/analysis/accesses.hpp>
#include <tenon/analysis/layout.hpp>

namespace tenon::analysis {
namespace {

class AccessWalker {
 public:
  AccessWalker(Bounds& bounds, Effects& effects,
               const std::function<void(const MemoryAccess&)>& each)
      : bounds_(bounds), effects_(effects), each_(each) {}

  void walk(Node node) {
    if (node.is<Buffer>() || node.size() == 0) return;
    if (node.is<If, IfThenElse>()) {
      walk(node[0]);
      for (const bool holds : {true, false}) {
        const Bounds::Scope scope(bounds_);
        bounds_.assume(node[0], holds);
        walk(node[holds ? 1 : 2]);
      }
      return;
    }
    for (const Node part : node) {
      if (!part.is<Seq>()) {
        walk(part);
        continue;
      }
      const Bounds::Scope scope(bounds_);
      bounds_.enter(node);
      walk(part);
    }
    if (node.is<Let, Axis>()) bounds_.enter(node);
    if (node.is<Let>()) derive(node[0], node[1]);
    if (node.is<Load, Store>()) return each_(element(node, node.is<Load>() ? 1 : 2));
    if (node.is<Call, CallExtern, StorageSync, Return>()) return each_({node, {}, true, {}, {}});
    if (node.kind() >= TENON_CORE_KIND_COUNT) handed_storage(node);
  }

 private:
  void derive(Node variable, Node pointer) {
    if (!variable.dtype().is_handle()) return;
    while (pointer.is<Cast, Reinterpret>() && pointer[0].dtype().is_handle()) pointer = pointer[0];
    if (pointer.is<AddressOf>()) derived_[variable] = element(pointer, 1);
    if (!pointer.is<Var>()) return;
    const auto known = derived_.find(pointer);
    derived_[variable] = known != derived_.end()
                             ? MemoryAccess(known->second)
                             : MemoryAccess{pointer, pointer, false, Affine(), {}};
  }

  void handed_storage(Node node) {
    effects_.direct(node, [&](Node owner, Access access) {
      each_({node, owner, (access & kWrite) != 0, {}, {}});
    });
    for (const Node part : node) {
      const bool is_storage = part.is<Buffer>() || part.dtype().is_handle();
      if (is_storage && effects_.owners(part).empty()) each_({node, {}, true, {}, {}});
    }
  }

  MemoryAccess element(Node node, size_t first_index) {
    const Buffer buffer(node[0]);
    const Wide size = buffer.dtype().bytes();
    MemoryAccess access{node, buffer.data(), node.is<Store>(), {}, {0, size - 1}};
    Node index = flat_index(buffer, node.operands(first_index));
    if (const Ramp steps{index}) {
      const Interval lanes{0, steps.dtype().lanes - 1};
      access.reach = access.reach + bounds_.range(steps.stride()) * lanes * Interval{size, size};
      index = steps.base();
    }
    if (index.dtype().lanes == 1) {
      const Affine form = bounds_.affine(index);
      if (!bounds_.range(form).fits(index.dtype())) access.period = index.dtype().bits;
      access.offset = Affine().plus(bounds_.through_lets(form), size);
    }
    const auto parent = derived_.find(access.base);
    if (parent == derived_.end()) return access;
    access.base = parent->second.base;
    if (access.offset && parent->second.offset && parent->second.period == 0) {
      access.offset->add(*parent->second.offset);
    } else {
      access.offset.reset();
    }
    return access;
  }

  Bounds& bounds_;
  Effects& effects_;
  const std::function<void(const MemoryAccess&)>& each_;
  std::unordered_map<Node, MemoryAccess> derived_;
};

}  // namespace

void for_each_access(Node code, Bounds& bounds, Effects& effects,
                     const std::function<void(const MemoryAccess&)>& each) {
  const Bounds::Scope scope(bounds);
  AccessWalker(bounds, effects, each).walk(code);
}

}  // namespace tenon::analysis
