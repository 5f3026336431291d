#include "cuda/libraries.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <memory>
#include <tenon/node.hpp>

namespace tenon::cuda {
namespace {

std::string toolkit_folder() {
  const char* const home = std::getenv("CUDA_HOME");
  return home != nullptr ? home : "/usr/local/cuda";
}

std::vector<std::string> nvrtc_paths() {
  if (const std::string_view path = option("nvrtc").text(); !path.empty())
    return {std::string(path)};
  return {toolkit_folder() + "/lib64/libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12",
          "libnvrtc.so"};
}

}  // namespace

SharedLibrary::SharedLibrary(const std::vector<std::string>& paths, std::string_view failure) {
  std::string cause;
  for (const std::string& path : paths) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    cause = dlerror();
  }
  throw Error({}, fmt::format("{} ({})", failure, cause));
}

void* SharedLibrary::symbol(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr)
    throw Error({}, fmt::format("the CUDA library that was found lacks {}", name));
  return address;
}

Driver::Driver()
    : SharedLibrary(
          {"libcuda.so.1"},
          "there is no CUDA driver on this machine; the pipeline cuda-emulate runs without one") {
  call("cuInit", 0U);
}

void Driver::check(std::string_view name, int status) const {
  if (status == 0) return;
  const char* text = nullptr;
  status_of("cuGetErrorString", status, &text);
  throw Error({}, fmt::format("{} failed with CUDA error {}: {}", name, status,
                              text != nullptr ? text : "unknown"));
}

std::string compile_with_nvrtc(std::string_view source, const std::string& name,
                               const std::string& architecture) {
  const SharedLibrary nvrtc(nvrtc_paths(),
                            "NVRTC was not found; set CUDA_HOME or the option cuda.nvrtc");
  std::vector<std::string> flags{"--gpu-architecture=" + architecture, "--std=c++17", "-lineinfo",
                                 "-I" + toolkit_folder() + "/include"};
  if (Dl_info library{}; dladdr(nvrtc.symbol("nvrtcCreateProgram"), &library) != 0) {
    const std::string_view path = library.dli_fname;
    flags.push_back(fmt::format("-I{}/../include", path.substr(0, path.rfind('/'))));
  }
  for (const Node flag : option("flags")) flags.emplace_back(flag.text());
  std::vector<const char*> words;
  words.reserve(flags.size());
  for (const std::string& flag : flags) words.push_back(flag.c_str());

  void* program = nullptr;
  const char* const* const no_headers = nullptr;
  if (nvrtc.status_of("nvrtcCreateProgram", &program, std::string(source).c_str(), name.c_str(), 0,
                      no_headers, no_headers) != 0) {
    throw Error({}, "NVRTC cannot create a program");
  }
  const auto destroy = [&](void** each) { nvrtc.status_of("nvrtcDestroyProgram", each); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  const auto fetch = [&](const std::string& function) {
    size_t size = 0;
    nvrtc.status_of((function + "Size").c_str(), program, &size);
    std::string text(size, '\0');
    nvrtc.status_of(function.c_str(), program, text.data());
    if (size != 0 && function != "nvrtcGetCUBIN") text.pop_back();
    return text;
  };
  if (nvrtc.status_of("nvrtcCompileProgram", program, static_cast<int>(words.size()),
                      words.data()) != 0) {
    throw Error({}, "NVRTC cannot compile the kernels:\n" + fetch("nvrtcGetProgramLog"));
  }
  return fetch(architecture.starts_with("sm_") ? "nvrtcGetCUBIN" : "nvrtcGetPTX");
}

}  // namespace tenon::cuda
