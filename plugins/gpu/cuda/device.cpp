#include "cuda/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <tenon/abi.hpp>

#include <tenon/draft/gpu_card.hpp>
#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/draft/large_files.hpp>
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

// Kernels may load whole vectors and fragments, so one that is less aligned is copied.
bool is_used_in_place(const DLTensor& tensor) {
  return tensor.device.device_type == kDLCUDA &&
         reinterpret_cast<uintptr_t>(tensor.data) % kTensorAlignment == 0;
}

// The caller may use the host's memory as soon as a run returns. A scalar's value is taken at once.
bool must_wait_for(const DLTensor& tensor, bool is_output) {
  return tensor.device.device_type != kDLCUDA && gpu::bytes_of(tensor) != 0 &&
         (is_output || tensor.ndim != 0);
}

// With no stream the run waits anyway, and the blocking copies need no unified addresses.
bool is_plain_transfer(const DLTensor& tensor, TenonStream stream) {
  return stream == nullptr && tensor.device.device_type != kDLCUDA;
}

// A driver refuses code for another card, and PTX that is newer than itself. The source then
// serves.
void* load_module(const Gpu& gpu, Node artifact, Node plan) {
  const int64_t arch = gpu.attribute(kComputeMajor) * 10 + gpu.attribute(kComputeMinor);
  if (const int64_t least = plan.attr("least_arch").constant().value_or(0); arch < least) {
    throw Error({},
                fmt::format("these kernels need sm_{} or later, and the GPU is an sm_{}. tenon's "
                            "own do without if they are built with its cuda.arch",
                            least, arch));
  }
  void* loaded = nullptr;
  if (const std::string_view format = plan.attr("format").text(); format != "cu") {
    try {
      gpu.driver.call(cuModuleLoadData, &loaded, std::string(file(artifact, format)).c_str());
      return loaded;
    } catch (const Error& error) {
      if (!artifact.attr("files").attr(file_name(artifact, "cu"))) throw;
      warn({}, fmt::format("the driver of this sm_{} refuses {}, so its source is compiled ({})",
                           arch, file_name(artifact, format), error.what()));
    }
  }
  const std::string code = compile_with_nvrtc(file(artifact, "cu"), file_name(artifact, "cu"),
                                              nvrtc_architecture_for(arch));
  gpu.driver.call(cuModuleLoadData, &loaded, code.c_str());
  return loaded;
}

// A copy from pageable memory may return before it arrives, and other streams do not wait for it.
void finish_uploads(const Gpu& gpu) { gpu.driver.call(cuStreamSynchronize, nullptr); }

std::shared_ptr<void> upload_constants(const Gpu& gpu, Node artifact, Node plan) {
  const auto needed = static_cast<size_t>(plan.attr("constants_bytes").integer());
  if (needed == 0) return nullptr;
  const std::string name = fmt::format("{}_constants.bin", plan.attr("prefix").text());
  const std::string_view bytes = artifact.attr("files").attr(name).text();
  if (bytes.size() != needed) {
    throw Error(
        {}, fmt::format("'{}' has {} bytes, but the code needs {}", name, bytes.size(), needed));
  }
  const TenonMemory* const memory = gpu_memory();
  char* next = static_cast<char*>(memory->allocate(memory->self, needed, kTensorAlignment));
  if (next == nullptr)
    throw Error({}, fmt::format("the GPU has no memory for {} bytes of weights", needed));
  std::shared_ptr<void> constants(next,
                                  [memory](void* all) { memory->release(memory->self, all); });
  read_in_pieces(bytes, [&](std::string_view piece) {
    gpu.driver.call(cuMemcpyHtoD_v2, next, piece.data(), piece.size());
    next += piece.size();
  });
  finish_uploads(gpu);
  return constants;
}

std::string architecture_to_precompile(Node plan) {
  if (const std::string_view given = option("architecture").text(); !given.empty())
    return std::string(given);
  const std::string real =
      nvrtc_architecture_for(plan.attr("arch").constant().value_or(gpu::kAmpere));
  return "compute" + real.substr(real.find('_'));
}

}  // namespace

CudaCode::CudaCode(Node artifact)
    : plan(plan_for_flags(artifact)), cpu_artifact(cpu_artifact_in(artifact)) {
  const Gpu& gpu = Gpu::open();
  const InContext entered(gpu);
  void* const loaded = load_module(gpu, artifact, plan);
  module = std::shared_ptr<void>(loaded, [&gpu](void* each) {
    if (gpu.driver.status_of(cuCtxPushCurrent_v2, gpu.context) != 0) return;
    gpu.driver.status_of(cuModuleUnload, each);
    void* popped = nullptr;
    gpu.driver.status_of(cuCtxPopCurrent_v2, &popped);
  });
  constants = upload_constants(gpu, artifact, plan);
}

CudaInstance::CudaInstance(std::shared_ptr<const CudaCode> code, const TenonMemory* memory)
    : code_(std::move(code)),
      memory_(*memory),
      gpu_(Gpu::open()),
      driver_(gpu_.driver),
      shared_limit_(gpu_.attribute(kSharedOptInLimit)) {
  if (code_->cpu_artifact) cpu_.emplace(code_->cpu_artifact);
  reset_state();
}

void CudaInstance::reset_state() {
  const std::string initial = gpu::initial_state(code_->plan);
  if (initial.empty()) return;
  const InContext entered(gpu_);
  wait_for_last_run();
  reserve(state_, initial.size());
  driver_.call(cuMemcpyHtoD_v2, state_.owner.get(), initial.data(), initial.size());
  finish_uploads(gpu_);
}

Node CudaInstance::precompile(Node artifact) {
  artifact = with_cpu_artifact_precompiled(artifact);
  const Node plan = plan_of(artifact);
  if (!artifact.attr("files").attr(file_name(artifact, "cu"))) return artifact;
  const std::string architecture = architecture_to_precompile(plan);
  const DeviceModule module{
      architecture.starts_with("sm_") ? "cubin" : "ptx", read_json(file(artifact, "tvm_meta.json")),
      compile_with_nvrtc(file(artifact, "cu"), file_name(artifact, "cu"), architecture)};
  const Node files =
      artifact.attr("files")
          .with_attr(file_name(artifact, module.format), str(module.code))
          .with_attr(file_name(artifact, "tvm_module"),
                     str(write_binary(module, plan.attr("layout").text() != "v0.20")));
  return artifact.with_attr("files", files)
      .with_attr("cuda",
                 plan.with_attr("format", str(module.format)).with_attr("flags", option("flags")));
}

void CudaInstance::reserve(Allocation& allocation, size_t bytes) {
  if (bytes <= allocation.bytes) return;
  wait_for_last_run();
  allocation = {};
  void* const data = memory_.allocate(memory_.self, bytes, kTensorAlignment);
  if (data == nullptr) throw Error({}, fmt::format("the GPU has no memory for {} bytes", bytes));
  allocation = {reinterpret_cast<Address>(data), bytes,
                Owner(data, [this](void* each) { memory_.release(memory_.self, each); })};
}

void CudaInstance::wait_for_last_run() {
  if (last_run_ == nullptr) return;
  const TenonEvents& events = *gpu_memory()->traits->events;
  events.wait(nullptr, last_run_);
  events.destroy(nullptr, std::exchange(last_run_, nullptr));
}

void CudaInstance::run(const TenonArguments& arguments) {
  const InContext entered(gpu_);
  TenonStream stream = completed(&arguments).stream;
  // Only within one stream does a run begin after the last has ended.
  if (stream != stream_) wait_for_last_run();
  stream_ = stream;
  try {
    enqueue(arguments);
  } catch (const Error&) {
    driver_.status_of(cuStreamSynchronize, stream_);
    throw;
  }
  const std::vector<int64_t> outputs = code_->plan.attr("outputs").integers();
  bool waits = stream_ == nullptr;
  for (size_t index = 0; index < arguments.tensor_count; ++index)
    waits =
        waits || must_wait_for(arguments.tensors[index], std::ranges::count(outputs, index) != 0);
  if (waits) return driver_.call(cuStreamSynchronize, stream_);
  const TenonEvents& events = *gpu_memory()->traits->events;
  if (last_run_ != nullptr) events.destroy(nullptr, last_run_);
  last_run_ = events.record(nullptr, stream_);
}

gpu::HostValues CudaInstance::reserve_workspace(const TenonArguments& arguments) {
  const std::span extents(arguments.extents, arguments.extent_count);
  gpu::HostValues values{arguments, {}, {}};
  if (std::ranges::equal(extents, extents_)) values.sizes = sizes_;
  reserve(workspace_, values.workspace_bytes(code_->plan));
  extents_.assign(extents.begin(), extents.end());
  sizes_ = values.sizes;
  return values;
}

void CudaInstance::enqueue(const TenonArguments& arguments) {
  const Node plan = code_->plan;
  const std::span given(arguments.tensors, arguments.tensor_count);
  gpu::HostValues values = reserve_workspace(arguments);
  tensors_.resize(given.size());
  gpu::Addresses addresses{{}, workspace_.address, state_.address, {}};
  if (code_->constants) addresses.constants = reinterpret_cast<Address>(code_->constants.get());
  for (size_t index = 0; index < given.size(); ++index) {
    const DLTensor& tensor = given[index];
    if (is_used_in_place(tensor)) {
      addresses.tensors.push_back(reinterpret_cast<Address>(tensor.data));
      continue;
    }
    const size_t bytes = gpu::bytes_of(tensor);
    reserve(tensors_[index], bytes);
    addresses.tensors.push_back(tensors_[index].address);
    if (bytes == 0 || arguments.filled[index] == 0) continue;
    if (is_plain_transfer(tensor, stream_)) {
      driver_.call(cuMemcpyHtoD_v2, tensors_[index].owner.get(), tensor.data, bytes);
      continue;
    }
    // The scalar might lie in pinned memory, from which the driver copies only later.
    std::array<char, sizeof(uint64_t)> scalar{};
    const bool is_scalar = !must_wait_for(tensor, false) && tensor.device.device_type != kDLCUDA;
    if (is_scalar) std::memcpy(scalar.data(), tensor.data, std::min(bytes, scalar.size()));
    driver_.call(cuMemcpyAsync, tensors_[index].owner.get(),
                 is_scalar ? scalar.data() : tensor.data, bytes, stream_);
  }
  std::function<void(const gpu::CpuCall&)> on_cpu;
  if (cpu_) on_cpu = [&](const gpu::CpuCall& call) { cpu_->run(call, driver_, stream_); };
  values.follow(
      plan.attr("steps"), addresses, [&](const gpu::Launch& next) { launch(next, values); },
      on_cpu);
  for (const size_t index : plan.attr("outputs").integers()) {
    const size_t bytes = index < given.size() ? gpu::bytes_of(given[index]) : 0;
    if (bytes == 0 || is_used_in_place(given[index])) continue;
    if (is_plain_transfer(given[index], stream_)) {
      driver_.call(cuMemcpyDtoH_v2, given[index].data, tensors_[index].owner.get(), bytes);
    } else {
      driver_.call(cuMemcpyAsync, given[index].data, tensors_[index].owner.get(), bytes, stream_);
    }
  }
}

CudaInstance::Function& CudaInstance::function(std::string_view name) {
  if (const auto known = functions_.find(name); known != functions_.end()) return known->second;
  void* handle = nullptr;
  driver_.call(cuModuleGetFunction, &handle, code_->module.get(), std::string(name).c_str());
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
  const std::lock_guard lock(code_->granted_mutex);
  int64_t& granted = code_->granted[kernel.handle];
  if (bytes > granted) {
    driver_.call(cuFuncSetAttribute, kernel.handle, kMostDynamicSharedBytes,
                 static_cast<int>(bytes));
    granted = bytes;
  }
  kernel.granted = granted;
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
  const auto start = [&](auto function, auto... extra) {
    const auto [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes] = narrow;
    driver_.call(function, kernel.handle, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                 shared_bytes, stream_, pointers.data(), extra...);
  };
  if (next.is_cooperative) {
    start(cuLaunchCooperativeKernel);
  } else {
    start(cuLaunchKernel, nullptr);
  }
}

}  // namespace tenon::cuda
