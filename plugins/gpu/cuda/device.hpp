// The device "cuda": follows an artifact's launch plan through the driver API.
#pragma once

#include <map>
#include <memory>
#include <tenon/device.hpp>

#include <tenon/draft/launch_plan.hpp>
#include "cuda/gpu.hpp"

namespace tenon::cuda {

class CudaInstance {
 public:
  CudaInstance(Node artifact, const TenonMemory* memory);

  void run(const TenonArguments& arguments);

  static const TenonMemory* raw_memory() { return gpu_memory(); }
  static Node precompile(Node artifact);

 private:
  using Address = uintptr_t;
  using Owner = std::shared_ptr<void>;

  struct Allocation {
    Address address = 0;
    size_t bytes = 0;
    Owner owner;
  };

  struct Function {
    void* handle = nullptr;
    int64_t static_bytes = 0;
    int64_t granted = 0;  // dynamic bytes that a launch may ask for
  };

  void reserve(Allocation& allocation, size_t bytes);
  Function& function(std::string_view name);
  void launch(const gpu::Launch& next, const gpu::HostValues& values);
  void opt_in(Function& kernel, int64_t bytes, Node step, const gpu::HostValues& values) const;

  Node plan_;
  const TenonMemory& memory_;
  const Gpu& gpu_;
  const cuda_driver::Driver& driver_;
  Owner module_;
  int shared_limit_ = 0;
  std::map<std::string_view, Function> functions_;
  std::vector<Allocation> tensors_;
  Allocation workspace_;
};

}  // namespace tenon::cuda
