// For a rehearsal of the GPU kit: stands in for CUDA's runtime, cuBLAS and cuSPARSE, ahead of which
// it is preloaded, and for NCCL with one rank. Memory is the host's, and nothing is computed.
#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace {

char name[] = "a stream";  // the stand-in driver takes a stream for its name

// With one rank, each collective is a copy. The ranks tell each other of failures that way.
int deliver(void* from, void* to, size_t count, int type) {
  constexpr std::array<size_t, 10> kBytes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2};  // by ncclDataType_t
  return std::memmove(to, from, count * kBytes.at(type)), 0;
}

}  // namespace

#define TENON_SUCCEEDS(function) \
  int function() { return 0; }
#define TENON_DELIVERS(function)                               \
  int function(void* from, void* to, size_t count, int type) { \
    return deliver(from, to, count, type);                     \
  }

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): NVIDIA's names
extern "C" {

void* __cudaRegisterFatBinary() { return name; }
TENON_SUCCEEDS(__cudaRegisterFatBinaryEnd)
TENON_SUCCEEDS(__cudaUnregisterFatBinary)
TENON_SUCCEEDS(__cudaRegisterFunction)
TENON_SUCCEEDS(__cudaRegisterVar)

int cudaGetDevice(int* device) { return *device = 0; }
int cudaDeviceGetAttribute(int* value) { return *value = 227 << 10, 0; }
int cudaGetSymbolAddress(void** address, void* symbol) { return *address = symbol, 0; }
TENON_SUCCEEDS(cudaDeviceSynchronize)
TENON_SUCCEEDS(cudaFuncGetAttributes)
TENON_SUCCEEDS(cudaFuncSetAttribute)
TENON_SUCCEEDS(cudaLaunchKernel)
TENON_SUCCEEDS(cudaLaunchHostFunc)

int cudaMalloc(void** start, size_t bytes) { return posix_memalign(start, 256, bytes); }
int cudaFree(void* start) { return std::free(start), 0; }
int cudaMemset(void* to, int byte, size_t bytes) { return std::memset(to, byte, bytes), 0; }
int cudaMemsetAsync(void* to, int byte, size_t bytes) { return cudaMemset(to, byte, bytes); }
int cudaMemcpy(void* to, void* from, size_t bytes) { return std::memcpy(to, from, bytes), 0; }
TENON_SUCCEEDS(cudaMemcpyAsync)

int cudaStreamCreateWithFlags(void** stream) { return *stream = name, 0; }
int cudaEventElapsedTime(float* milliseconds) { return *milliseconds = 1, 0; }
TENON_SUCCEEDS(cudaEventCreate)
TENON_SUCCEEDS(cudaEventRecord)
TENON_SUCCEEDS(cudaEventSynchronize)
TENON_SUCCEEDS(cudaEventDestroy)
TENON_SUCCEEDS(cudaStreamBeginCapture)
TENON_SUCCEEDS(cudaStreamEndCapture)
TENON_SUCCEEDS(cudaGraphInstantiateWithFlags)
TENON_SUCCEEDS(cudaGraphLaunch)

TENON_SUCCEEDS(cublasCreate_v2)
TENON_SUCCEEDS(cublasGemmEx)
TENON_SUCCEEDS(cublasDestroy_v2)
TENON_SUCCEEDS(cusparseCreate)
TENON_SUCCEEDS(cusparseCreateCsr)
TENON_SUCCEEDS(cusparseCreateDnMat)
TENON_SUCCEEDS(cusparseSpMM_bufferSize)
TENON_SUCCEEDS(cusparseSpMM_preprocess)
TENON_SUCCEEDS(cusparseSpMM)
TENON_SUCCEEDS(cusparseDestroyDnMat)
TENON_SUCCEEDS(cusparseDestroySpMat)
TENON_SUCCEEDS(cusparseDestroy)

const char* ncclGetErrorString() { return "the stand-in refused"; }
int ncclCommInitRank(void** communicator) { return *communicator = name, 0; }
int ncclCommSplit(void* whole, int /*color*/, int /*key*/, void** part) { return *part = whole, 0; }
TENON_SUCCEEDS(ncclGetUniqueId)
TENON_SUCCEEDS(ncclCommDestroy)
TENON_SUCCEEDS(ncclCommAbort)
TENON_SUCCEEDS(ncclGroupStart)
TENON_SUCCEEDS(ncclGroupEnd)
TENON_SUCCEEDS(ncclSend)
TENON_SUCCEEDS(ncclRecv)
TENON_DELIVERS(ncclAllGather)
TENON_DELIVERS(ncclAllReduce)
TENON_DELIVERS(ncclReduce)
TENON_DELIVERS(ncclReduceScatter)
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
