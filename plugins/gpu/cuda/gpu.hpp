// The process's GPU, and its memory as allocators see it.
#pragma once

#include <tenon/allocator.h>

#include <tenon/draft/cuda_driver.hpp>

namespace tenon::cuda {

// Allocators are shared by all instances, so there is one, which lasts until the process ends.
struct Gpu {
  // The first that the driver shows, which CUDA_VISIBLE_DEVICES decides.
  static const Gpu& open();

  Gpu();

  // Makes its context the calling thread's.
  void enter() const { driver.call(cuda_driver::cuCtxSetCurrent, context); }
  [[nodiscard]] int attribute(int which) const;

  cuda_driver::Driver driver{
      "libcuda.so.1",
      "there is no CUDA driver on this machine; the pipeline cuda-emulate runs without one"};
  int device = 0;
  void* context = nullptr;
};

const TenonMemory* gpu_memory();

}  // namespace tenon::cuda
