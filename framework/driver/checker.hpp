// Runs each stage of a pipeline on the checking device, and then the generated code on the
// pipeline's own, and names the first step that changes a result.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/compilation.hpp"
#include "driver/seeds.hpp"
#include "driver/signature.hpp"

namespace tenon::kernel {

class Checker {
 public:
  // Without inputs, it seeds its own.
  Checker(Compilation& compilation, const Signature& signature, Arguments inputs);

  void use(const Use& device) { device_ = device; }
  void check(const std::string& step, Node module);

  // `program` gives what the pipeline's device opens. Fails if nothing could be compared.
  void finish(const std::function<Node()>& program);

 private:
  struct Tensor {
    const Param* param;
    std::vector<int64_t> shape;
    std::vector<char> bytes;

    Tensor(const Signature& signature, size_t index, const Extents& extents);
    TenonArgument argument();
  };

  struct Outcome {
    std::vector<Tensor> results;
    std::string failure;       // empty if it ran
    bool has_started = false;  // so the failure is the program's, and not the device's refusal
  };

  Outcome run(const Use& device, const std::function<Node()>& program);
  Outcome run(Node module);
  Outcome run_with_widest_seeds(Node module);
  void seed(size_t input, Spread spread);
  void judge(const std::string& step, const Outcome& outcome);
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
  std::string wrong_mark_;  // of the last stage that ran
  Node last_checked_;
  int checked_ = 0;
};

}  // namespace tenon::kernel
