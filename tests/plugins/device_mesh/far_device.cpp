// An outsider's device with memory of its own, whose addresses fault if the host uses them. The
// interpreter runs its code, and its copies wait until something needs them.
#include <tenon/draft/device_streams.h>

#include <cstdlib>
#include <cstring>
#include <tenon/device.hpp>
#include <tenon/sdk.hpp>

namespace {

constexpr uintptr_t kFar = uintptr_t{1} << 62;

// From the host's address to the device's, or back.
char* other_address(void* data) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(data) ^ kFar);
}

std::vector<TenonRowCopy> queued;

void do_queued_copies() {
  const auto row_of = [](const TenonRows& rows, uint64_t row) {
    char* const first =
        rows.is_on_host != 0 ? static_cast<char*>(rows.data) : other_address(rows.data);
    return first + row * rows.pitch;
  };
  for (const TenonRowCopy& copy : std::exchange(queued, {})) {
    for (uint64_t row = 0; row < copy.row_count; ++row)
      std::memcpy(row_of(copy.to, row), row_of(copy.from, row), copy.row_bytes);
  }
}

constexpr TenonDeviceStreams kStreams{
    sizeof(TenonDeviceStreams),
    [](TenonCall* /*call*/, int64_t /*rank*/, TenonStream* stream) -> TenonStatus {
      return *stream = &queued, TENON_OK;
    },
    [](TenonCall* /*call*/, TenonStream /*stream*/, const TenonRowCopy* copy) -> TenonStatus {
      return queued.push_back(*copy), TENON_OK;
    },
    [](TenonCall* /*call*/, TenonStream /*stream*/) -> TenonStatus {
      return do_queued_copies(), TENON_OK;
    },
    [](TenonStream /*stream*/) {}};

class FarInstance {
 public:
  static constexpr DLDeviceType kMemoryType = kDLExtDev;

  FarInstance(tenon::Node module, const TenonMemory* /*memory*/) {
    tenon::check(inner_->open(inner_.call, module.handle(), nullptr, &instance_));
  }
  FarInstance(const FarInstance&) = delete;
  FarInstance& operator=(const FarInstance&) = delete;
  ~FarInstance() { inner_->close(instance_); }

  void run(TenonArguments arguments) {
    do_queued_copies();
    std::vector<DLTensor> tensors(arguments.tensors, arguments.tensors + arguments.tensor_count);
    for (DLTensor& tensor : tensors) {
      if (tensor.device.device_type != kMemoryType || arguments.stream != &queued)
        throw tenon::Error({}, "a tensor is not on the device, or the stream is missing");
      tensor.data = other_address(tensor.data);
      tensor.device = {kDLCPU, 0};
    }
    arguments.tensors = tensors.data();
    arguments.stream = nullptr;
    tenon::check(inner_->run(inner_.call, instance_, &arguments));
  }

  static const TenonMemory* raw_memory() {
    static const TenonMemory kMemory = [] {
      TenonMemory memory{};
      memory.size = sizeof(memory);
      memory.allocate = [](void* /*self*/, uint64_t bytes, uint64_t alignment) -> void* {
        return other_address(std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment));
      };
      memory.release = [](void* /*self*/, void* data) { std::free(other_address(data)); };
      return memory;
    }();
    return &kMemory;
  }

 private:
  tenon::Service<TenonDevice> inner_ =
      tenon::acquire<TenonDevice>(TENON_DEVICE, "interpreter", tenon::Need::kRequired);
  void* instance_ = nullptr;
};

}  // namespace

TENON_PLUGIN(R"(
name = "far"
[device.far]
runs = "module"
[service."tenon.device_streams/1".far]
)",
             tenon::device<FarInstance>("far"),
             tenon::Component{TENON_DEVICE_STREAMS, "far", &kStreams});
