// What the kit's programs share: memory on the GPU, a built launcher, and how they end.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

// All these libraries give 0 for success.
#define CHECK(call)                                                      \
  do {                                                                   \
    if (const int status = static_cast<int>(call))                       \
      throw std::runtime_error(#call " gave " + std::to_string(status)); \
  } while (false)

template <typename Element>
class OnDevice {
 public:
  // All ones is NaN or -1, so a result that is never written fails its check.
  explicit OnDevice(size_t count) : count_(count) {
    CHECK(cudaMalloc(&data, std::max<size_t>(bytes(), 1)));
    CHECK(cudaMemset(data, 0xff, bytes()));
  }
  explicit OnDevice(const std::vector<Element>& values) : OnDevice(values.size()) {
    CHECK(cudaMemcpy(data, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(data); }

  size_t bytes() const { return count_ * sizeof(Element); }
  std::vector<Element> fetch() const {
    std::vector<Element> values(count_);
    CHECK(cudaMemcpy(values.data(), data, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

  Element* data = nullptr;

 private:
  size_t count_;
};

// What `tenon build` wrote, compiled.
class Model {
 public:
  explicit Model(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
  }

  template <typename... Extents>
  size_t workspace_bytes(Extents... extents) const {
    return function<int64_t(Extents...)>("model_workspace_bytes")(extents...);
  }

  // The arguments end with the workspace; the stream is the default one.
  template <typename... Arguments>
  std::function<void()> launcher(Arguments... arguments) const {
    return [=, launch = function<int(Arguments..., void*)>("model_launch"),
            error = function<const char*()>("model_last_error")] {
      if (launch(arguments..., nullptr) != 0) throw std::runtime_error(error());
    };
  }

  template <typename Signature>
  Signature* function(const char* name) const {
    void* const found = dlsym(library_, name);
    if (found == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Signature*>(found);
  }

 private:
  void* library_;
};

// A wrong value does not end the program, so that all of it can run against a stand-in.
inline bool has_differed = false;

template <typename Element>
void expect_close(const std::string& what, const std::vector<Element>& found,
                  const std::vector<Element>& expected, double tolerance = 0) {
  for (size_t index = 0; index < expected.size(); ++index) {
    if (std::abs(double(found.at(index)) - double(expected[index])) <= tolerance) continue;
    std::printf("%s: element %zu is %g, not %g\n", what.c_str(), index, double(found[index]),
                double(expected[index]));
    has_differed = true;
    return;
  }
}

inline int exit_status_of(const std::function<void()>& work) {
  constexpr int kValuesDiffer = 3;
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return has_differed ? kValuesDiffer : 0;
}
