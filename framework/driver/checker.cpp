#include "driver/checker.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <random>
#include <tenon/scalars.hpp>

#include "driver/instance.hpp"

namespace tenon::kernel {
namespace {

// Wide integers are often indices, so they stay small.
void write_random(char* at, DType dtype, uint64_t random) {
  if (dtype.is_float())
    return store_float(at, dtype, static_cast<double>(random % 2001) / 1000 - 1);
  store_integer(at, dtype,
                static_cast<int64_t>(dtype.is_bool() || dtype.bits > 16 ? random % 2 : random));
}

}  // namespace

Checker::Tensor::Tensor(const Signature& signature, size_t index, const Extents& extents)
    : param(&signature.params()[index]), shape(signature.shape(index, extents)) {
  bytes.resize(byte_size(argument(nullptr).tensor));
}

TenonArgument Checker::Tensor::argument(const char* name) {
  return {name,
          {bytes.data(),
           {kDLCPU, 0},
           static_cast<int>(shape.size()),
           to_dlpack(param->dtype),
           shape.data(),
           nullptr,
           0}};
}

Checker::Checker(Compilation& compilation, const Signature& signature, Arguments inputs)
    : compilation_(compilation),
      signature_(signature),
      device_(compilation.pipeline.checker),
      inputs_(inputs.begin(), inputs.end()) {
  if (device_.name.empty()) device_.name = compilation.registry.name_marked(TENON_DEVICE, "checks");
  if (device_.name.empty() || !runs_modules(compilation.require(TENON_DEVICE, device_))) {
    fail(device_.place, "verifying needs a device that runs modules, such as an interpreter" +
                            compilation.registry.where_sought());
  }
  if (inputs.empty()) {
    seed_inputs();
  } else {
    extents_ = signature.solve(signature.assign(inputs, false));
  }
}

void Checker::seed_inputs() {
  // Odd and unequal, so that tails run and swapped extents show.
  int64_t extent = 5;
  for (const std::string& symbol : signature_.symbols()) extents_[symbol] = extent += 2;
  std::mt19937_64 random;
  seeded_.reserve(signature_.params().size());
  for (size_t index = 0; index < signature_.params().size(); ++index) {
    const Param& param = signature_.params()[index];
    if (!param.is_read) continue;
    Tensor& tensor = seeded_.emplace_back(signature_, index, extents_);
    for (size_t at = 0; at < tensor.bytes.size(); at += param.dtype.bytes()) {
      write_random(&tensor.bytes[at], param.dtype, random());
    }
    if (!param.symbol.empty())
      store_integer(tensor.bytes.data(), param.dtype, extents_[param.symbol]);
    inputs_.push_back(tensor.argument(nullptr));
  }
}

void Checker::check(const std::string& step, Node module) {
  const auto report = [&](bool checked, const std::string& reason = {}) {
    compilation_.context->send(TENON_EVENT_VERIFY, step, reason, checked ? 1 : 0);
  };
  if (module == last_checked_) return report(true);
  std::vector<Tensor> results;
  for (size_t index = 0; index < signature_.params().size(); ++index) {
    if (signature_.params()[index].is_output) results.emplace_back(signature_, index, extents_);
  }
  std::vector<TenonArgument> outputs;
  outputs.reserve(results.size());
  for (Tensor& result : results) outputs.push_back(result.argument(nullptr));
  bool has_started = false;
  try {
    Instance instance(compilation_, signature_, device_, module);
    instance.bind(inputs_, outputs);
    has_started = true;
    instance.run();
  } catch (const Failure& failure) {
    if (failure.status() == TENON_FAULT) throw;
    if (has_started && first_failure_.empty()) first_failure_ = failure.what();
    if (!has_started || !last_checked_) return report(false, failure.what());
    fail({}, fmt::format("the program ran before '{}', and fails after it:\n  {}", step,
                         failure.what()));
  }
  if (!last_checked_) {
    expected_ = results;
    first_checked_ = step;
  }
  for (size_t index = 0; index < results.size(); ++index)
    compare(step, expected_[index], results[index]);
  last_checked_ = module;
  report(true);
}

void Checker::finish() const {
  // Seeded inputs may just not be what the program expects.
  if (!last_checked_ && seeded_.empty() && !first_failure_.empty())
    throw Failure(TENON_BAD_INPUT, first_failure_);
}

void Checker::compare(const std::string& step, const Tensor& before, const Tensor& after) const {
  const DType dtype = before.param->dtype;
  const size_t width = dtype.bytes();
  // Passes may reorder sums, and 16 bits hold only about three digits.
  const double tolerance = compilation_.pipeline.tolerance * (dtype.bits == 16 ? 100 : 1);
  for (size_t index = 0; index * width < before.bytes.size(); ++index) {
    if (std::memcmp(&before.bytes[index * width], &after.bytes[index * width], width) == 0)
      continue;
    const double was = load_number(&before.bytes[index * width], dtype);
    const double is = load_number(&after.bytes[index * width], dtype);
    const bool is_close =
        std::isfinite(was) && std::abs(was - is) <= tolerance * std::max(1.0, std::abs(was));
    if (dtype.is_float() && (is_close || (std::isnan(was) && std::isnan(is)))) continue;
    fail({},
         fmt::format("'{}' changed a result: element {} of '{}' is {}, and after '{}' it was {}",
                     step, index, before.param->name, is, first_checked_, was));
  }
}

}  // namespace tenon::kernel
