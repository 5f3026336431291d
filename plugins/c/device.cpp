#include "c/device.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tenon/sdk.hpp>

#include "c/cache.hpp"
#include "c/compiler.hpp"
#include "c/targets.hpp"
#include "support/c_printer.hpp"
#include "support/files.hpp"
#include "support/host_memory.hpp"

namespace tenon::c {
namespace {

std::string prefix_of(Node artifact) {
  const Node prefix = artifact.attr("c").attr("prefix");
  if (!prefix) throw Error({}, "the device 'host' runs only what the code generator 'c' makes");
  return std::string(prefix.text());
}

void check_cpu(Node artifact) {
  std::vector<std::string> missing;
  for (const Node feature : artifact.attr("cpu_features")) {
    if (!cpu_has(feature.text())) missing.emplace_back(feature.text());
  }
  if (missing.empty()) return;
  throw Error({},
              fmt::format("this CPU lacks {}, which the code for {} needs: build it with another "
                          "select-target.isa, or emulate it with --set host.simde=true",
                          support::join(missing), artifact.attr("c").attr("isa").text()));
}

// The precompiled library, unless the artifact has none that matches its sources and the options.
Node precompiled(Node artifact) {
  const Node record = artifact.attr("precompiled");
  if (!record || (option("simde").integer() != 0 && record.attr("simde").integer() == 0)) return {};
  const Node binary = artifact.attr("files").attr(record.attr("file").text());
  if (fingerprint(binary.text()) == record.attr("fingerprint").text() &&
      fingerprint(describe_sources(artifact)) == record.attr("sources").text()) {
    return binary;
  }
  warn({}, "the precompiled library is damaged or older than the sources, so they are compiled");
  return {};
}

std::string library_for(Node artifact) {
  prefix_of(artifact);
  const Node binary = precompiled(artifact);
  const Node is_emulated = binary ? artifact.attr("precompiled").attr("simde") : option("simde");
  if (is_emulated.integer() == 0) check_cpu(artifact);
  return binary ? std::string(binary.text()) : build_library(artifact);
}

}  // namespace

Library::Library(std::string_view binary)
    : descriptor_(memfd_create("tenon", MFD_CLOEXEC)),
      path_(fmt::format("/proc/self/fd/{}", descriptor_)) {
  const bool is_written = descriptor_ >= 0 && support::write_all(descriptor_, binary);
  if (is_written) handle_ = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    std::string cause =
        is_written ? dlerror() : support::system_message("cannot write", "memfd:tenon");
    if (cause.starts_with(path_)) cause.erase(0, path_.size() + 2);
    if (cause.starts_with("undefined symbol")) cause += "; the option c.sources adds C files";
    if (descriptor_ >= 0) close(descriptor_);
    throw Error({}, "cannot load the compiled program: " + cause);
  }
  // OpenMP's threads outlive the library, and would crash if their own code went with it.
  Dl_info runtime{};
  if (void* const function = dlsym(handle_, "omp_get_max_threads");
      function != nullptr && dladdr(function, &runtime) != 0) {
    dlopen(runtime.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

Library::~Library() {
  dlclose(handle_);
  // The loader knows a library by its path, so while it stays loaded no other may get this one.
  if (void* const still_loaded = dlopen(path_.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
    dlclose(still_loaded);
  } else {
    close(descriptor_);
  }
}

void* Library::symbol(const std::string& name) const {
  void* const address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw Error({}, fmt::format("the compiled program lacks '{}'", name));
  return address;
}

HostInstance::HostInstance(Node artifact, const TenonMemory* memory)
    : library_(library_for(artifact)),
      runtime_{sizeof(Runtime), memory->self, memory->allocate, memory->release},
      invoke_(reinterpret_cast<Invoke>(library_.symbol(prefix_of(artifact) + "_invoke"))),
      error_message_(
          reinterpret_cast<ErrorMessage>(library_.symbol(prefix_of(artifact) + "_error_message"))) {
  // The code is the authority on its pools: a manifest can be edited.
  const auto* sizes =
      static_cast<const uint64_t*>(library_.symbol(prefix_of(artifact) + "_pool_sizes"));
  for (; sizes[1] != 0; sizes += 2) {
    void* const data = memory->allocate(memory->self, sizes[0], sizes[1]);
    if (data == nullptr) {
      throw Error({}, fmt::format("there is no memory for a workspace pool of {} bytes", sizes[0]));
    }
    owned_pools_.emplace_back(data, Release{memory});
    pools_.push_back(data);
  }
  reinterpret_cast<void (*)(void* const*)>(library_.symbol(prefix_of(artifact) + "_start"))(
      pools_.data());
}

void HostInstance::run(const TenonArguments& arguments) {
  tensors_.resize(arguments.tensor_count);
  for (size_t index = 0; index < tensors_.size(); ++index) {
    tensors_[index] = arguments.tensors[index].data;
  }
  const int code =
      invoke_(pools_.data(), &runtime_, tensors_.data(), arguments.filled, arguments.extents);
  if (code != 0) throw Error({}, error_message_(code));
}

const TenonMemory* HostInstance::raw_memory() { return support::host_memory(); }

Node HostInstance::precompile(Node artifact) {
  const std::string file = prefix_of(artifact) + ".so";
  const std::string binary = build_library(artifact);
  const Node record = map({{"file", str(file)},
                           {"fingerprint", str(fingerprint(binary))},
                           {"sources", str(fingerprint(describe_sources(artifact)))},
                           {"simde", boolean(option("simde").integer() != 0)}});
  return artifact.with_attr("files", artifact.attr("files").with_attr(file, str(binary)))
      .with_attr("precompiled", record);
}

}  // namespace tenon::c
