// In HIP, NVIDIA's own instructions are printed as their expansions, over groups of 32 lanes.
#include "cuda/printer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <tenon/analysis/pools.hpp>
#include <tenon/effects.hpp>

#include <tenon/draft/gpu_kernels.hpp>
#include "cuda/kinds.hpp"

namespace tenon::cuda {
namespace {

namespace simt = gpu::simt;
using c_printer::call_code;
using c_printer::Code;
using c_printer::Codes;
using c_printer::is_half;

class KernelPrinter : public DialectPrinter {
 public:
  KernelPrinter(c_printer::CUnit& unit, Func kernel) : DialectPrinter(unit, kernel) {
    region().leave = is_hip() ? "__builtin_trap();" : "__trap();";
    visit(kernel, [&](Node node) {
      const std::string_view kind = node.kind_name();
      if (kind != kFillFragment && kind != kLoadMatrix && kind != kStoreMatrix) return;
      const At at(node.location());
      const Fragment use(node);
      Fragment& known = fragments_.emplace(use.data, use).first->second;
      const bool has_layout = use.role != "accumulator" && kind == kLoadMatrix;
      if (has_layout && laid_out_.insert(use.data).second) known.is_row_major = use.is_row_major;
      if (known.m != use.m || (has_layout && known.is_row_major != use.is_row_major)) {
        throw Error(fmt::format("'{}' is used with two shapes or layouts", use.data.text()));
      }
    });
  }

  std::string print(const std::string& title) {
    const std::vector<Access> accesses =
        Effects(make(Module::kKind, {function_})).of_params(function_);
    std::vector<std::string> params;
    for (const Node param : function_.params()) {
      const bool is_input = param.dtype().is_handle() && (accesses[params.size()] & kWrite) == 0;
      params.push_back(
          fmt::format("{}{} {}", type_of(param), is_input ? " __restrict__" : "", name(param)));
      declared(param);
    }
    for (const int64_t index : function_.attr("attrs").attr("extent_params").integers()) {
      bounds_.bind_counter(function_.params()[index], integer(0),
                           integer(function_.params()[index].dtype().bits < 64 ? int64_t{1} << 31
                                                                               : int64_t{1} << 48));
    }
    const gpu::Kernel kernel(function_.body()[0]);
    const Blank status = blank();
    gpu::LaunchExtents known{};  // the launcher checks the others
    for (size_t axis = 0; axis < known.size(); ++axis)
      known[axis] = kernel.extent(axis).constant().value_or(1);
    const At at(kernel.root.location());
    gpu::check_launch(known, is_hip() ? gpu::kHipLimits : gpu::kCudaLimits);
    Node threads = integer(1, kInt64);
    for (size_t axis = 0; axis < kernel.axes.size(); ++axis) {
      if (!kernel.axes[axis]) continue;
      define(kernel.axes[axis].var(), std::string(gpu::kThreadTags[axis]));
      bounds_.enter(kernel.axes[axis]);
      if (axis >= gpu::kFirstThreadAxis) threads = threads * cast(kInt64, kernel.extent(axis));
    }
    body(kernel.body);
    if (region().can_fail)
      fill(status, fmt::format("[[maybe_unused]] int {}[1] = {{0}};", region().fault));
    // Unless it is told that one block on a multiprocessor will do, ptxas spills to fit more.
    const std::string bounds =
        fmt::format("__launch_bounds__({}{}) ", threads.integer(), is_hip() ? "" : ", 1");
    return fmt::format("extern \"C\" __global__ void {}{}({}) {{\n{}}}\n\n",
                       threads.constant() > 0 ? bounds : "", title, c_printer::join(params),
                       finish());
  }

 private:
  void statement(Node node) override {
    const At at(node.location());
    const std::string_view kind = node.kind_name();
    if (node.is<Return>()) {
      line("return;");
    } else if (node.is<StorageSync>()) {
      barrier(node);
    } else if (kind == simt::kCopy && is_hip()) {
      line(fmt::format("if ({0}) memcpy({1}, {2}, {3}); else memset({1}, 0, {3});",
                       settled(node[3]).text, settled(node[0]).text, settled(node[1]).text,
                       node[2].integer()));
    } else if (kind == simt::kAligned ||
               (is_hip() && (kind == simt::kCommit || kind == simt::kWait))) {
      return;
    } else if (const std::string text = is_hip() ? "" : instruction(node); !text.empty()) {
      line(text + ";");
    } else {
      DialectPrinter::statement(node);
    }
  }

  void barrier(Node node) {
    if (gpu::is_block_barrier(node)) return line("__syncthreads();");
    if (node[0].text() != "warp")
      throw Error(fmt::format("there is no barrier for the scope '{}'", node[0].text()));
    line(is_hip() ? "__threadfence_block();" : "__syncwarp();");
  }

  // Empty unless the statement is one of NVIDIA's.
  std::string instruction(Node node) {
    const std::string_view kind = node.kind_name();
    const auto at = [&](size_t pointer) {
      Code base = pointer_as(node[pointer], offset_unit(node, node[pointer]));
      if (node[pointer + 1].constant() == 0) return base;
      return *c_printer::infix_code(Add::kKind, base, settled(node[pointer + 1]));
    };
    if (kind == kMma) return call_code(declare_mma(unit_, node), {at(11), at(7), at(9)}).text;
    if (kind == kLdmatrix) return call_code(declare_ldmatrix(unit_, node), {at(4), at(6)}).text;
    if (kind == kCpAsync) {
      Codes arguments{at(1), at(3)};
      if (node[6]) arguments.push_back(settled(node[6]));
      return call_code(declare_cp_async(unit_, node), arguments).text;
    }
    if (kind == kCommitGroup) return R"(asm volatile("cp.async.commit_group;" ::: "memory"))";
    if (kind == kWaitGroup)
      return fmt::format(R"(asm volatile("cp.async.wait_group {};" ::: "memory"))",
                         node[0].integer());
    if (kind == kWmma) {
      return call_code("wmma::mma_sync", {fragment(node[0], node[1]), fragment(node[2], node[3]),
                                          fragment(node[4], node[5]), fragment(node[6], node[7])})
          .text;
    }
    if (kind == kFillFragment) {
      const DType element = pointee(node[0]);
      const Code value = settled(cast(element.is_float() ? kFloat32 : element, node[5]));
      return call_code("wmma::fill_fragment",
                       {fragment(node[0], node[4]), call_code(fragment_type(element), {value})})
          .text;
    }
    return kind == kLoadMatrix || kind == kStoreMatrix ? matrix_transfer(node) : "";
  }

  std::string matrix_transfer(Node node) {
    const Fragment use(node);
    Codes arguments{
        fragment(node[0], node[4]),
        {fmt::format("({}*){}", fragment_type(pointee(use.data)), settled(node[5]).as())},
        settled(node[6])};
    if (use.role == "accumulator")
      arguments.push_back({use.is_row_major ? "wmma::mem_row_major" : "wmma::mem_col_major"});
    if (node.kind_name() == kLoadMatrix) return call_code("wmma::load_matrix_sync", arguments).text;
    std::swap(arguments[0], arguments[1]);
    return call_code("wmma::store_matrix_sync", arguments).text;
  }

  Code fragment(Node data, Node index) {
    if (!fragments_.contains(data))
      throw Error("this is not a fragment that is filled, loaded or stored");
    return {fmt::format("{}[{}]", name(data), settled(index).text)};
  }

  std::string fragment_type(DType element) {
    if (element == kBFloat16) unit_.include("<cuda_bf16.h>");
    return element == kFloat16    ? "half"
           : element == kBFloat16 ? "__nv_bfloat16"
                                  : value_type(element);
  }

  Code expression(Node node) override {
    if (node.kind() < TENON_CORE_KIND_COUNT) {
      if (node.is<Var>() && !is_hip() && fragments_.contains(node)) {
        throw Error(fmt::format("only the wmma operations can use the fragment '{}'", node.text()));
      }
      return node.is<CallExtern>() ? device_function(CallExtern(node))
                                   : DialectPrinter::expression(node);
    }
    const std::string_view kind = node.kind_name();
    if (kind == simt::kLane) return {"TENON_LANE"};
    if (kind == simt::kActive) return {is_hip() ? "0xffffffffu" : "__activemask()"};
    if (kind == simt::kExchange) {
      const Node lanes = cast(kInt32.with_lanes(node[1].dtype().lanes), node[1]);
      return call_code(fmt::format("{}<{}>", declare_exchange(unit_), value_type(node.dtype())),
                       {call_code(value_type(node[0].dtype()), {operand(node[0])}), operand(lanes),
                        operand(node[2])});
    }
    if (!kind.starts_with(kShuffle) || is_hip() || node.dtype().lanes != 1 ||
        node.dtype().bits < 32) {
      return DialectPrinter::expression(node);
    }
    return call_code(fmt::format("__shfl{}_sync", kind.substr(kShuffle.size())),
                     {operand(node[0]), operand(node[1]), operand(node[2]), operand(node[3])});
  }

  // CUDA's own functions, such as atomicAdd, are declared already and are overloaded by type.
  Code device_function(CallExtern node) {
    if (!c_printer::is_c_identifier(node.name().text())) {
      throw Error(
          fmt::format("{} is not the name of a function", c_printer::c_string(node.name().text())));
    }
    Codes arguments;
    for (const Node argument : node.args()) arguments.push_back(operand(argument));
    return call_code(node.name().text(), arguments);
  }

  void allocate(Allocate node) override {
    const Node data = node.data();
    const std::string_view scope = analysis::scope_of(data);
    if (scope == "shared.dyn") {
      line(fmt::format("extern __shared__ __align__(128) uint8_t {}[];", name(data)));
      return declared(data);
    }
    const std::optional<int64_t> bytes = analysis::constant_bytes(node);
    if (!bytes)
      throw Error(fmt::format("'{}' needs a constant size, or the scope shared.dyn", data.text()));
    const int64_t count = std::max<int64_t>(*bytes / pointee(data).bytes(), 1);
    if (fragments_.contains(data) && !is_hip())
      return allocate_fragments(fragments_.at(data), count);
    const bool is_shared = gpu::is_shared(scope);
    const auto alignment = std::min<uint64_t>(std::bit_ceil<uint64_t>(*bytes), is_shared ? 32 : 16);
    line(fmt::format("{}{}{} {}[{}];", is_shared ? "static __shared__ " : "",
                     count > 1 ? fmt::format("__align__({}) ", alignment) : "",
                     value_type(pointee(data)), name(data), count));
    declared(data);
  }

  void allocate_fragments(const Fragment& use, int64_t elements) {
    unit_.include("<mma.h>");
    unit_.declare("wmma", [] { return "namespace wmma = nvcuda::wmma;"; });
    const std::string_view layout = use.role == "accumulator" ? ""
                                    : use.is_row_major        ? ", wmma::row_major"
                                                              : ", wmma::col_major";
    line(fmt::format("wmma::fragment<wmma::{}, {}, {}, {}, {}{}> {}[{}];", use.role, use.m, use.n,
                     use.k, fragment_type(pointee(use.data)), layout, name(use.data),
                     std::max<int64_t>(elements / (use.rows * use.columns), 1)));
  }

  void allocate_const(AllocateConst node) override {
    const std::string_view bytes = node.contents().text();
    const std::string table = unit_.numbered("tenon_constant", std::string(bytes));
    unit_.declare(table, [&] {
      return fmt::format("static __device__ const __align__(32) char {}[] = {};", table,
                         c_printer::c_string(bytes));
    });
    define(node.data(), fmt::format("({}){}", type_of(node.data()), table));
  }

  std::unordered_map<Node, Fragment> fragments_;
  std::unordered_set<Node> laid_out_;
};

}  // namespace

DialectPrinter::DialectPrinter(c_printer::CUnit& unit, Func function) : CPrinter(unit, function) {
  visit(function, [&](Node node) {
    // The buffers in the shared region take turns only across barriers.
    const bool is_view = node.is<Buffer>() && pointee(node[0]).scalar() != node.dtype().scalar();
    const bool is_alias = node.is<Let>() &&
                          pointee(node[0]).scalar() != pointee(node[1]).scalar() &&
                          pointee(node[1]) != kUInt8;
    has_other_views_ = has_other_views_ || is_view || is_alias;
  });
}

std::string DialectPrinter::value_type(DType dtype) {
  if (dtype.lanes == 1) return scalar_type(dtype);
  std::string type = "tenon_" + dtype.name();
  unit_.declare(type, [&] {
    return fmt::format("struct __align__({}) TENON_ALIAS {} {{ {} lane[{}]; }};",
                       std::min<int64_t>(dtype.bytes() & -dtype.bytes(), 16), type,
                       scalar_type(dtype), dtype.lanes);
  });
  return type;
}

std::string DialectPrinter::memory_type(DType dtype) {
  return has_other_views_ ? CPrinter::memory_type(dtype) : value_type(dtype);
}

// C++ has no compound literals.
std::string DialectPrinter::vector_of(DType dtype, const std::vector<std::string>& lanes) {
  return dtype.lanes == 1 ? lanes.at(0) : value_type(dtype) + "{{" + c_printer::join(lanes) + "}}";
}

Code DialectPrinter::call(Call node) {
  throw Error(fmt::format("the call of '{}' has a result, which CUDA code cannot use yet",
                          node.callee().text()));
}

Code DialectPrinter::widened(DType from, const Code& value) {
  if (from != kFloat16)
    return CPrinter::scalar_operation({Cast::kKind, kFloat32, from, false, {}}, {value});
  unit_.include(is_hip() ? "<hip/hip_fp16.h>" : "<cuda_fp16.h>");
  return {fmt::format("__half2float(__ushort_as_half({}))", value.text)};
}

Code DialectPrinter::narrowed(DType to, const Code& value) {
  if (!is_half(to) || (to == kBFloat16 && is_hip())) {
    return CPrinter::scalar_operation({Cast::kKind, to, kFloat32, false, {}}, {value});
  }
  unit_.include(to == kBFloat16 ? "<cuda_bf16.h>"
                : is_hip()      ? "<hip/hip_fp16.h>"
                                : "<cuda_fp16.h>");
  return {fmt::format("__{0}_as_ushort(__float2{0}({1}))", to == kBFloat16 ? "bfloat16" : "half",
                      value.text)};
}

// A 16-bit float is held as its bits. The GPU's conversions serve where they round only once.
Code DialectPrinter::scalar_operation(const c_printer::Operation& operation,
                                      const Codes& operands) {
  const DType from = operation.operand;
  if (operation.kind == Fma::kKind && !is_half(from))
    return call_code(from.bits == 32 ? "fmaf" : "fma", operands);
  const bool fits_float = from == kFloat32 || from.bits <= 16;
  if (operation.kind == Select::kKind || !fits_float ||
      !(is_half(from) || is_half(operation.result))) {
    return CPrinter::scalar_operation(operation, operands);
  }
  Codes wide;
  for (const Code& code : operands) wide.push_back(widened(from, code));
  if (operation.kind == Cast::kKind) return narrowed(operation.result, wide[0]);
  const bool compares = operation.result.is_bool();
  const Code result =
      scalar_operation({operation.kind, compares ? kBool : kFloat32, kFloat32, false, {}}, wide);
  return compares ? result : narrowed(operation.result, result);
}

std::string print_kernel(c_printer::CUnit& unit, Func kernel, const std::string& name) {
  const At at(kernel.location());
  return KernelPrinter(unit, kernel).print(name);
}

}  // namespace tenon::cuda
