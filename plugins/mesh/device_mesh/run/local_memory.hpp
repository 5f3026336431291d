// The memory in which a rank keeps its shards: the host's, or that of the device that runs its
// loops.
#pragma once

#include <tenon/device.h>
#include <tenon/draft/device_streams.h>

#include <memory>
#include <set>
#include <tenon/node.hpp>

#include "device_mesh/layout.hpp"

namespace tenon::device_mesh {

inline DLDataType to_dlpack(DType dtype) {
  return {static_cast<uint8_t>(dtype.code), static_cast<uint8_t>(dtype.bits), 1};
}

// A box of a tensor, compact in memory.
struct Tile {
  char* data = nullptr;
  bool is_on_host = true;
  Box box{};
};

// Copies and fills are queued on a device, and done at once on the host.
class LocalMemory {
 public:
  // The device that the option `local` names keeps the shards if it has this service.
  static Service<TenonDeviceStreams> streams_of_local_device();

  LocalMemory(const TenonDevice& device, const TenonMemory* host_memory, int64_t rank_on_host);

  [[nodiscard]] bool is_on_host() const { return type_ == 0; }
  [[nodiscard]] int64_t type() const { return type_; }  // a DLDeviceType, or 0 for the host
  [[nodiscard]] TenonStream stream() const { return stream_.get(); }

  // What the device is opened with.
  [[nodiscard]] const TenonMemory* for_device() const { return for_device_; }

  [[nodiscard]] std::shared_ptr<char> allocate(int64_t bytes) const;

  // The box lies within both.
  void copy(const Tile& from, const Tile& to, const Box& box, int64_t width) const;
  void fill_with_identity(char* data, int64_t count, DType dtype, int32_t reduction);
  void wait() const;

 private:
  void copy_rows(const TenonRowCopy& copy) const;

  Service<TenonDeviceStreams> streams_;
  int64_t type_ = 0;
  std::shared_ptr<void> stream_;
  std::shared_ptr<const TenonMemory> own_allocator_;
  const TenonMemory* for_device_ = nullptr;
  const TenonMemory* for_shards_;
  std::set<std::string> patterns_;  // a queued copy may yet read them
};

}  // namespace tenon::device_mesh
