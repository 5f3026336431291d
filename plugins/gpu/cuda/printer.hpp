// CUDA and HIP as dialects of the C printer.
#pragma once

#include <string>

#include <tenon/draft/c_printer.hpp>

namespace tenon::cuda {

// What kernels and the launcher have in common: types and arithmetic.
class DialectPrinter : public c_printer::CPrinter {
 public:
  DialectPrinter(c_printer::CUnit& unit, Func function);

  std::string value_type(DType dtype) override;
  std::string memory_type(DType dtype) override;

 protected:
  [[nodiscard]] bool is_hip() const { return unit_.isa() == "hip"; }
  std::string vector_of(DType dtype, const std::vector<std::string>& lanes) override;
  c_printer::Code call(Call node) override;
  c_printer::Code scalar_operation(const c_printer::Operation& operation,
                                   const c_printer::Codes& operands) override;

 private:
  c_printer::Code widened(DType from, const c_printer::Code& value);
  c_printer::Code narrowed(DType to, const c_printer::Code& value);

  bool has_other_views_ = false;  // some storage is seen under two dtypes
};

// The definition of one kernel.
std::string print_kernel(c_printer::CUnit& unit, Func kernel, const std::string& name);

// Helpers whose text is fixed but for their operands' shapes: instructions.cpp. Each declares a
// function and gives its name.
std::string declare_mma(c_printer::CUnit& unit, Node node);
std::string declare_ldmatrix(c_printer::CUnit& unit, Node node);
std::string declare_cp_async(c_printer::CUnit& unit, Node node);
std::string declare_exchange(c_printer::CUnit& unit);

}  // namespace tenon::cuda
