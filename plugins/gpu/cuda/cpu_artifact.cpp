// The inner artifact has one entry for all funcs. It takes cells of 64 bits: the func's number, and
// then its arguments, each in the low bytes of its own.
#include "cuda/cpu_artifact.hpp"

#include <fmt/core.h>
#include <tenon/codegen.h>

#include <cstdlib>

namespace tenon::cuda {
namespace {

constexpr std::string_view kCpuFolder = "cpu/";

Node entry_that_calls(const Nodes& functions) {
  const Buffer cells = buffer("cells", list({var("count", kInt64)}), kUInt64);
  Nodes body;
  for (int64_t number = 0; const Node function : functions) {
    Nodes operands{global(function.text())};
    for (const Node param : Func(function).params()) {
      const Node index = integer(std::ssize(operands));
      if (param.dtype().is_handle()) {
        operands.push_back(make(Reinterpret::kKind, {load(cells, {index})}, {}, param.type()));
        continue;
      }
      const int64_t per_cell = kUInt64.bytes() / param.dtype().bytes();
      const Buffer view =
          buffer_over(cells.data(), "cells", list({cells.shape()[0] * per_cell}), param.dtype());
      body.push_back(decl_buffer(view));
      operands.push_back(load(view, {index * per_cell}));
    }
    body.push_back(if_then(binary<Eq>(load(cells, {integer(0)}), number++),
                           evaluate(make(Call::kKind, operands, {}, data_type(kVoid)))));
  }
  return make(Func::kKind, {list({cells}), seq(body)}, {{"entry", boolean(true)}}, {}, "main");
}

// A constant's place in the GPU's pool means nothing to the CPU, which has its own copy.
Node without_placements(Node function) {
  return rewrite(function, [](Node node) {
    return node.is<AllocateConst>() ? node.with_attr("offset", {}) : node;
  });
}

Node nested_in(Node artifact, Node inner) {
  Node files = artifact.attr("files");
  for (const auto& [name, contents] : inner.attr("files").attrs()) {
    // The others are for building it on its own.
    if (name.ends_with(".c") || name.ends_with(".h") || name.ends_with(".so"))
      files = files.with_attr(fmt::format("{}{}", kCpuFolder, name), contents);
  }
  return artifact.with_attr("files", files).with_attr("cpu", inner.with_attr("files", {}));
}

Service<TenonDevice> cpu_device() {
  return acquire<TenonDevice>(TENON_DEVICE, option("cpu").text(), Need::kRequired);
}

// The CPU's copy of a tensor. Nothing may be under way on it when it goes.
struct CpuCopy {
  CpuCopy(uint64_t address, int64_t count)
      : on_gpu(reinterpret_cast<void*>(address)),  // NOLINT(performance-no-int-to-ptr)
        bytes(static_cast<size_t>(count)),
        on_cpu(std::malloc(std::max<size_t>(bytes, 1)), std::free) {
    if (!on_cpu) throw Error({}, fmt::format("the CPU has no memory for {} bytes", count));
  }

  void* on_gpu;
  size_t bytes;
  std::unique_ptr<void, void (*)(void*)> on_cpu;
};

template <typename Enqueue>
void copy_and_wait(const cuda_driver::Driver& driver, TenonStream stream, const Enqueue& enqueue) {
  try {
    enqueue();
  } catch (const Error&) {
    driver.status_of(cuda_driver::cuStreamSynchronize, stream);
    throw;
  }
  driver.call(cuda_driver::cuStreamSynchronize, stream);
}

}  // namespace

Node with_cpu_artifact(Node artifact, const Nodes& functions) {
  if (functions.empty()) return artifact;
  Nodes all{entry_that_calls(functions)};
  for (const Node function : functions) all.push_back(without_placements(function));
  const auto generator = acquire<TenonCodegen>(TENON_CODEGEN, "c", Need::kRequired);
  TenonNode inner = 0;
  check(generator->generate(generator.call, make(Module::kKind, all).handle(), &inner));
  return nested_in(artifact, Node(inner));
}

Node with_cpu_artifact_precompiled(Node artifact) {
  const Node inner = cpu_artifact_in(artifact);
  if (!inner) return artifact;
  const Service<TenonDevice> device = cpu_device();
  if (device->precompile == nullptr) return artifact;
  TenonNode precompiled = 0;
  check(device->precompile(device.call, inner.handle(), &precompiled));
  return nested_in(artifact, Node(precompiled));
}

Node cpu_artifact_in(Node artifact) {
  if (!artifact.attr("cpu")) return {};
  Attrs files;
  for (const auto& [name, contents] : artifact.attr("files").attrs()) {
    if (name.starts_with(kCpuFolder)) files.emplace_back(name.substr(kCpuFolder.size()), contents);
  }
  return artifact.attr("cpu").with_attr("files", map(files));
}

CpuInstance::CpuInstance(Node cpu_artifact)
    : device_(cpu_device()), instance_(nullptr, device_->close) {
  void* opened = nullptr;
  check(device_->open(device_.call, cpu_artifact.handle(), device_->raw_memory, &opened));
  instance_.reset(opened);
}

// What is only written is fetched too, since it may be written only in part.
void CpuInstance::run(const gpu::CpuCall& call, const cuda_driver::Driver& driver,
                      TenonStream stream) {
  std::vector<uint64_t> cells = call.arguments;
  std::vector<CpuCopy> copies;
  for (size_t index = 0; index < call.tensors.size(); ++index) {
    copies.emplace_back(cells[index], call.tensors[index].bytes);
    cells[index] = reinterpret_cast<uintptr_t>(copies.back().on_cpu.get());
  }
  copy_and_wait(driver, stream, [&] {
    for (const auto& [on_gpu, bytes, on_cpu] : copies) {
      if (bytes != 0) driver.call(cuda_driver::cuMemcpyAsync, on_cpu.get(), on_gpu, bytes, stream);
    }
  });
  cells.insert(cells.begin(), call.function);
  invoke(std::move(cells));
  copy_and_wait(driver, stream, [&] {
    for (size_t index = 0; const auto& [on_gpu, bytes, on_cpu] : copies) {
      if (call.tensors[index++].is_written && bytes != 0)
        driver.call(cuda_driver::cuMemcpyAsync, on_gpu, on_cpu.get(), bytes, stream);
    }
  });
}

void CpuInstance::invoke(std::vector<uint64_t> cells) {
  constexpr uint8_t kFilled = 1;
  int64_t count = std::ssize(cells);
  const DLTensor tensor{cells.data(), {kDLCPU, 0}, 1, {kDLUInt, 64, 1}, &count, nullptr, 0};
  const TenonArguments arguments{sizeof(TenonArguments), &tensor, &kFilled, 1, &count, 1, nullptr};
  check(device_->run(device_.call, instance_.get(), &arguments));
}

}  // namespace tenon::cuda
