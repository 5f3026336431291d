// tenon/draft/cuda_driver.hpp agrees with the toolkit's own headers.
#include <tenon/draft/cuda_driver.hpp>

// Later, so that the toolkit's macros rename nothing in the header above.
#include <cuda.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

namespace {

namespace ours = tenon::cuda_driver;

// The bytes that a function reads or writes through a pointer, or 0 for anything else.
template <typename Type>
constexpr size_t pointee_bytes() {
  using Pointee = std::remove_pointer_t<Type>;
  if constexpr (std::is_pointer_v<Type> && !std::is_void_v<Pointee> &&
                requires { sizeof(Pointee); }) {
    return sizeof(Pointee);
  } else {
    return 0;
  }
}

template <typename Result, typename... Parameters>
std::vector<std::pair<size_t, size_t>> layout_of(Result (* /*function*/)(Parameters...)) {
  return {{sizeof(Result), 0}, {sizeof(Parameters), pointee_bytes<Parameters>()}...};
}

TEST(CudaDriver, HasTheToolkitsSignatures) {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_COMPARE(name, parameters)                         \
  EXPECT_EQ(layout_of(static_cast<int(*) parameters>(nullptr)), \
            layout_of(static_cast<decltype(&::name)>(nullptr))) \
      << #name;                                                 \
  EXPECT_STREQ(#name, TENON_QUOTE(name)) << "the toolkit has a later version";
  // NOLINTEND(bugprone-macro-parentheses)
  using ours::BoxCopy, ours::PageAccess, ours::PageProperties;
  TENON_CUDA_FUNCTIONS(TENON_COMPARE)
}

TEST(CudaDriver, HasTheToolkitsConstants) {
  EXPECT_EQ(ours::kNotReady, CUDA_ERROR_NOT_READY);
  EXPECT_EQ(ours::kLeastGranularity, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  EXPECT_EQ(ours::kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(ours::kComputeMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(ours::kComputeMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(ours::kSharedOptInLimit, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(ours::kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(ours::kStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(ours::kMostDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(ours::Location().type, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(ours::PageProperties().type, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_EQ(ours::PageAccess().flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  EXPECT_EQ(offsetof(ours::PageProperties, location), offsetof(CUmemAllocationProp, location));
  EXPECT_EQ(offsetof(ours::PageAccess, flags), offsetof(CUmemAccessDesc, flags));
  EXPECT_EQ(ours::kOrdinaryStream, CU_STREAM_DEFAULT);
  EXPECT_EQ(ours::kHostMemory, CU_MEMORYTYPE_HOST);
  EXPECT_EQ(ours::kDeviceMemory, CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(offsetof(ours::BoxCopy, to.device), offsetof(CUDA_MEMCPY3D, dstDevice));
  EXPECT_EQ(offsetof(ours::BoxCopy, to.pitch), offsetof(CUDA_MEMCPY3D, dstPitch));
}

}  // namespace
