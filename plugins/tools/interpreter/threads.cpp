// Kernels, barriers, and the primitives that other plugins define their GPU kinds by.
#include <fmt/core.h>

#include <algorithm>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/gpu_kernels.hpp>
#include "interpreter/block.hpp"
#include "interpreter/translator.hpp"

namespace tenon::interpreter {
namespace {

namespace simt = gpu::simt;
using Warp = ThreadBlock::Warp;

ThreadBlock& block_of(const Thread& thread) {
  if (thread.block == nullptr) throw Error("only a GPU thread can do this");
  return *thread.block;
}

void run_grid(Thread& host, const std::array<Slot, 6>& extents,
              const std::array<Slot, 6>& indices) {
  if (host.block != nullptr) throw Error("a kernel cannot launch another");
  gpu::LaunchExtents sizes{};
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = host.integer(extents[axis]);
  if (*std::min_element(sizes.begin(), sizes.end()) <= 0) return;
  gpu::check_launch(sizes);
  const Triple grid{sizes[0], sizes[1], sizes[2]};
  const int64_t blocks = grid[0] * grid[1] * grid[2];
  if (blocks > UINT32_MAX) throw Error("the interpreter runs fewer than 2^32 blocks in a launch");
  GlobalBytes global;
  host.memory.watch_all(&global);
  for (uint32_t number = 0; number < blocks; ++number) {
    ThreadBlock block(host, number, grid, {sizes[3], sizes[4], sizes[5]}, indices);
    block.run(global);
    host.memory.peak_shared = std::max(host.memory.peak_shared, block.peak_live_bytes());
  }
  host.memory.watch_all(nullptr);  // an error ends the run, and the memory with it
}

}  // namespace

void Translator::launch(Node node) {
  const gpu::Kernel kernel(gpu::lower_allreduce(gpu::Kernel(node), true));
  std::array<Slot, 6> extents{};
  std::array<Slot, 6> indices{};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    extents[axis] = value(kernel.extent(axis));
    indices[axis] = reserve();
    if (kernel.axes[axis]) variables_[kernel.axes[axis].var()] = indices[axis];
  }
  const Slot after = reserve();
  emit([=](Thread& host) {
    run_grid(host, extents, indices);
    host.next = host.integer(after);
  });
  statement(kernel.body);
  leave({});
  land(after);
}

void Translator::barrier(StorageSync node) {
  if (gpu::is_block_barrier(node)) {
    emit([](Thread& thread) { block_of(thread).wait_for_block(); });
  } else if (node.scope().text() == "warp") {
    emit([order = ThreadBlock::Completion([](Thread& thread, const Warp& /*warp*/) {
            thread.block->order_warp();
          })](Thread& thread) { block_of(thread).wait_for_warp(UINT32_MAX, order); });
  } else {
    throw Error(fmt::format("there is no barrier for the scope '{}'", node.scope().text()));
  }
}

void Translator::require_alignment(Slot pointer, int64_t alignment, Node what) {
  emit([=](Thread& thread) {
    if (thread.block != nullptr)
      thread.memory.check_aligned(thread.integer(pointer), alignment, what.text());
  });
}

// An access takes as many instructions as it has pieces of its alignment.
void Translator::use_banks(Node access, Slot pointers) {
  if (!gpu::is_shared(analysis::scope_of(data_of(access)))) return;
  const int64_t element = access[0].dtype().bytes();
  const int64_t whole = (access.is<Store>() ? access[1] : access).dtype().bytes();
  emit([=, width = gpu::access_alignment(access)](Thread& thread) {
    for (int64_t at = 0; thread.block != nullptr && at < whole; at += width) {
      thread.block->use_banks(thread.integer(pointers + at / element) + at % element, width,
                              static_cast<int>(at / width));
    }
  });
}

Slot Translator::exchange(Node node) {
  const int width = node[0].dtype().lanes;
  const int count = node[1].dtype().lanes;
  if (node.dtype() != node[0].dtype().with_lanes(width * count)) {
    throw Error("an exchange gives its value's lanes once for each lane that it asks");
  }
  const Slot offered = value(node[0]);
  const Slot sources = value(node[1]);
  const Slot mask = value(node[2]);
  const Slot result = reserve(width * count);
  const ThreadBlock::Completion fetch = [=](Thread& thread, const Warp& warp) {
    for (int index = 0; index < count; ++index) {
      // A GPU gives an undefined value for a lane that takes no part.
      const Thread* source = warp[thread.integer(sources + index) & (gpu::kWarpSize - 1)];
      std::copy_n((source != nullptr ? source : &thread)->cells + offered, width,
                  thread.cells + result + index * width);
    }
  };
  emit([=](Thread& thread) { block_of(thread).wait_for_warp(thread.integer(mask), fetch); });
  return result;
}

std::optional<Slot> Translator::thread_primitive(Node node) {
  const std::string_view kind = node.kind_name();
  if (!kind.starts_with("simt.")) return std::nullopt;
  if (kind == simt::kExchange) return exchange(node);
  const Slot result = reserve();
  if (kind == simt::kLane) {
    emit([=](Thread& thread) { thread.integer(result) = block_of(thread).lane(); });
  } else if (kind == simt::kActive) {
    const ThreadBlock::Completion count = [=](Thread& thread, const Warp& warp) {
      int64_t& mask = thread.integer(result) = 0;
      for (size_t lane = 0; lane < warp.size(); ++lane) {
        mask |= static_cast<int64_t>(warp[lane] != nullptr) << lane;
      }
    };
    emit([=](Thread& thread) { block_of(thread).wait_for_warp(0, count); });
  } else if (kind == simt::kAligned) {
    require_alignment(value(node[0]), std::max<int64_t>(node[1].integer(), 1), node.attr("what"));
  } else if (kind == simt::kCopy) {
    const int64_t size = node[2].integer();
    if (size < 1 || size > UINT16_MAX) throw Error("a copy has 1 to 65,535 bytes");
    emit(
        [size, to = value(node[0]), from = value(node[1]), valid = value(node[3])](Thread& thread) {
          std::vector<char> bytes(size);
          if (thread.integer(valid) != 0) {
            std::copy_n(thread.memory.read(thread.integer(from), size), size, bytes.begin());
          }
          block_of(thread).start_copy(thread.integer(to), std::move(bytes));
        });
  } else if (kind == simt::kCommit) {
    emit([](Thread& thread) { block_of(thread).commit_copies(); });
  } else if (kind == simt::kWait) {
    emit([left = node[0].integer()](Thread& thread) { block_of(thread).finish_copies(left); });
  } else {
    return std::nullopt;
  }
  return result;
}

}  // namespace tenon::interpreter
