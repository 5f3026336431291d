// Stands in for NCCL and the CUDA driver where there is no GPU. It carries the data over MPI, runs
// no kernel, and writes each call to $NCCL_STAND_IN_LOG<rank>, the driver's in lower case. Its
// device addresses fault if the host uses them. It has 8 GPUs, or $NCCL_STAND_IN_GPUS.
//
// A stream does nothing until something waits for it. With $NCCL_STAND_IN_HASTY, one that is given
// a collective does all its work at once. So a missing wait gives wrong bytes in one mode or the
// other.
#include <cuda.h>
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

struct ncclComm {
  MPI_Comm group;
};

struct CUstream_st {
  void catch_up(size_t count) {
    while (done < count) work[done++]();
  }

  size_t number = 0;
  std::deque<std::function<void()>> work;
  size_t done = 0;
};

struct CUevent_st {
  CUstream stream = nullptr;
  size_t count = 0;
};

namespace {

constexpr CUdeviceptr kOnDevice = CUdeviceptr{1} << 62;
constexpr char kId[] = "made by rank 0";

std::deque<CUstream_st> streams(1);  // the first is the null stream
std::vector<std::function<int(MPI_Request*)>> grouped;
CUstream grouped_on = nullptr;
bool is_grouping = false;
bool owns_mpi = false;

CUstream or_null(CUstream stream) { return stream != nullptr ? stream : &streams.front(); }

// The null stream keeps in order with all others.
void wait_for_all() {
  for (size_t index = streams.size(); index-- > 0;)
    streams[index].catch_up(streams[index].work.size());
}

void* on_host(CUdeviceptr address) {
  if ((address & kOnDevice) == 0) std::abort();
  return reinterpret_cast<void*>(address & ~kOnDevice);  // NOLINT(performance-no-int-to-ptr)
}
void* on_host(const void* address) { return on_host(reinterpret_cast<CUdeviceptr>(address)); }

void write_line(const std::string& line) {
  const char* const rank = std::getenv("OMPI_COMM_WORLD_RANK");
  const std::string path = std::string(std::getenv("NCCL_STAND_IN_LOG")) + (rank ? rank : "");
  std::FILE* const log = std::fopen(path.c_str(), "ae");
  if (log == nullptr) std::abort();
  std::fprintf(log, "%s\n", line.c_str());
  std::fclose(log);
}

void record(const std::string& call, ncclComm_t communicator, size_t count,
            CUstream stream = nullptr) {
  int members = 0;
  if (communicator != nullptr) MPI_Comm_size(communicator->group, &members);
  write_line(call + " " + std::to_string(members) + " " + std::to_string(count) +
             (stream != nullptr ? " on " + std::to_string(stream->number) : ""));
}

ncclResult_t post(const char* call, ncclComm_t among, size_t count, CUstream stream,
                  std::function<int(MPI_Request*)> start) {
  if (!is_grouping) std::abort();
  record(call, among, count, stream);
  grouped_on = or_null(stream);
  grouped.push_back(std::move(start));
  return ncclSuccess;
}

struct Rows {
  Rows(CUdeviceptr address, size_t pitch_bytes)
      : is_on_gpu((address & kOnDevice) != 0),
        data(static_cast<char*>(on_host(address | kOnDevice))),
        pitch(pitch_bytes) {}

  bool is_on_gpu;
  char* data;
  size_t pitch;
};

CUresult queue_copy(Rows to, Rows from, size_t row_bytes, size_t rows, CUstream stream) {
  record(!to.is_on_gpu    ? "download"
         : from.is_on_gpu ? "copy"
                          : "upload",
         nullptr, row_bytes * rows, stream);
  or_null(stream)->work.emplace_back([=] {
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(to.data + row * to.pitch, from.data + row * from.pitch, row_bytes);
  });
  return CUDA_SUCCESS;
}

CUresult copy_now(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  queue_copy({to, bytes}, {from, bytes}, bytes, 1, nullptr);
  return wait_for_all(), CUDA_SUCCESS;
}

CUdeviceptr address_of(CUmemorytype type, const void* host, CUdeviceptr device) {
  const bool is_on_gpu = type == CU_MEMORYTYPE_DEVICE;
  const CUdeviceptr address = is_on_gpu ? device : reinterpret_cast<CUdeviceptr>(host);
  if (is_on_gpu != ((address & kOnDevice) != 0)) std::abort();
  return address;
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

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult /*error*/, const char** /*text*/) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) {
  const char* const gpus = std::getenv("NCCL_STAND_IN_GPUS");
  return *count = gpus != nullptr ? std::stoi(gpus) : 8, CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 8
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 6
           : which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT     ? 84
                                                                   : 101'376;
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* /*context*/, CUdevice device) {
  return record("UseGpu", nullptr, device), CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  if (owns_mpi) MPI_Finalize();
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext /*context*/) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext /*context*/) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule* /*module*/, const void* /*image*/) { return CUDA_SUCCESS; }
CUresult cuModuleUnload(CUmodule /*module*/) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* /*function*/, CUmodule /*module*/, const char* /*name*/) {
  return CUDA_SUCCESS;
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute /*which*/, CUfunction /*function*/) {
  return *value = 0, CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction /*function*/, unsigned /*grid_x*/, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned block_x, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream stream,
                        void** arguments, void** /*extra*/) {
  on_host(*static_cast<void**>(arguments[0]));
  return record("launch", nullptr, block_x, stream), CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = &streams.emplace_back();
  return (*stream)->number = streams.size() - 1, CUDA_SUCCESS;
}
CUresult cuStreamDestroy(CUstream /*stream*/) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) {
  record("wait", nullptr, 0, stream);
  stream != nullptr ? stream->catch_up(stream->work.size()) : wait_for_all();
  return CUDA_SUCCESS;
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  stream->work.emplace_back([mark = *event] { mark.stream->catch_up(mark.count); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return *event = new CUevent_st, CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return *event = {stream, stream->work.size()}, CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent event) {
  return event->stream->done >= event->count ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
CUresult cuEventSynchronize(CUevent event) {
  return event->stream->catch_up(event->count), CUDA_SUCCESS;
}
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  void* const data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  std::memset(data, 0xA5, bytes);
  return *address = reinterpret_cast<CUdeviceptr>(data) | kOnDevice, CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) { return std::free(on_host(address)), CUDA_SUCCESS; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy_now(to, reinterpret_cast<CUdeviceptr>(from), bytes);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy_now(reinterpret_cast<CUdeviceptr>(to), from, bytes);
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return queue_copy({to, bytes}, {from, bytes}, bytes, 1, stream);
}
CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* copy, CUstream stream) {
  if (copy->Depth != 1) std::abort();
  return queue_copy(
      {address_of(copy->dstMemoryType, copy->dstHost, copy->dstDevice), copy->dstPitch},
      {address_of(copy->srcMemoryType, copy->srcHost, copy->srcDevice), copy->srcPitch},
      copy->WidthInBytes, copy->Height, stream);
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the stand-in refused"; }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return std::memcpy(id->internal, kId, sizeof(kId)), ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  if (std::strcmp(id.internal, kId) != 0) return ncclInvalidArgument;
  int has_mpi = 0;
  MPI_Initialized(&has_mpi);
  owns_mpi = has_mpi == 0;
  if (owns_mpi) MPI_Init(nullptr, nullptr);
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
ncclResult_t ncclGroupEnd() {
  is_grouping = false;
  if (grouped.empty()) return ncclSuccess;
  grouped_on->work.emplace_back([starts = std::exchange(grouped, {})] {
    std::vector<MPI_Request> requests(starts.size());
    for (size_t index = 0; index < starts.size(); ++index) starts[index](&requests[index]);
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  });
  if (std::getenv("NCCL_STAND_IN_HASTY") != nullptr) grouped_on->catch_up(grouped_on->work.size());
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t among, cudaStream_t stream) {
  return post("Send", among, count, stream, [=](MPI_Request* request) {
    return MPI_Isend(on_host(from), count, type_for(type), peer, 0, among->group, request);
  });
}
ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t among,
                      cudaStream_t stream) {
  return post("Recv", among, count, stream, [=](MPI_Request* request) {
    return MPI_Irecv(on_host(to), count, type_for(type), peer, 0, among->group, request);
  });
}
ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t among, cudaStream_t stream) {
  return post("AllGather", among, count, stream, [=](MPI_Request* request) {
    return MPI_Iallgather(on_host(from), count, type_for(type), on_host(to), count, type_for(type),
                          among->group, request);
  });
}
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t among, cudaStream_t stream) {
  return post("AllReduce", among, count, stream, [=](MPI_Request* request) {
    return MPI_Iallreduce(on_host(from), on_host(to), count, type_for(type),
                          operation_for(operation), among->group, request);
  });
}
ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t among, cudaStream_t stream) {
  return post("ReduceScatter", among, count, stream, [=](MPI_Request* request) {
    return MPI_Ireduce_scatter_block(on_host(from), on_host(to), count, type_for(type),
                                     operation_for(operation), among->group, request);
  });
}
ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t among, cudaStream_t stream) {
  return post("Reduce", among, count, stream, [=](MPI_Request* request) {
    return MPI_Ireduce(on_host(from), on_host(to), count, type_for(type), operation_for(operation),
                       root, among->group, request);
  });
}
