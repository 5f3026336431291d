/* Stands in for Arm's Ethos-U core driver, and computes no layer. It checks each call as the driver
 * does, and the order of calls and cache hooks. It then fills the scratch with bytes that depend on
 * their place, on the commands and constants, and on the inputs at the offsets that the test gives.
 */
#include <stddef.h>
#include <stdint.h>

/* The test defines these for each model. An input is its call's number, its offset and its bytes.
 */
extern const size_t kInputs[][3], kInputCount, kCalls, kScratchBytes, kFastScratchBytes;
extern const int kFails;

struct ethosu_driver {
  int calls, is_reserved, is_stale;
  uintptr_t cleaned[2];
  size_t cleaned_bytes[2];
  int ranges;
};

static struct ethosu_driver npu;

struct ethosu_driver* ethosu_reserve_driver(void) {
  if (npu.is_reserved || npu.is_stale) __builtin_trap();
  npu.is_reserved = 1;
  npu.ranges = 0;
  return &npu;
}

void ethosu_release_driver(struct ethosu_driver* driver) {
  if (driver != &npu || !npu.is_reserved || npu.is_stale) __builtin_trap();
  npu.is_reserved = 0;
}

void tenon_npu_clean_cache(void* data, size_t bytes) {
  if (npu.ranges == 2 || (uintptr_t)data % 32 != 0 || bytes % 32 != 0) __builtin_trap();
  npu.cleaned[npu.ranges] = (uintptr_t)data;
  npu.cleaned_bytes[npu.ranges++] = bytes;
}

void tenon_npu_invalidate_cache(void* data, size_t bytes) {
  for (int range = 0; range < npu.ranges; ++range) {
    if (npu.cleaned[range] == (uintptr_t)data && npu.cleaned_bytes[range] == bytes)
      npu.is_stale &= ~(1 << range);
  }
}

static uint8_t* bytes_at(uint64_t address) {
  return (uint8_t*)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr): the driver's API
}

static uint32_t digest(uint32_t sum, const uint8_t* bytes, size_t count) {
  for (size_t at = 0; at < count; ++at) sum = sum * 31 + bytes[at] * (uint32_t)(at + 1);
  return sum;
}

int ethosu_invoke_v3(struct ethosu_driver* driver, const void* commands, const int command_bytes,
                     uint64_t* const addresses, const size_t* sizes, const int count,
                     void* user_argument) {
  (void)user_argument;
  if (driver != &npu || !npu.is_reserved || count != 3 || (uintptr_t)commands % 16 != 0) return -1;
  if (addresses[0] % 16 != 0 || addresses[1] % 16 != 0 || addresses[2] % 16 != 0) return -1;
  if (sizes[1] < kScratchBytes || sizes[2] < kFastScratchBytes) return -1;
  if (npu.ranges != (sizes[2] != 0 ? 2 : 1)) return -1;

  uint32_t sum = digest(0, commands, (size_t)command_bytes);
  sum = digest(sum, bytes_at(addresses[0]), sizes[0]);
  for (size_t index = 0; index < kInputCount; ++index) {
    if (kInputs[index][0] != (size_t)npu.calls % kCalls) continue;
    sum = digest(sum, bytes_at(addresses[1]) + kInputs[index][1], kInputs[index][2]);
  }
  for (int range = 0; range < npu.ranges; ++range) {
    if (npu.cleaned[range] != addresses[1 + range] || npu.cleaned_bytes[range] != sizes[1 + range])
      return -1;
    uint8_t* const region = bytes_at(addresses[1 + range]);
    for (uint32_t at = 0; at < sizes[1 + range]; ++at)
      region[at] = (uint8_t)((sum + at + (uint32_t)range) * 2654435761U >> 24);
    npu.is_stale |= 1 << range;
  }
  ++npu.calls;
  return kFails ? -1 : 0;
}
