// Running one device's loops on another plugin's device.
#pragma once

#include <tenon/device.hpp>

#include "device_mesh/run/local_memory.hpp"

namespace tenon::device_mesh {

// The device that the option `local` names, opened on the program of one device.
class LocalDevice {
 public:
  // A shard, as one of the entry's tensors.
  struct Argument {
    char* data;
    DType dtype;
    int64_t length;
  };

  LocalDevice(Node program, const TenonMemory* host_memory, int64_t rank_on_host)
      : device_(acquire_it()), memory_(*device_.table, host_memory, rank_on_host) {
    check(device_->open(device_.call, program.handle(), memory_.for_device(), &instance_));
  }
  LocalDevice(const LocalDevice&) = delete;
  LocalDevice& operator=(const LocalDevice&) = delete;
  ~LocalDevice() { device_->close(instance_); }

  static Service<TenonDevice> acquire_it() {
    return acquire<TenonDevice>(TENON_DEVICE, option("local").text(), Need::kRequired);
  }

  LocalMemory& memory() { return memory_; }

  TenonStatus run(const TenonArguments& arguments) {
    return device_->run(device_.call, instance_, &arguments);
  }

  // Calls the entry with scalars, and then with tensors whose lengths are its symbols.
  TenonStatus compute(std::vector<int64_t> scalars, const std::vector<Argument>& shards,
                      bool has_symbols = true) {
    const auto place = memory_.is_on_host() ? kDLCPU : static_cast<DLDeviceType>(memory_.type());
    std::vector<int64_t> lengths;
    std::vector<DLTensor> tensors;
    lengths.reserve(shards.size());
    tensors.reserve(scalars.size() + shards.size());
    for (int64_t& scalar : scalars)
      tensors.push_back({&scalar, {kDLCPU, 0}, 0, to_dlpack(kInt64), nullptr, nullptr, 0});
    for (const auto& [data, dtype, length] : shards) {
      tensors.push_back(
          {data, {place, 0}, 1, to_dlpack(dtype), &lengths.emplace_back(length), nullptr, 0});
    }
    const std::vector<uint8_t> filled(tensors.size(), 1);
    return run({sizeof(TenonArguments), tensors.data(), filled.data(), tensors.size(),
                lengths.data(), has_symbols ? lengths.size() : 0, memory_.stream()});
  }

  // A schedule with no slots, as release 0.1 wrote them, hands the entry the whole arena.
  TenonStatus compute_in_arena(int64_t step, int64_t position, char* arena, int64_t bytes) {
    return compute({step, position}, {{arena, kUInt8, bytes + 1}}, false);
  }

 private:
  Service<TenonDevice> device_;
  LocalMemory memory_;
  void* instance_ = nullptr;
};

}  // namespace tenon::device_mesh
