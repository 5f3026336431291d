// Just enough of CUDA to run emitted kernels and their launcher on the CPU. Blocks run in turn, and
// each GPU thread is a real one. The opt-in is enforced as on a device with 99 KiB.
#pragma once

#include <barrier>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __shared__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

inline thread_local dim3 threadIdx, blockIdx;
inline dim3 blockDim;

namespace shim {
inline constexpr int kLimit = 101376;
inline int granted = 49152;
inline thread_local unsigned number;
inline std::barrier<>* block;
inline std::deque<std::barrier<>> warps;
inline uint64_t offers[1024];
inline std::vector<std::pair<void*, std::string>> downloads;  // which arrive only with a wait

template <typename Value>
Value fetch(Value own, unsigned lane) {
  memcpy(&offers[number], &own, sizeof own);
  warps[number / 32].arrive_and_wait();
  memcpy(&own, &offers[number / 32 * 32 + lane], sizeof own);
  warps[number / 32].arrive_and_wait();
  return own;
}
}  // namespace shim

extern "C" {
alignas(128) uint8_t dyn_shared[shim::kLimit];
}

inline void __syncthreads() { shim::block->arrive_and_wait(); }
inline void __syncwarp() { shim::warps[shim::number / 32].arrive_and_wait(); }
inline unsigned __activemask() { return ~0u; }
#define __trap __builtin_trap

template <typename Value>
Value __shfl_sync(unsigned, Value own, int lane, int width = 32) {
  return shim::fetch(own, shim::number % 32 / width * width + lane % width);
}
template <typename Value>
Value __shfl_up_sync(unsigned, Value own, unsigned delta, int width) {
  return shim::fetch(own, shim::number % 32 - (shim::number % width >= delta ? delta : 0));
}
template <typename Value>
Value __shfl_down_sync(unsigned, Value own, unsigned delta, unsigned width) {
  return shim::fetch(own, shim::number % 32 + (shim::number % width + delta < width ? delta : 0));
}
template <typename Value>
Value __shfl_xor_sync(unsigned, Value own, int bits, int) {
  return shim::fetch(own, shim::number % 32 ^ bits);
}

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation };
enum { cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaFuncAttributeMaxDynamicSharedMemorySize };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
using cudaStream_t = void*;
struct cudaFuncAttributes {
  size_t sharedSizeBytes;
  int maxDynamicSharedSizeBytes;
};

inline const char* cudaGetErrorString(cudaError_t) { return "invalid argument"; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, int, int) {
  return *value = shim::kLimit, cudaSuccess;
}
cudaError_t cudaGetSymbolAddress(void** address, auto& symbol) {
  return *address = &symbol, cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) {
  return memset(to, byte, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int way,
                                   cudaStream_t) {
  if (way == cudaMemcpyHostToDevice) return memcpy(to, from, bytes), cudaSuccess;
  return shim::downloads.emplace_back(to, std::string((const char*)from, bytes)), cudaSuccess;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t) {
  for (const auto& [to, bytes] : shim::downloads) memcpy(to, bytes.data(), bytes.size());
  return shim::downloads.clear(), cudaSuccess;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* to, auto*) {
  return *to = {0, shim::granted}, cudaSuccess;
}
cudaError_t cudaFuncSetAttribute(auto*, int, int bytes) {
  return shim::granted = bytes, cudaSuccess;
}

template <typename... Params>
cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, void** arguments,
                             size_t bytes, cudaStream_t) {
  const unsigned count = block.x * block.y * block.z;
  if ((int)bytes > shim::granted || count * grid.x * grid.y * grid.z == 0)
    return cudaErrorInvalidValue;
  std::barrier<> barrier(count);
  shim::block = &barrier;
  shim::warps.clear();
  for (unsigned first = 0; first < count; first += 32)
    shim::warps.emplace_back(std::min(count - first, 32u));
  blockDim = block;
  memset(dyn_shared, 0xA5, sizeof dyn_shared);
  const auto run = [&]<size_t... kIndex>(unsigned number, std::index_sequence<kIndex...>) {
    shim::number = number;
    threadIdx = {number % block.x, number / block.x % block.y, number / block.x / block.y};
    for (unsigned at = 0; at < grid.x * grid.y * grid.z; ++at) {
      blockIdx = {at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y};
      kernel(*static_cast<Params*>(arguments[kIndex])...);
      __syncthreads();
    }
  };
  std::vector<std::thread> threads;
  for (unsigned number = 0; number < count; ++number)
    threads.emplace_back(run, number, std::index_sequence_for<Params...>());
  for (std::thread& thread : threads) thread.join();
  for (size_t at = bytes; at < sizeof dyn_shared; ++at) {
    if (dyn_shared[at] != 0xA5) return cudaErrorInvalidValue;  // written past the launch's size
  }
  return cudaSuccess;
}
