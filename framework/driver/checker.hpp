// Runs each stage of a pipeline on the checking device, and names the first that changes a result.
#pragma once

#include <string>
#include <vector>

#include "driver/compilation.hpp"
#include "driver/signature.hpp"

namespace tenon::kernel {

class Checker {
 public:
  // Without inputs, it seeds its own.
  Checker(Compilation& compilation, const Signature& signature, Arguments inputs);

  void use(const Use& device) { device_ = device; }
  void check(const std::string& step, Node module);

  // Fails if the caller's inputs made every stage that could start fail.
  void finish() const;

 private:
  struct Tensor {
    const Param* param;
    std::vector<int64_t> shape;
    std::vector<char> bytes;

    Tensor(const Signature& signature, size_t index, const Extents& extents);
    TenonArgument argument(const char* name);
  };

  void seed_inputs();
  void compare(const std::string& step, const Tensor& before, const Tensor& after) const;

  Compilation& compilation_;
  const Signature& signature_;
  Use device_;
  Extents extents_;
  std::vector<Tensor> seeded_;
  std::vector<TenonArgument> inputs_;
  std::vector<Tensor> expected_;
  std::string first_checked_;
  std::string first_failure_;
  Node last_checked_;
};

}  // namespace tenon::kernel
