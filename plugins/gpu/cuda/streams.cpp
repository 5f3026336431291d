#include "cuda/streams.hpp"

#include <tenon/draft/device_streams.h>

#include "cuda/gpu.hpp"

namespace tenon::cuda {
namespace {

using namespace cuda_driver;

CopySide side_of(const TenonRows& rows, uint64_t row_count) {
  CopySide side;
  side.memory_type = rows.is_on_host != 0 ? kHostMemory : kDeviceMemory;
  (rows.is_on_host != 0 ? side.host : side.device) = rows.data;
  side.pitch = rows.pitch;
  side.height = row_count;
  return side;
}

void queue_copy(const Driver& driver, TenonStream stream, const TenonRowCopy& copy) {
  constexpr uint64_t kLargestPitch = INT32_MAX;
  if (copy.row_count > 1 && std::max(copy.from.pitch, copy.to.pitch) <= kLargestPitch) {
    // The two-dimensional copy may refuse a pitch that the driver did not choose.
    const BoxCopy box{side_of(copy.from, copy.row_count), side_of(copy.to, copy.row_count),
                      copy.row_bytes, copy.row_count, 1};
    return driver.call(cuMemcpy3DAsync_v2, &box, stream);
  }
  for (uint64_t row = 0; row < copy.row_count; ++row) {
    driver.call(cuMemcpyAsync, static_cast<char*>(copy.to.data) + row * copy.to.pitch,
                static_cast<char*>(copy.from.data) + row * copy.from.pitch, copy.row_bytes, stream);
  }
}

template <typename Work>
void with_driver(const Work& work) {
  const Gpu& gpu = Gpu::open();
  const InContext entered(gpu);
  work(gpu.driver);
}

constexpr TenonDeviceStreams kStreams{
    sizeof(TenonDeviceStreams),
    [](TenonCall* call, int64_t rank_on_host, TenonStream* stream) {
      return guarded(call, [&] {
        Gpu::open_for_rank(rank_on_host);
        with_driver(
            [&](const Driver& driver) { driver.call(cuStreamCreate, stream, kOrdinaryStream); });
      });
    },
    [](TenonCall* call, TenonStream stream, const TenonRowCopy* copy) {
      return guarded(call, [&] {
        with_driver([&](const Driver& driver) { queue_copy(driver, stream, *copy); });
      });
    },
    [](TenonCall* call, TenonStream stream) {
      return guarded(call, [&] {
        with_driver([&](const Driver& driver) { driver.call(cuStreamSynchronize, stream); });
      });
    },
    [](TenonStream stream) { Gpu::open().driver.status_of(cuStreamDestroy_v2, stream); }};

}  // namespace

Component streams_service(std::string_view name) { return {TENON_DEVICE_STREAMS, name, &kStreams}; }

}  // namespace tenon::cuda
