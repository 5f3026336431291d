#include "device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tenon/draft/rounding.hpp>

namespace opencl {
namespace {

using namespace tenon;

constexpr int64_t kTensorAlignment = 256;

// Any exception but tenon's own would count as a bug in this plugin.
[[noreturn]] void report(const cl::Error& error) {
  throw Error({}, fmt::format("OpenCL's {} failed with code {}", error.what(), error.err()));
}

}  // namespace

Device::Device(Node artifact, const TenonMemory* /*memory*/) try : plan_(artifact.attr("opencl")) {
  if (!plan_) throw Error({}, "the device 'opencl' runs only what the generator 'opencl' made");
  const Node files = artifact.attr("files");
  state_ = gpu::initial_state(plan_);
  context_ = cl::Context(CL_DEVICE_TYPE_DEFAULT);
  device_ = context_.getInfo<CL_CONTEXT_DEVICES>().at(0);
  queue_ = cl::CommandQueue(context_, device_);
  constants_ = buffer_of(std::string(files.attr("constants.bin").text()));
  program_ = cl::Program(context_, std::string(files.attr("kernels.cl").text()));
  program_.build("-cl-std=CL1.2 -w");
} catch (const cl::BuildError& error) {
  throw Error({}, "OpenCL cannot compile the kernels:\n" + error.getBuildLog().at(0).second);
} catch (const cl::Error& error) {
  report(error);
}

cl::Buffer Device::buffer_of(std::string contents) {
  if (contents.empty()) contents.resize(1);  // OpenCL has no empty buffers
  return {context_, CL_MEM_COPY_HOST_PTR, contents.size(), contents.data()};
}

void Device::run(const TenonArguments& arguments) try {
  // The workspace, the state and the tensors share one buffer, so that any address is a plain
  // offset.
  const std::span tensors(arguments.tensors, arguments.tensor_count);
  gpu::HostValues values{arguments, {}, {}};
  gpu::Addresses offsets;
  int64_t end = values.workspace_bytes(plan_);
  offsets.state = end;
  end += std::ssize(state_);
  for (const DLTensor& tensor : tensors) {
    offsets.tensors.push_back(end);
    end += round_up(std::max<int64_t>(gpu::bytes_of(tensor), 1), kTensorAlignment);
  }
  const cl::Buffer memory(context_, CL_MEM_READ_WRITE, std::max<int64_t>(end, 1));
  if (!state_.empty())
    queue_.enqueueWriteBuffer(memory, CL_TRUE, *offsets.state, state_.size(), state_.data());
  for (size_t index = 0; index < tensors.size(); ++index) {
    const size_t bytes = gpu::bytes_of(tensors[index]);
    if (bytes == 0 || arguments.filled[index] == 0) continue;
    queue_.enqueueWriteBuffer(memory, CL_TRUE, offsets.tensors[index], bytes, tensors[index].data);
  }

  const cl::Buffer status = buffer_of(std::string(sizeof(cl_int), '\0'));
  values.follow(plan_.attr("steps"), offsets, [&](const gpu::Launch& next) {
    launch(next, memory, status);
    // No later kernel may work on what a failed one left.
    cl_int code = 0;
    queue_.enqueueReadBuffer(status, CL_TRUE, 0, sizeof(code), &code);
    if (code != 0) throw Error({}, std::string(plan_.attr("failures")[code - 1].text()));
  });

  if (!state_.empty())
    queue_.enqueueReadBuffer(memory, CL_TRUE, *offsets.state, state_.size(), state_.data());
  for (const size_t index : plan_.attr("outputs").integers()) {
    const size_t bytes = index < tensors.size() ? gpu::bytes_of(tensors[index]) : 0;
    if (bytes == 0) continue;
    queue_.enqueueReadBuffer(memory, CL_TRUE, offsets.tensors[index], bytes, tensors[index].data);
  }
} catch (const cl::Error& error) {
  report(error);
}

void Device::launch(const gpu::Launch& next, const cl::Buffer& memory, const cl::Buffer& status) {
  gpu::check_launch(next.extents);
  const auto room = static_cast<int64_t>(device_.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  if (next.shared_bytes > room) {
    throw Error({}, fmt::format("'{}' needs {} bytes of shared memory, and the device has {}",
                                next.kernel, next.shared_bytes, room));
  }
  cl::Kernel kernel(program_, std::string(next.kernel).c_str());
  cl_uint position = 0;
  for (const cl::Buffer& buffer : {memory, constants_, status}) kernel.setArg(position++, buffer);
  kernel.setArg(position++, cl::Local(std::max<int64_t>(next.shared_bytes, 1)));
  for (const uint64_t cell : next.arguments) kernel.setArg(position++, cell);

  // CUDA counts a grid in blocks, and OpenCL in threads.
  const auto [blocks_x, blocks_y, blocks_z, x, y, z] = next.extents;
  const cl::NDRange grid(blocks_x * x, blocks_y * y, blocks_z * z);
  queue_.enqueueNDRangeKernel(kernel, cl::NullRange, grid, cl::NDRange(x, y, z));
}

}  // namespace opencl
