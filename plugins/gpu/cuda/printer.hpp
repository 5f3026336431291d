// CUDA and HIP as dialects of the C printer.
#pragma once

#include <string>

#include "support/c_printer.hpp"

namespace tenon::cuda {

// What kernels and the launcher have in common: types and arithmetic.
class DialectPrinter : public support::CPrinter {
 public:
  DialectPrinter(support::CUnit& unit, Func function);

  std::string value_type(DType dtype) override;
  std::string memory_type(DType dtype) override;

 protected:
  [[nodiscard]] bool is_hip() const { return unit_.isa() == "hip"; }
  std::string vector_of(DType dtype, const std::vector<std::string>& lanes) override;
  support::Code call(Call node) override;
  support::Code scalar_operation(const support::Operation& operation,
                                 const support::Codes& operands) override;

 private:
  support::Code widened(DType from, const support::Code& value);
  support::Code narrowed(DType to, const support::Code& value);

  bool has_other_views_ = false;  // some storage is seen under two dtypes
};

// The definition of one kernel.
std::string print_kernel(support::CUnit& unit, Func kernel, const std::string& name);

// Helpers whose text is fixed but for their operands' shapes: instructions.cpp. Each declares a
// function and gives its name.
std::string declare_mma(support::CUnit& unit, Node node);
std::string declare_ldmatrix(support::CUnit& unit, Node node);
std::string declare_cp_async(support::CUnit& unit, Node node);
std::string declare_exchange(support::CUnit& unit);

}  // namespace tenon::cuda
