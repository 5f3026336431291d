// The funcs for the CPU as the device "cuda" runs them: an artifact of the generator "c" within its
// own, which the device that the option `cpu` names builds and runs.
#pragma once

#include <memory>
#include <tenon/device.hpp>

#include <tenon/draft/launch_plan.hpp>
#include "cuda/gpu.hpp"

namespace tenon::cuda {

// Adds the files under cpu/, and the rest of the inner artifact under "cpu".
Node with_cpu_artifact(Node artifact, const Nodes& functions);

Node with_cpu_artifact_precompiled(Node artifact);

// With its files. None if no func runs on the CPU.
Node cpu_artifact_in(Node artifact);

class CpuInstance {
 public:
  explicit CpuInstance(Node cpu_artifact);

  // Follows the work on the stream, and returns when its results are on the GPU.
  void run(const gpu::CpuCall& call, const cuda_driver::Driver& driver, TenonStream stream);

 private:
  void invoke(std::vector<uint64_t> cells);

  Service<TenonDevice> device_;
  std::unique_ptr<void, void (*)(void*)> instance_;
};

}  // namespace tenon::cuda
