// Compiles an artifact's kernels, and follows its launch plan.
#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <tenon/device.hpp>
#include <tenon/draft/launch_plan.hpp>

namespace opencl {

class Device {
 public:
  Device(tenon::Node artifact, const TenonMemory* memory);

  void run(const TenonArguments& arguments);

 private:
  cl::Buffer buffer_of(std::string contents);
  void launch(const tenon::gpu::Launch& next, const cl::Buffer& memory, const cl::Buffer& status);

  tenon::Node plan_;
  cl::Context context_;
  cl::Device device_;
  cl::CommandQueue queue_;
  cl::Program program_;
  cl::Buffer constants_;
  std::string state_;  // between runs
};

}  // namespace opencl
