#include <tenon/sdk.hpp>

#include "ledger.hpp"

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

#define COMMON_OPTIONS                                                                       \
  "options.capacity = { type = 'size', help = 'The most that it takes from the device.' }\n" \
  "options.trace = { type = 'path', file = 'written', "                                      \
  "help = 'Write the requests here, as buffers to pack.' }\n"                                \
  "options.plan = { type = 'path', help = 'Serve requests at the offsets in this plan.csv.' }\n"

TENON_PLUGIN(
    R"toml(
name = "allocators"
version = "0.1.0"
help = "Run-time allocators."

[allocator.best-fit]
help = "Splits and merges in one range of addresses, which is mapped on demand."
default = true
)toml" COMMON_OPTIONS R"toml(
[allocator.pooled]
help = "Keeps freed blocks for requests of the same size."
options.cache = { type = "size", default = "1 GiB", help = "The most that it keeps." }
)toml" COMMON_OPTIONS R"toml(
[allocator.naive]
help = "Passes every request on to the device."
)toml" COMMON_OPTIONS,
    tenon::allocator<tenon::allocators::With<tenon::allocators::make_best_fit>>("best-fit"),
    tenon::allocator<tenon::allocators::With<tenon::allocators::pooled>>("pooled"),
    tenon::allocator<tenon::allocators::With<tenon::allocators::naive>>("naive"));
