// The allocator's contract, as tenon/allocator.h states it.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <random>
#include <tenon/heap.hpp>

#include "check/rule.hpp"

namespace tenon::cli::check {
namespace {

struct Block {
  TenonBuffer buffer;
  char fill;
};

Block take(const host::Heap& heap, uint64_t bytes, uint64_t alignment, char fill) {
  const Block block{heap.allocate(bytes, alignment), fill};
  if (reinterpret_cast<uintptr_t>(block.buffer.data) % alignment != 0)
    throw Finding(fmt::format("a block of {} bytes is not aligned to {}", bytes, alignment));
  if (!lies_in_raw_memory(block.buffer.data, bytes))
    throw Finding(
        fmt::format("a block of {} bytes does not lie within the device's memory", bytes));
  std::memset(block.buffer.data, fill, bytes);
  return block;
}

void give_back(const host::Heap& heap, const Block& block) {
  const std::string_view bytes(static_cast<char*>(block.buffer.data), block.buffer.bytes);
  if (bytes.find_first_not_of(block.fill) != std::string_view::npos)
    throw Finding("a live block was overwritten: two blocks overlap");
  heap.free(block.buffer);
}

void churn(const host::Heap& heap, unsigned seed) {
  constexpr int kRequests = 1500;
  constexpr size_t kMostLive = 60;
  std::mt19937 random(seed);
  std::vector<Block> live;
  for (int request = 0; request < kRequests; ++request) {
    const uint64_t bytes = random() % (uint64_t{1} << random() % 16);
    live.push_back(take(heap, bytes, uint64_t{1} << random() % 13, static_cast<char>(random())));
    if (heap.usage().live_bytes < bytes)
      throw Finding("it reports fewer bytes in use than are live");
    if (request % 500 == 0) heap.clear();
    while (live.size() > kMostLive || (!live.empty() && random() % 3 == 0)) {
      std::swap(live[random() % live.size()], live.back());
      give_back(heap, live.back());
      live.pop_back();
    }
  }
  for (const Block& block : live) give_back(heap, block);
}

void serves_requests(const host::Heap& heap) {
  churn(heap, 1);
  if (const uint64_t used = heap.usage().live_bytes; used != 0)
    throw Finding(fmt::format("it reports {} bytes in use when none are", used));
}

void serves_threads(const host::Heap& heap) {
  std::future<void> other = std::async(std::launch::async, churn, heap, 2);
  churn(heap, 3);
  other.get();
}

void runs_out(const host::Heap& heap) {
  const Block kept = take(heap, 100, 8, 'k');
  raw_account().limit = raw_account().bytes;
  for (const uint64_t bytes : {uint64_t{1} << 31, uint64_t{1} << 46}) {
    try {
      static_cast<void>(heap.allocate(bytes));
    } catch (const host::Failure&) {
      continue;
    }
    throw Finding(fmt::format("it gave {} bytes that the device did not have", bytes));
  }
  raw_account().limit = UINT64_MAX;
  give_back(heap, take(heap, uint64_t{1} << 20, 64, 'n'));
  give_back(heap, kept);
}

}  // namespace

std::vector<Rule> allocator_rules(const Subject& subject, const Part& part) {
  const auto rule = [&](const char* name, void (*use)(const host::Heap&),
                        const host::Strings& settings) {
    return Rule{
        name, [&subject, &part, use, settings] {
          for (const std::string& setting : settings) {
            use(host::Heap(subject.context(), "conformance", part.name,
                           setting.empty() ? host::Strings() : host::Strings{setting}));
          }
          if (raw_account().bad_releases != 0)
            throw Finding("it released what the device had not given it, or released it twice");
          if (raw_account().bytes != 0)
            throw Finding(
                fmt::format("it kept {} bytes when it was destroyed", raw_account().bytes));
          return std::string();
        }};
  };
  return {rule("blocks", serves_requests, {""}), rule("threads", serves_threads, {""}),
          rule("out of memory", runs_out, {""}), rule("options", serves_requests, part.settings)};
}

}  // namespace tenon::cli::check
