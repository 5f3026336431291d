#include <tenon/sdk.hpp>

#include "allocators/ledger.hpp"

namespace tenon::allocators {
namespace {

template <auto MakeStrategy>
struct With : Ledger {
  explicit With(const TenonMemory& raw) : Ledger(raw, MakeStrategy) {}
};

std::unique_ptr<Strategy> naive(Device& device) { return make_pooled(device, 1, 0); }

std::unique_ptr<Strategy> pooled(Device& device) {
  constexpr uint64_t kPage = 4096;
  return make_pooled(device, kPage, option("cache").integer());
}

}  // namespace
}  // namespace tenon::allocators

TENON_COMPONENTS(
    tenon::allocator<tenon::allocators::With<tenon::allocators::make_best_fit>>("best-fit"),
    tenon::allocator<tenon::allocators::With<tenon::allocators::pooled>>("pooled"),
    tenon::allocator<tenon::allocators::With<tenon::allocators::naive>>("naive"));
