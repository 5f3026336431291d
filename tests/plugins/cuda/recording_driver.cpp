// Stands in for libcuda: writes each call to the file $DRIVER_LOG, and refuses a launch that the
// real one would. $DRIVER_ARGS has a letter for each kernel argument (p, i, l or f), and
// $DRIVER_STATIC the kernel's static shared bytes. A pointer is logged as the bytes copied to it.
// With v in the place of p, it is logged as the float that it points to, which then grows by one.
// $DRIVER_UPLOADS has blocking copies to the GPU logged too.
// It is an sm_86 unless $DRIVER_ARCH and $DRIVER_SHARED say otherwise, and loads only cubins if
// $DRIVER_REFUSES_PTX.
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {

constexpr int kInvalidValue = 1;

std::map<void*, size_t> uploads;
std::map<std::string, int> granted;
int mapped_pages = 0;
thread_local int contexts = 0;  // pushed, and not yet popped

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

int static_bytes() { return std::stoi("0" + setting("DRIVER_STATIC")); }

int shared_limit() {
  return setting("DRIVER_SHARED").empty() ? 101'376 : std::stoi(setting("DRIVER_SHARED"));
}

size_t page_bytes() { return size_t{setting("DRIVER_LARGE_PAGES").empty() ? 2U : 32U} << 20; }

int record(const std::string& line) {
  FILE* const log = std::fopen(setting("DRIVER_LOG").c_str(), "a");
  if (log == nullptr) return kInvalidValue;
  std::fprintf(log, "%s\n", line.c_str());
  return std::fclose(log);
}

// A caller's stream is its name. What happens on the default one is left out.
int record_on(void* stream, const std::string& line) {
  return stream != nullptr ? record(line + " on " + static_cast<const char*>(stream)) : 0;
}

[[gnu::destructor]] void check_contexts() {
  if (contexts != 0) record("the caller's context was not given back");
}

using Function = std::pair<const std::string, int>;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDriverGetVersion(int* version) { return *version = 13'000, 0; }
int cuDeviceGetName(char* name, int most, int /*device*/) {
  return std::snprintf(name, most, "No GPU: a stand-in that computes nothing"), 0;
}
int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return 0; }
int cuCtxSetCurrent(void* /*context*/) { return 0; }
int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return *context = &granted, 0; }
int cuCtxPushCurrent_v2(void* /*context*/) { return ++contexts, 0; }
int cuCtxPopCurrent_v2(void** /*context*/) { return contexts-- > 0 ? 0 : kInvalidValue; }
int cuCtxSynchronize() { return 0; }

// NVRTC asks whichever driver it finds for this, to reach its cache.
int cuGetExportTable(const void** /*table*/, const void* /*id*/) { return kInvalidValue; }

int cuModuleUnload(void* /*module*/) { return 0; }
int cuGetErrorString(int /*status*/, const char** text) { return *text = "invalid argument", 0; }

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int arch = setting("DRIVER_ARCH").empty() ? 86 : std::stoi(setting("DRIVER_ARCH"));
  const std::map<int, int> known{{16, 84}, {75, arch / 10}, {76, arch % 10}, {97, shared_limit()}};
  return known.contains(attribute) ? (*value = known.at(attribute), 0) : kInvalidValue;
}

int cuModuleLoadData(void** module, const char* image) {
  if (!setting("DRIVER_REFUSES_PTX").empty() && image[0] != 0x7F) return kInvalidValue;
  *module = &granted;
  return record("load " +
                (image[0] == 0x7F ? "cubin" : std::string(image, std::strcspn(image, "\n"))));
}

int cuModuleGetFunction(Function** function, void* /*module*/, const char* name) {
  return *function = &*granted.emplace(name, 49'152 - static_bytes()).first, 0;
}

int cuFuncGetAttribute(int* value, int attribute, Function* /*function*/) {
  return attribute == 1 ? (*value = static_bytes(), 0) : kInvalidValue;
}

int cuFuncSetAttribute(Function* function, int attribute, int value) {
  if (attribute != 8 || value + static_bytes() > shared_limit()) return kInvalidValue;
  function->second = value;
  return record("opt-in " + std::to_string(value));
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  return bytes == 0 ? kInvalidValue : posix_memalign(address, 256, bytes);
}
int cuMemFree_v2(void* address) { return std::free(address), 0; }
int cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return cuMemAlloc_v2(address, bytes);
}
int cuMemFreeHost(void* address) { return cuMemFree_v2(address); }

// A page that is not mapped, or not yet accessible, faults.
int cuMemAddressReserve(char** start, size_t bytes, size_t alignment, uint64_t /*hint*/,
                        uint64_t /*flags*/) {
  *start = static_cast<char*>(mmap(nullptr, bytes + alignment, PROT_NONE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (*start == MAP_FAILED) return kInvalidValue;
  return *start += -reinterpret_cast<uintptr_t>(*start) % alignment, 0;
}
int cuMemAddressFree(void* start, size_t bytes) { return munmap(start, bytes); }
int cuMemGetAllocationGranularity(size_t* bytes, const int* /*properties*/, int /*kind*/) {
  return *bytes = page_bytes(), 0;
}
int cuMemCreate(uint64_t* handle, size_t bytes, const int* properties, uint64_t /*flags*/) {
  if (bytes % page_bytes() != 0) return kInvalidValue;
  return *handle = bytes, properties[0] == 1 && properties[2] == 1 ? 0 : kInvalidValue;
}
int cuMemRelease(uint64_t /*handle*/) { return 0; }
int cuMemMap(void* /*start*/, size_t bytes, size_t /*offset*/, uint64_t handle,
             uint64_t /*flags*/) {
  return bytes == handle ? (mapped_pages += 1, 0) : kInvalidValue;
}
int cuMemSetAccess(void* start, size_t bytes, const int* access, size_t /*count*/) {
  if (!setting("DRIVER_PAGES").empty()) record("pages " + std::to_string(mapped_pages));
  return mprotect(start, bytes, access[2]);
}
int cuMemUnmap(void* start, size_t bytes) {
  return mapped_pages -= 1, mprotect(start, bytes, PROT_NONE);
}

int cuMemcpyAsync(void* to, const void* from, size_t bytes, void* stream) {
  uploads[to] = bytes;
  std::memcpy(to, from, bytes);
  return record_on(stream, "copy " + std::to_string(bytes));
}

int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  if (!setting("DRIVER_UPLOADS").empty()) record("upload " + std::to_string(bytes));
  return cuMemcpyAsync(to, from, bytes, nullptr);
}
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return cuMemcpyAsync(to, from, bytes, nullptr);
}

int cuMemcpy3DAsync_v2(const void* /*copy*/, void* stream) {
  return record_on(stream, "copy rows");
}

int cuStreamCreate(const char** stream, unsigned /*flags*/) { return *stream = "its own", 0; }
int cuStreamDestroy_v2(void* /*stream*/) { return 0; }
int cuStreamWaitEvent(void* /*stream*/, void** /*event*/, unsigned /*flags*/) { return 0; }
int cuStreamSynchronize(void* stream) { return record_on(stream, "wait"); }

// An event is the stream that it was recorded on.
int cuEventCreate(void*** event, unsigned /*flags*/) { return *event = new void*(), 0; }
int cuEventRecord(void** event, void* stream) { return *event = stream, 0; }
int cuEventQuery(void** /*event*/) { return 0; }
int cuEventSynchronize(void** event) { return record_on(*event, "wait for an event"); }
int cuEventDestroy_v2(void** event) { return delete event, 0; }

int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned bytes, void* stream, void** arguments,
                   void** /*extra*/) {
  if (contexts == 0 || static_cast<int>(bytes) > function->second ||
      gx * gy * gz * bx * by * bz == 0)
    return kInvalidValue;
  std::string line = "launch " + function->first;
  for (const unsigned size : {gx, gy, gz, bx, by, bz, bytes})
    line.append(" ").append(std::to_string(size));
  for (const char letter : setting("DRIVER_ARGS")) {
    const void* const at = *arguments++;
    line.append(" ").append(1, letter);
    if (letter == 'p') line += std::to_string(uploads[*static_cast<void* const*>(at)]);
    if (letter == 'v') line += std::to_string((**static_cast<float* const*>(at))++);
    if (letter == 'i') line += std::to_string(*static_cast<const int32_t*>(at));
    if (letter == 'l') line += std::to_string(*static_cast<const int64_t*>(at));
    if (letter == 'f') line += std::to_string(*static_cast<const float*>(at));
  }
  return stream != nullptr ? record_on(stream, line) : record(line);
}
}
#pragma GCC visibility pop
