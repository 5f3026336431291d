// The launcher's part for the funcs that stay on the CPU. They are plain C++ in a namespace, with
// helpers of their own, so that NVRTC sees none of it.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>

#include "cuda/kinds.hpp"
#include "cuda/launcher.hpp"
#include "cuda/printer.hpp"

namespace tenon::cuda {
namespace {

// {0} is "cuda" or "hip", {1} the includes, {2} the declarations, and {3} the functions.
constexpr std::string_view kCpuPart = R"(#include <stdlib.h>
{1}
#undef TENON_UNROLL /* the rest is for the host's compiler */
#define TENON_UNROLL(count)

struct tenon_cpu_bytes {{
  void* data = nullptr;
  ~tenon_cpu_bytes() {{ free(data); }}

  template <size_t Count>
  bool allocate(const int64_t (&factors)[Count]) {{
    int64_t bytes = 1;
    for (const int64_t factor : factors) {{
      if (factor < 0 || (factor > 0 && bytes > INT64_MAX / factor)) return false;
      bytes *= factor;
    }}
    return (data = malloc(bytes > 0 ? (size_t)bytes : 1)) != nullptr;
  }}
}};

struct tenon_copy {{
  void* on_gpu;
  int64_t bytes;
  bool is_written;
  tenon_cpu_bytes on_cpu;
}};

/* Copies all to the CPU, or those that are written back to the GPU, and waits for that. */
static int tenon_transfer(tenon_copy* copies, int count, bool is_back, void* stream) {{
  {0}Error_t status = {0}Success;
  for (tenon_copy* each = copies; each != copies + count && status == {0}Success; ++each) {{
    const int64_t bytes[] = {{each->bytes}};
    if (!is_back && !each->on_cpu.allocate(bytes)) {{
      status = {0}ErrorMemoryAllocation;
    }} else if (!is_back && each->bytes > 0) {{
      status = {0}MemcpyAsync(each->on_cpu.data, each->on_gpu, (size_t)each->bytes,
                               {0}MemcpyDeviceToHost, ({0}Stream_t)stream);
    }} else if (each->is_written && each->bytes > 0) {{
      status = {0}MemcpyAsync(each->on_gpu, each->on_cpu.data, (size_t)each->bytes,
                               {0}MemcpyHostToDevice, ({0}Stream_t)stream);
    }}
  }}
  const {0}Error_t waited = {0}StreamSynchronize(({0}Stream_t)stream);
  return tenon_check(status == {0}Success ? waited : status);
}}

namespace tenon_cpu {{
extern "C" {{
{2}}}

{3}}}  // namespace tenon_cpu

)";

class CpuFunctionPrinter : public DialectPrinter {
 public:
  CpuFunctionPrinter(c_printer::CUnit& unit, Func function, std::string_view isa)
      : DialectPrinter(unit, function) {
    region().leave = fmt::format("return tenon_fail({}ErrorInvalidValue, tenon_failures[*{}]);",
                                 isa, region().fault);
  }

  std::string print(const std::string& title) {
    std::vector<std::string> params;
    for (const Node param : function_.params()) {
      params.push_back(fmt::format("{} {}", type_of(param), name(param)));
      declared(param);
    }
    const Blank status = blank();
    body(function_.body());
    line("return 0;");
    if (region().can_fail) fill(status, fmt::format("int {}[1] = {{0}};", region().fault));
    return fmt::format("static int {}({}) {{\n{}}}\n\n", title, c_printer::join(params), finish());
  }

 private:
  [[nodiscard]] std::string_view helper_qualifiers() const override { return "static inline"; }

  // Not with the GPU's conversions.
  c_printer::Code scalar_operation(const c_printer::Operation& operation,
                                   const c_printer::Codes& operands) override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call)
    return CPrinter::scalar_operation(operation, operands);
  }

  void allocate(Allocate node) override {
    constexpr int64_t kMostOnStack = 1 << 10;
    const Node data = node.data();
    const DType element = pointee(data);
    if (const int64_t bytes = analysis::constant_bytes(node).value_or(INT64_MAX);
        bytes <= kMostOnStack) {
      line(fmt::format("alignas(16) {} {}[{}];", value_type(element), name(data),
                       std::max<int64_t>(bytes / element.bytes(), 1)));
      return declared(data);
    }
    std::vector<std::string> factors{std::to_string(element.bytes())};
    for (const Node extent : node.extents()) factors.push_back(settled(cast(kInt64, extent)).text);
    const std::string owner = names_.fresh(name(data) + "_bytes");
    line(fmt::format("tenon_cpu_bytes {};", owner));
    const int code =
        unit_.failure(node.location(), fmt::format("there is no memory for '{}'", label_of(data)));
    leave_if(fmt::format("!{}.allocate({{{}}})", owner, c_printer::join(factors)),
             std::to_string(code));
    define(data, fmt::format("({}){}.data", type_of(data), owner));
  }

  void allocate_const(AllocateConst node) override {
    const std::string_view bytes = node.contents().text();
    const std::string table = unit_.numbered("tenon_table", std::string(bytes));
    unit_.declare(table, [&] {
      return fmt::format("alignas(16) static const char {}[] = {};", table,
                         c_printer::c_string(bytes));
    });
    define(node.data(), fmt::format("({}){}", type_of(node.data()), table));
  }
};

}  // namespace

CpuSource print_cpu_functions(const Nodes& functions, std::string_view isa) {
  if (functions.empty()) return {};
  c_printer::CUnit unit(make(Module::kKind, functions), "portable", "c", 0);
  CpuSource source;
  std::string definitions;
  for (const Node function : functions) {
    const At at(function.location());
    const std::string name = unit.names().fresh(function.text());
    source.names[function.text()] = "tenon_cpu::" + name;
    definitions += CpuFunctionPrinter(unit, Func(function), isa).print(name);
  }
  std::string includes;
  for (const std::string& header : unit.includes())
    includes += fmt::format("#include {}\n", header);
  source.text = fmt::format(kCpuPart, isa, includes, unit.declarations(),
                            print_failures(unit, definitions) + definitions);
  return source;
}

}  // namespace tenon::cuda
