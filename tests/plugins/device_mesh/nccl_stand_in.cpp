// Stands in for NCCL and the CUDA driver where there is no GPU. It carries the data over MPI, and
// writes each call to $NCCL_STAND_IN_LOG<rank>. Its device addresses fault if the host uses them.
#include <cuda.h>
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

struct ncclComm {
  MPI_Comm group;
};

namespace {

constexpr CUdeviceptr kOnDevice = CUdeviceptr{1} << 62;
constexpr char kId[] = "made by rank 0";

std::vector<MPI_Request> requests;
bool is_grouping = false;

void* on_host(CUdeviceptr address) {
  if ((address & kOnDevice) == 0) std::abort();
  return reinterpret_cast<void*>(address & ~kOnDevice);  // NOLINT(performance-no-int-to-ptr)
}
void* on_host(const void* address) { return on_host(reinterpret_cast<CUdeviceptr>(address)); }

void record(const char* call, ncclComm_t communicator, size_t count) {
  int members = 0;
  if (communicator != nullptr) MPI_Comm_size(communicator->group, &members);
  const std::string path =
      std::string(std::getenv("NCCL_STAND_IN_LOG")) + std::getenv("OMPI_COMM_WORLD_RANK");
  std::FILE* const log = std::fopen(path.c_str(), "ae");
  if (log == nullptr) std::abort();
  std::fprintf(log, "%s %d %zu\n", call, members, count);
  std::fclose(log);
}

MPI_Request* post(const char* call, ncclComm_t communicator, size_t count) {
  if (!is_grouping) std::abort();
  record(call, communicator, count);
  return &requests.emplace_back();
}

MPI_Datatype type_for(ncclDataType_t type) {
  switch (type) {
    case ncclUint8: return MPI_UINT8_T;
    case ncclInt32: return MPI_INT32_T;
    case ncclInt64: return MPI_INT64_T;
    case ncclFloat32: return MPI_FLOAT;
    case ncclFloat64: return MPI_DOUBLE;
    default: std::abort();
  }
}

MPI_Op operation_for(ncclRedOp_t operation) {
  if (operation == ncclSum || operation == ncclProd)
    return operation == ncclSum ? MPI_SUM : MPI_PROD;
  return operation == ncclMin ? MPI_MIN : MPI_MAX;
}

ncclResult_t result_of(int code) { return code == MPI_SUCCESS ? ncclSuccess : ncclInternalError; }

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult /*error*/, const char** /*text*/) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 8, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* /*context*/, CUdevice device) {
  return record("UseGpu", nullptr, device), CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return MPI_Finalize(), CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext /*context*/) { return CUDA_SUCCESS; }

// Nothing has arrived until the stream is waited for.
CUresult cuStreamSynchronize(CUstream /*stream*/) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  return requests.clear(), CUDA_SUCCESS;
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return *address = reinterpret_cast<CUdeviceptr>(std::malloc(bytes)) | kOnDevice, CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) { return std::free(on_host(address)), CUDA_SUCCESS; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return std::memcpy(on_host(to), from, bytes), CUDA_SUCCESS;
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return std::memcpy(to, on_host(from), bytes), CUDA_SUCCESS;
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the stand-in refused"; }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return std::memcpy(id->internal, kId, sizeof(kId)), ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  if (std::strcmp(id.internal, kId) != 0) return ncclInvalidArgument;
  MPI_Init(nullptr, nullptr);
  *communicator = new ncclComm;
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &(*communicator)->group);
  return record("Init", *communicator, ranks), ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t whole, int color, int key, ncclComm_t* part,
                           ncclConfig_t* /*config*/) {
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm_split(whole->group, color == NCCL_SPLIT_NOCOLOR ? MPI_UNDEFINED : color, key, &group);
  *part = group != MPI_COMM_NULL ? new ncclComm{group} : nullptr;
  return record("Split", *part, 0), ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  record("Destroy", communicator, 0);
  delete communicator;
  return ncclSuccess;
}
ncclResult_t ncclCommAbort(ncclComm_t /*communicator*/) { std::_Exit(1); }
ncclResult_t ncclGroupStart() { return is_grouping = true, ncclSuccess; }
ncclResult_t ncclGroupEnd() { return is_grouping = false, ncclSuccess; }

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t among, cudaStream_t /*stream*/) {
  return result_of(MPI_Isend(on_host(from), count, type_for(type), peer, 0, among->group,
                             post("Send", among, count)));
}
ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t among,
                      cudaStream_t /*stream*/) {
  return result_of(MPI_Irecv(on_host(to), count, type_for(type), peer, 0, among->group,
                             post("Recv", among, count)));
}
ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t among, cudaStream_t /*stream*/) {
  return result_of(MPI_Iallgather(on_host(from), count, type_for(type), on_host(to), count,
                                  type_for(type), among->group, post("AllGather", among, count)));
}
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t among, cudaStream_t /*stream*/) {
  return result_of(MPI_Iallreduce(on_host(from), on_host(to), count, type_for(type),
                                  operation_for(operation), among->group,
                                  post("AllReduce", among, count)));
}
ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t among, cudaStream_t /*stream*/) {
  return result_of(MPI_Ireduce_scatter_block(on_host(from), on_host(to), count, type_for(type),
                                             operation_for(operation), among->group,
                                             post("ReduceScatter", among, count)));
}
ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t among,
                        cudaStream_t /*stream*/) {
  return result_of(MPI_Ireduce(on_host(from), on_host(to), count, type_for(type),
                               operation_for(operation), root, among->group,
                               post("Reduce", among, count)));
}
