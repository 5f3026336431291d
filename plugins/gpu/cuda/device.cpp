#include "cuda/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <tenon/draft/gpu_kernels.hpp>
#include "cuda/metadata.hpp"
#include "cuda/nvrtc.hpp"

namespace tenon::cuda {
namespace {

using namespace cuda_driver;

constexpr int64_t kSharedWithoutOptIn = int64_t{48} << 10;
constexpr uint64_t kTensorAlignment = 256;

Node plan_of(Node artifact) {
  const Node plan = artifact.attr("cuda");
  if (!plan || plan.attr("format").text() == "hip") {
    throw Error(
        {}, "the device 'cuda' runs only CUDA from the code generator 'cuda'; HIP is for hipcc");
  }
  return plan;
}

std::string file_name(Node artifact, std::string_view extension) {
  return fmt::format("{}.{}", plan_of(artifact).attr("prefix").text(), extension);
}

std::string_view file(Node artifact, std::string_view extension) {
  const Node contents = artifact.attr("files").attr(file_name(artifact, extension));
  if (!contents)
    throw Error({}, fmt::format("the artifact lacks {}", file_name(artifact, extension)));
  return contents.text();
}

// Code that was precompiled with other flags gives way to its source.
Node plan_for_flags(Node artifact) {
  const Node plan = plan_of(artifact);
  const Node flags = plan.attr("flags") ? plan.attr("flags") : list();
  if (plan.attr("format").text() == "cu" || equal(flags, option("flags"))) return plan;
  if (artifact.attr("files").attr(file_name(artifact, "cu")))
    return plan.with_attr("format", str("cu"));
  warn({}, "cuda.flags has no effect on code that came compiled");
  return plan;
}

}  // namespace

CudaInstance::CudaInstance(Node artifact, const TenonMemory* memory)
    : plan_(plan_for_flags(artifact)),
      memory_(*memory),
      gpu_(Gpu::open()),
      driver_(gpu_.driver),
      shared_limit_(gpu_.attribute(kSharedOptInLimit)) {
  gpu_.enter();
  const std::string_view format = plan_.attr("format").text();
  std::string code(file(artifact, format));
  if (format == "cu") {
    code = compile_with_nvrtc(
        code, file_name(artifact, format),
        fmt::format("sm_{}{}", gpu_.attribute(kComputeMajor), gpu_.attribute(kComputeMinor)));
  }
  void* module = nullptr;
  driver_.call(cuModuleLoadData, &module, code.c_str());
  module_ = Owner(module, [this](void* each) {
    driver_.status_of(cuCtxSetCurrent, gpu_.context);
    driver_.status_of(cuModuleUnload, each);
  });
}

Node CudaInstance::precompile(Node artifact) {
  const Node plan = plan_of(artifact);
  if (!artifact.attr("files").attr(file_name(artifact, "cu"))) return artifact;
  const std::string architecture(option("architecture").text());
  const DeviceModule module{
      architecture.starts_with("sm_") ? "cubin" : "ptx", read_json(file(artifact, "tvm_meta.json")),
      compile_with_nvrtc(file(artifact, "cu"), file_name(artifact, "cu"), architecture)};
  const Node files =
      artifact.attr("files")
          .with_attr(file_name(artifact, module.format), str(module.code))
          .with_attr(file_name(artifact, "tvm_module"),
                     str(write_binary(module, plan.attr("layout").text() == "v0.21")));
  return artifact.with_attr("files", files)
      .with_attr("cuda",
                 plan.with_attr("format", str(module.format)).with_attr("flags", option("flags")));
}

void CudaInstance::reserve(Allocation& allocation, size_t bytes) {
  if (bytes <= allocation.bytes) return;
  allocation = {};
  void* const data = memory_.allocate(memory_.self, bytes, kTensorAlignment);
  if (data == nullptr) throw Error({}, fmt::format("the GPU has no memory for {} bytes", bytes));
  allocation = {reinterpret_cast<Address>(data), bytes,
                Owner(data, [this](void* each) { memory_.release(memory_.self, each); })};
}

void CudaInstance::run(const TenonArguments& arguments) {
  gpu_.enter();
  gpu::HostValues values{arguments, {}};
  reserve(workspace_, values.evaluate(plan_.attr("workspace_bytes")));
  tensors_.resize(arguments.tensor_count);
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const size_t bytes = gpu::bytes_of(arguments.tensors[index]);
    reserve(tensors_[index], bytes);
    if (bytes == 0 || arguments.filled[index] == 0) continue;
    driver_.call(cuMemcpyHtoD_v2, tensors_[index].owner.get(), arguments.tensors[index].data,
                 bytes);
  }
  gpu::Addresses addresses{{}, workspace_.address};
  for (const Allocation& tensor : tensors_) addresses.tensors.push_back(tensor.address);
  values.follow(plan_.attr("steps"), addresses,
                [&](const gpu::Launch& next) { launch(next, values); });
  driver_.call(cuCtxSynchronize);
  for (const int64_t index : plan_.attr("outputs").integers()) {
    const size_t bytes =
        static_cast<size_t>(index) < tensors_.size() ? gpu::bytes_of(arguments.tensors[index]) : 0;
    if (bytes != 0)
      driver_.call(cuMemcpyDtoH_v2, arguments.tensors[index].data, tensors_[index].owner.get(),
                   bytes);
  }
}

CudaInstance::Function& CudaInstance::function(std::string_view name) {
  if (const auto known = functions_.find(name); known != functions_.end()) return known->second;
  void* handle = nullptr;
  driver_.call(cuModuleGetFunction, &handle, module_.get(), std::string(name).c_str());
  int static_bytes = 0;
  driver_.call(cuFuncGetAttribute, &static_bytes, kStaticSharedBytes, handle);
  return functions_[name] = {handle, static_bytes, kSharedWithoutOptIn - static_bytes};
}

void CudaInstance::opt_in(Function& kernel, int64_t bytes, Node step,
                          const gpu::HostValues& values) const {
  if (bytes <= kernel.granted) return;
  if (bytes > shared_limit_ - kernel.static_bytes) {
    std::string message = fmt::format(
        "'{}' needs {} bytes of dynamic and {} of static shared memory, and the device has {}",
        step.attr("launch").text(), bytes, kernel.static_bytes, shared_limit_);
    for (const Node row : step.attr("buffers")) {
      message += fmt::format("\n  {}: {} bytes, in use from line {} to line {}", row[0].text(),
                             values.evaluate(row[1]), row[2].integer(), row[3].integer());
    }
    throw Error({}, message);
  }
  driver_.call(cuFuncSetAttribute, kernel.handle, kMostDynamicSharedBytes, static_cast<int>(bytes));
  kernel.granted = bytes;
}

void CudaInstance::launch(const gpu::Launch& next, const gpu::HostValues& values) {
  gpu::check_launch(next.extents);
  Function& kernel = function(next.kernel);
  opt_in(kernel, next.shared_bytes, next.step, values);
  std::vector<int64_t> sizes(next.extents.begin(), next.extents.end());
  sizes.push_back(next.shared_bytes);
  std::array<unsigned, gpu::kSharedBytes + 1> narrow{};
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (sizes[index] < 0 || sizes[index] > INT32_MAX)
      throw Error({}, fmt::format("a launch cannot have the size {}", sizes[index]));
    narrow[index] = static_cast<unsigned>(sizes[index]);
  }

  // The driver reads as many of each cell's low bytes as the parameter has.
  std::vector<uint64_t> cells = next.arguments;
  std::vector<void*> pointers;
  pointers.reserve(cells.size());
  for (uint64_t& cell : cells) pointers.push_back(&cell);
  const auto enqueue = [&](auto function, auto... extra) {
    const auto [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes] = narrow;
    driver_.call(function, kernel.handle, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                 shared_bytes, /*stream=*/nullptr, pointers.data(), extra...);
  };
  if (next.is_cooperative) {
    enqueue(cuLaunchCooperativeKernel);
  } else {
    enqueue(cuLaunchKernel, nullptr);
  }
}

}  // namespace tenon::cuda
