// The device "cuda": follows an artifact's launch plan through the driver API.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tenon/device.hpp>

#include <tenon/draft/launch_plan.hpp>
#include "cuda/cpu_artifact.hpp"
#include "cuda/gpu.hpp"

namespace tenon::cuda {

// The module and the weights on the GPU, which all instances of a program share.
struct CudaCode {
  explicit CudaCode(Node artifact);

  Node plan;
  Node cpu_artifact;
  std::shared_ptr<void> module;
  std::shared_ptr<void> constants;  // null if the kernels hold their own

  // For each kernel, the dynamic shared bytes that a launch may ask for. It only grows.
  mutable std::map<void*, int64_t> granted;
  mutable std::mutex granted_mutex;
};

class CudaInstance {
 public:
  using Shared = CudaCode;
  static constexpr DLDeviceType kMemoryType = kDLCUDA;

  CudaInstance(std::shared_ptr<const CudaCode> code, const TenonMemory* memory);
  CudaInstance(const CudaInstance&) = delete;
  CudaInstance& operator=(const CudaInstance&) = delete;
  ~CudaInstance() { wait_for_last_run(); }

  void run(const TenonArguments& arguments);
  void reset_state();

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
    int64_t granted = 0;  // as far as this instance knows
  };

  gpu::HostValues reserve_workspace(const TenonArguments& arguments);
  void enqueue(const TenonArguments& arguments);
  void wait_for_last_run();
  void reserve(Allocation& allocation, size_t bytes);
  Function& function(std::string_view name);
  void launch(const gpu::Launch& next, const gpu::HostValues& values);
  void opt_in(Function& kernel, int64_t bytes, Node step, const gpu::HostValues& values) const;

  std::shared_ptr<const CudaCode> code_;
  const TenonMemory& memory_;
  const Gpu& gpu_;
  const cuda_driver::Driver& driver_;
  int shared_limit_ = 0;
  std::optional<CpuInstance> cpu_;
  std::map<std::string_view, Function> functions_;
  std::vector<Allocation> tensors_;
  Allocation workspace_;
  Allocation state_;
  std::vector<int64_t> extents_;  // of the last run
  std::vector<int64_t> sizes_;    // that followed from them
  TenonStream stream_ = nullptr;
  void* last_run_ = nullptr;  // an event, if that run may still use the memory above
};

}  // namespace tenon::cuda
