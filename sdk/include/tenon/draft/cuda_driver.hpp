// NVIDIA's driver and NVRTC, opened when they are first needed, so that building takes no toolkit.
// Each signature stands here once, and a test compares them with the toolkit's headers.
//
//   const Driver driver("libcuda.so.1", "there is no CUDA driver");
//   driver.call(cuMemAlloc_v2, &start, bytes);
//
// Link ${CMAKE_DL_LIBS}.
#pragma once

#include <dlfcn.h>

#include <string>
#include <tenon/node.hpp>
#include <type_traits>
#include <vector>

// The exported name, then the parameters. Handles and device addresses are `void*`, and enums
// `int`.
// clang-format off
#define TENON_CUDA_FUNCTIONS(X) \
  X(cuInit, (unsigned flags)) \
  X(cuGetErrorString, (int status, const char** text)) \
  X(cuDeviceGet, (int* device, int ordinal)) \
  X(cuDeviceGetCount, (int* count)) \
  X(cuDeviceGetAttribute, (int* value, int attribute, int device)) \
  X(cuDevicePrimaryCtxRetain, (void** context, int device)) \
  X(cuDevicePrimaryCtxRelease_v2, (int device)) \
  X(cuCtxSetCurrent, (void* context)) \
  X(cuCtxPushCurrent_v2, (void* context)) \
  X(cuCtxPopCurrent_v2, (void** context)) \
  X(cuCtxSynchronize, ()) \
  X(cuStreamCreate, (void** stream, unsigned flags)) \
  X(cuStreamDestroy_v2, (void* stream)) \
  X(cuStreamSynchronize, (void* stream)) \
  X(cuStreamWaitEvent, (void* stream, void* event, unsigned flags)) \
  X(cuModuleLoadData, (void** module, const void* image)) \
  X(cuModuleUnload, (void* module)) \
  X(cuModuleGetFunction, (void** function, void* module, const char* name)) \
  X(cuFuncGetAttribute, (int* value, int attribute, void* function)) \
  X(cuFuncSetAttribute, (void* function, int attribute, int value)) \
  X(cuLaunchKernel, (void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
                     unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
                     void* stream, void** arguments, void** extra)) \
  X(cuLaunchCooperativeKernel, (void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
                                unsigned block_x, unsigned block_y, unsigned block_z, \
                                unsigned shared_bytes, void* stream, void** arguments)) \
  X(cuMemAlloc_v2, (void** start, size_t bytes)) \
  X(cuMemFree_v2, (void* start)) \
  X(cuMemHostAlloc, (void** start, size_t bytes, unsigned flags)) \
  X(cuMemFreeHost, (void* start)) \
  X(cuMemcpyHtoD_v2, (void* to, const void* from, size_t bytes)) \
  X(cuMemcpyDtoH_v2, (void* to, void* from, size_t bytes)) \
  X(cuMemcpyAsync, (void* to, void* from, size_t bytes, void* stream)) \
  X(cuMemcpy3DAsync_v2, (const BoxCopy* copy, void* stream)) \
  X(cuMemAddressReserve, (void** start, size_t bytes, size_t alignment, void* hint, uint64_t flags)) \
  X(cuMemAddressFree, (void* start, size_t bytes)) \
  X(cuMemGetAllocationGranularity, (size_t* bytes, const PageProperties* properties, int kind)) \
  X(cuMemCreate, (uint64_t* page, size_t bytes, const PageProperties* properties, uint64_t flags)) \
  X(cuMemRelease, (uint64_t page)) \
  X(cuMemMap, (void* start, size_t bytes, size_t offset, uint64_t page, uint64_t flags)) \
  X(cuMemUnmap, (void* start, size_t bytes)) \
  X(cuMemSetAccess, (void* start, size_t bytes, const PageAccess* access, size_t count)) \
  X(cuEventCreate, (void** event, unsigned flags)) \
  X(cuEventRecord, (void* event, void* stream)) \
  X(cuEventQuery, (void* event)) \
  X(cuEventSynchronize, (void* event)) \
  X(cuEventDestroy_v2, (void* event)) \
  X(nvrtcVersion, (int* major, int* minor)) \
  X(nvrtcGetNumSupportedArchs, (int* count)) \
  X(nvrtcGetSupportedArchs, (int* architectures)) \
  X(nvrtcCreateProgram, (void** program, const char* source, const char* name, int header_count, \
                         const char* const* headers, const char* const* header_names)) \
  X(nvrtcDestroyProgram, (void** program)) \
  X(nvrtcCompileProgram, (void* program, int flag_count, const char* const* flags)) \
  X(nvrtcGetProgramLogSize, (void* program, size_t* bytes)) \
  X(nvrtcGetProgramLog, (void* program, char* log)) \
  X(nvrtcGetPTXSize, (void* program, size_t* bytes)) \
  X(nvrtcGetPTX, (void* program, char* ptx)) \
  X(nvrtcGetCUBINSize, (void* program, size_t* bytes)) \
  X(nvrtcGetCUBIN, (void* program, char* cubin))
// clang-format on

namespace tenon::cuda_driver {

inline constexpr int kNotReady = 600;  // a status
inline constexpr int kLeastGranularity = 0;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kOrdinaryStream = 0;  // which keeps in order with the null stream
inline constexpr int kHostMemory = 1, kDeviceMemory = 2;

// Attributes of a device, and of a function.
inline constexpr int kComputeMajor = 75, kComputeMinor = 76, kSharedOptInLimit = 97;
inline constexpr int kMultiprocessors = 16;
inline constexpr int kStaticSharedBytes = 1, kMostDynamicSharedBytes = 8;

struct Location {
  int type = 1;  // a device
  int id = 0;
};

struct PageProperties {
  int type = 1;  // pinned
  int handle_types = 0;
  Location location;
  void* windows_metadata = nullptr;
  uint64_t flags = 0;
};

struct PageAccess {
  Location location;
  int flags = 3;  // read and write
};

struct CopySide {
  size_t start[4] = {};
  int memory_type = kDeviceMemory;
  void* host = nullptr;
  void* device = nullptr;
  void* array = nullptr;
  void* reserved = nullptr;
  size_t pitch = 0;
  size_t height = 0;
};

struct BoxCopy {
  CopySide from;
  CopySide to;
  size_t row_bytes = 0;
  size_t height = 0;
  size_t depth = 0;
};

template <typename Signature>
struct Function {
  const char* name;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TENON_DECLARE(name, parameters) inline constexpr Function<int parameters> name{#name};
TENON_CUDA_FUNCTIONS(TENON_DECLARE)  // NOLINT(readability-identifier-naming): NVIDIA's names
#undef TENON_DECLARE

// Stays loaded: NVIDIA's libraries start threads and register exit handlers.
class SharedLibrary {
 public:
  // Opens the first of these that it can. `failure` starts the error if there is none.
  SharedLibrary(const std::vector<std::string>& paths, const std::string& failure) {
    std::string cause;
    for (const std::string& path : paths) {
      handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      cause = dlerror();
    }
    throw Error({}, failure + " (" + cause + ")");
  }

  [[nodiscard]] void* symbol(const char* name) const {
    void* const address = dlsym(handle_, name);
    if (address == nullptr)
      throw Error({}, std::string("the CUDA library that was found is too old for ") + name);
    return address;
  }

  template <typename... Parameters>
  int status_of(Function<int(Parameters...)> function,
                std::type_identity_t<Parameters>... arguments) const {
    return reinterpret_cast<int (*)(Parameters...)>(symbol(function.name))(arguments...);
  }

 private:
  void* handle_ = nullptr;
};

class Driver : public SharedLibrary {
 public:
  Driver(const std::string& path, const std::string& failure) : SharedLibrary({path}, failure) {
    call(cuInit, 0);
  }

  // As `status_of`, but a failure is an Error.
  template <typename... Parameters>
  void call(Function<int(Parameters...)> function,
            std::type_identity_t<Parameters>... arguments) const {
    const int status = status_of(function, arguments...);
    if (status == 0) return;
    const char* text = nullptr;
    status_of(cuGetErrorString, status, &text);
    throw Error({}, std::string(function.name) + " failed with CUDA error " +
                        std::to_string(status) + ": " + (text != nullptr ? text : "unknown"));
  }
};

}  // namespace tenon::cuda_driver
