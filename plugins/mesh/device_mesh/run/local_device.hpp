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

  // Calls the entry that `device_program` describes.
  TenonStatus compute(Shape numbers, const std::vector<Argument>& shards) {
    const auto place = memory_.is_on_host() ? kDLCPU : static_cast<DLDeviceType>(memory_.type());
    const auto rank = static_cast<int>(numbers.size() + 1);
    numbers.insert(numbers.begin(), 0);
    for (const Argument& shard : shards) numbers.push_back(shard.length);
    std::vector<DLTensor> tensors{
        {shards[0].data, {place, 0}, rank, to_dlpack(kUInt8), numbers.data(), nullptr, 0}};
    for (int64_t* length = &numbers[rank]; const Argument& shard : shards)
      tensors.push_back({shard.data, {place, 0}, 1, to_dlpack(shard.dtype), length++, nullptr, 0});
    const std::vector<uint8_t> filled(tensors.size(), 1);
    return run({sizeof(TenonArguments), tensors.data(), filled.data(), tensors.size(), &numbers[1],
                numbers.size() - 1, memory_.stream()});
  }

  // The entry of a schedule with no slots, as in folders from tenon 1.0, takes the whole arena.
  TenonStatus compute_in_arena(int64_t step, int64_t position, char* arena, int64_t arena_bytes) {
    constexpr uint8_t kFilled[] = {1, 1, 1};
    const DLTensor tensors[] = {
        {&step, {kDLCPU, 0}, 0, to_dlpack(kInt64), nullptr, nullptr, 0},
        {&position, {kDLCPU, 0}, 0, to_dlpack(kInt64), nullptr, nullptr, 0},
        {arena, {kDLCPU, 0}, 1, to_dlpack(kUInt8), &arena_bytes, nullptr, 0}};
    return run({sizeof(TenonArguments), tensors, kFilled, 3, nullptr, 0, nullptr});
  }

 private:
  Service<TenonDevice> device_;
  LocalMemory memory_;
  void* instance_ = nullptr;
};

}  // namespace tenon::device_mesh
