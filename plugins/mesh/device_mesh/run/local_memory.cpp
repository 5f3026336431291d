#include "device_mesh/run/local_memory.hpp"

#include <fmt/core.h>

#include <cstring>
#include <functional>
#include <tenon/abi.hpp>

#include <tenon/draft/collective_reductions.hpp>

namespace tenon::device_mesh {
namespace {

constexpr uint64_t kArenaAlignment = 4096;  // the most that `shard.alignment` may be

std::shared_ptr<const TenonMemory> allocator_over(const TenonMemory* raw) {
  const auto allocator = acquire<TenonAllocator>(TENON_ALLOCATOR, "", Need::kRequired);
  const TenonMemory* made = nullptr;
  check(allocator->create(allocator.call, raw, &made));
  std::shared_ptr<const TenonMemory> memory(made, allocator->destroy);
  if (completed(made).streams == nullptr)
    throw Error({}, "the allocator for a device on a mesh must know about streams");
  return memory;
}

// A dimension along which a copy repeats, with the bytes from one repeat to the next.
struct Repeat {
  int64_t count;
  int64_t from_pitch;
  int64_t to_pitch;
};

// The last of the repeats is the outermost.
void for_each_repeat(std::span<const Repeat> repeats, int64_t from, int64_t to,
                     const std::function<void(int64_t, int64_t)>& each) {
  if (repeats.empty()) return each(from, to);
  const Repeat outer = repeats.back();
  for (int64_t index = 0; index < outer.count; ++index) {
    for_each_repeat(repeats.first(repeats.size() - 1), from + index * outer.from_pitch,
                    to + index * outer.to_pitch, each);
  }
}

}  // namespace

Service<TenonDeviceStreams> LocalMemory::streams_of_local_device() {
  return acquire<TenonDeviceStreams>(TENON_DEVICE_STREAMS, option("local").text(), Need::kOptional);
}

LocalMemory::LocalMemory(const TenonDevice& device, const TenonMemory* host_memory,
                         int64_t rank_on_host)
    : streams_(streams_of_local_device()), for_shards_(host_memory) {
  if (streams_) {
    if (device.memory_type == 0 || device.raw_memory == nullptr)
      streams_.blame("its device has no `memory_type`, or no `raw_memory`");
    TenonStream stream = nullptr;
    check(streams_->open(streams_.call, rank_on_host, &stream));
    stream_ = std::shared_ptr<void>(stream, streams_->close);
    type_ = device.memory_type;
  }
  if (device.raw_memory == nullptr) return;
  const int64_t raw_type = completed(completed(device.raw_memory).traits).device_type;
  if (device.memory_type != 0 || raw_type > kDLCPU)
    own_allocator_ = allocator_over(device.raw_memory);
  for_device_ = own_allocator_ ? own_allocator_.get() : host_memory;
  if (streams_) for_shards_ = for_device_;
}

std::shared_ptr<char> LocalMemory::allocate(int64_t bytes) const {
  const TenonMemory* const memory = for_shards_;
  // One more byte gives an empty shard at the end an address.
  auto* const data = static_cast<char*>(memory->allocate(memory->self, bytes + 1, kArenaAlignment));
  if (data == nullptr) throw Error({}, fmt::format("a device has no memory for {} bytes", bytes));
  if (is_on_host()) return {data, [memory](char* each) { memory->release(memory->self, each); }};
  return {data, [memory, stream = stream()](char* each) {
            memory->streams->release(memory->self, each, stream);
          }};
}

void LocalMemory::copy_rows(const TenonRowCopy& copy) const {
  if (copy.from.is_on_host == 0 || copy.to.is_on_host == 0)
    return check(streams_->copy(streams_.call, stream(), &copy));
  for (uint64_t row = 0; row < copy.row_count; ++row) {
    std::memcpy(static_cast<char*>(copy.to.data) + row * copy.to.pitch,
                static_cast<char*>(copy.from.data) + row * copy.from.pitch, copy.row_bytes);
  }
}

// In rows that are as long, and then as many, as the two layouts allow.
void LocalMemory::copy(const Tile& from, const Tile& to, const Box& box, int64_t width) const {
  if (volume(box) == 0) return;
  std::vector<Repeat> repeats{{width, 1, 1}};  // the first is a row
  Repeat next{0, width, width};
  int64_t from_start = 0;
  int64_t to_start = 0;
  for (size_t dim = box.size(); dim-- > 0;) {
    next.count = box[dim].size();
    Repeat& last = repeats.back();
    if (next.from_pitch == last.count * last.from_pitch &&
        next.to_pitch == last.count * last.to_pitch) {
      last.count *= next.count;
    } else if (next.count > 1) {
      repeats.push_back(next);
    }
    from_start += (box[dim].start - from.box[dim].start) * next.from_pitch;
    to_start += (box[dim].start - to.box[dim].start) * next.to_pitch;
    next.from_pitch *= from.box[dim].size();
    next.to_pitch *= to.box[dim].size();
  }
  const int64_t row_bytes = repeats[0].count;
  if (repeats.size() == 1) repeats.push_back({1, row_bytes, row_bytes});
  const Repeat rows = repeats[1];
  const auto side = [](const Tile& tile, int64_t start, int64_t pitch) {
    return TenonRows{tile.data + start, static_cast<uint64_t>(pitch), tile.is_on_host ? 1 : 0};
  };
  for_each_repeat(std::span(repeats).subspan(2), from_start, to_start,
                  [&](int64_t source, int64_t target) {
                    copy_rows({sizeof(TenonRowCopy), side(from, source, rows.from_pitch),
                               side(to, target, rows.to_pitch), static_cast<uint64_t>(row_bytes),
                               static_cast<uint64_t>(rows.count)});
                  });
}

// A few elements come from the host, and each further copy doubles them.
void LocalMemory::fill_with_identity(char* data, int64_t count, DType dtype, int32_t reduction) {
  constexpr int64_t kFromHost = 256;
  std::string elements(kFromHost * dtype.bytes(), 0);
  collective::fill_with_identity(elements.data(), kFromHost, dtype, reduction);
  char* const pattern = const_cast<char*>(patterns_.insert(elements).first->data());
  for (int64_t done = 0; done < count;) {
    const Box box{{0, std::min(count - done, std::max(done, kFromHost))}};
    copy(done == 0 ? Tile{pattern, true, box} : Tile{data, is_on_host(), box},
         {data + done * dtype.bytes(), is_on_host(), box}, box, dtype.bytes());
    done += box[0].size();
  }
}

void LocalMemory::wait() const {
  if (streams_) check(streams_->wait(streams_.call, stream()));
}

}  // namespace tenon::device_mesh
