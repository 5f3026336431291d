// The process's GPU, and its memory as allocators see it.
#pragma once

#include <tenon/allocator.h>

#include <tenon/draft/cuda_driver.hpp>

namespace tenon::cuda {

inline cuda_driver::Driver open_driver() {
  return {"libcuda.so.1",
          "there is no CUDA driver on this machine; the pipeline cuda-emulate runs without one"};
}

// Allocators are shared by all instances, so there is one, which lasts until the process ends.
struct Gpu {
  // The first that the driver shows, which CUDA_VISIBLE_DEVICES decides, unless a rank has chosen.
  static const Gpu& open();

  // The ranks on a machine take its GPUs in turn. It is an error if another is open already.
  static void open_for_rank(int64_t rank_on_host);

  explicit Gpu(int64_t rank_on_host);

  [[nodiscard]] int attribute(int which) const;

  cuda_driver::Driver driver = open_driver();
  int device = 0;
  void* context = nullptr;
};

// Makes the GPU's context the calling thread's, and in the end gives the thread its own back.
class InContext {
 public:
  explicit InContext(const Gpu& gpu) : driver_(gpu.driver) {
    driver_.call(cuda_driver::cuCtxPushCurrent_v2, gpu.context);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    void* popped = nullptr;
    pop_(&popped);
  }

 private:
  const cuda_driver::Driver& driver_;
  // Looked up first, as that may fail.
  int (*pop_)(void**) =
      reinterpret_cast<int (*)(void**)>(driver_.symbol(cuda_driver::cuCtxPopCurrent_v2.name));
};

const TenonMemory* gpu_memory();

}  // namespace tenon::cuda
