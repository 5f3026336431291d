// Makes each kernel a func of its own, and leaves a `cuda.launch` in its place. A kernel takes
// pointers, then scalars; the views and values that it needs from the host, it derives again. Code
// that stays on the CPU becomes such a func too.
#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/draft/cpu_code.hpp>
#include <tenon/draft/function_names.hpp>
#include <tenon/effects.hpp>
#include <unordered_set>

#include "cuda/cpu_functions.hpp"
#include "cuda/kinds.hpp"
#include "cuda/passes.hpp"

namespace tenon::cuda {
namespace {

class Splitter {
 public:
  Splitter(Node module, Func host, FunctionNames& names, Nodes& kernels)
      : host_(host), effects_(module), names_(names), kernels_(kernels) {
    for (const Node param : host.params()) {
      inputs_.push_back(param.is<Buffer>() ? param[0] : param);
      if (!param.is<Buffer>()) continue;
      derived_.push_back(decl_buffer(param));
      storages_[param[0]] = param;
    }
    extents_ = symbols_of(host.params().operands());
    for (const Node symbol : extents_) {
      if (std::count(inputs_.begin(), inputs_.end(), symbol) == 0) inputs_.push_back(symbol);
    }
  }

  Node operator()(Node node) {
    const At at(node.location());
    if (node.is<Buffer>()) return node;
    if (node.is<LaunchThread>()) return launch(gpu::Kernel(node));
    if (gpu::is_on_cpu(node)) return call_on_cpu(node);
    if (node.is<Load, Store>()) {
      throw Error(
          fmt::format("'{}' is accessed outside any kernel: bind the loops around this to blockIdx "
                      "or threadIdx",
                      node[0].text()));
    }
    if (node.is<For, Allocate>()) inputs_.push_back(node[0]);
    if (node.is<Allocate>()) storages_[node[0]] = node;
    if (node.is<Let, DeclBuffer, AllocateConst>()) derived_.push_back(node);
    if (node.is<Let>() && !node[0].dtype().is_handle())
      values_[node[0]] = substitute(node[1], values_);
    return map_operands(node, *this);
  }

 private:
  Node launch(const gpu::Kernel& kernel) {
    Nodes tags;
    Nodes values;
    Substitution opened;
    for (const LaunchThread axis : kernel.axes) {
      if (!axis) continue;
      tags.push_back(axis.thread());
      values.push_back(axis.extent());
    }
    Attrs attrs;
    if (const Allocate region = region_of(kernel)) {
      tags.push_back(str(kSizeTag));
      values.push_back(region.extents()[0]);
      attrs.emplace_back("buffers", region.annotations().attr("buffers"));
      opened[region] = region.with_attr("annotations", {});
    }
    attrs.emplace_back("launch_param_tags", list(tags));

    const Node body =
        with_open_extents(kernel.with_body(with_derived(substitute(kernel.body, opened))));
    const Nodes params = inputs_of(body);
    const auto [reads, writes] = pointers_by_access(params, kernel.root);
    std::vector<int64_t> extents;
    for (size_t index = 0; index < params.size(); ++index) {
      if (std::ranges::count(extents_, params[index]) != 0) extents.push_back(index);
    }
    const std::string name = names_.fresh(fmt::format("{}_kernel", host_.text()));
    const Node description =
        map({{"launch_param_tags", list(tags)}, {"extent_params", integer_list(extents)}});
    kernels_.push_back(make(Func::kKind, {list(params), body},
                            {{"attrs", description}, {"hidden", boolean(true)}}, {}, name));
    return make(find_kind(kLaunch),
                {global(name), list(params), list(values), list(reads), list(writes)}, attrs);
  }

  Node call_on_cpu(Node node) {
    const Node body = with_derived(node[0]);
    const Nodes params = inputs_of(body);
    const auto [reads, writes] = pointers_by_access(params, node);
    Nodes bytes;
    for (const Node param : params) {
      if (param.dtype().is_handle()) bytes.push_back(bytes_at(param));
    }
    const std::string name = names_.fresh(fmt::format("{}_on_cpu", node.attr("name").text()));
    const Attrs attrs{{"attrs", map({{kOnCpuKey, boolean(true)}})}, {"hidden", boolean(true)}};
    kernels_.push_back(make(Func::kKind, {list(params), body}, attrs, {}, name));
    return make(find_kind(gpu::kCallOnCpu),
                {global(name), list(params), list(bytes), list(reads), list(writes)});
  }

  [[nodiscard]] Node bytes_at(Node pointer) const {
    const auto found = storages_.find(pointer);
    if (found == storages_.end())
      throw Error(fmt::format("'{}' has no size, so the CPU can have no copy", pointer.text()));
    const Node storage = found->second;  // both kinds have their extents second
    const DType element = storage.is<Buffer>() ? storage.dtype() : pointee(pointer);
    return binary<Max>(analysis::element_count(storage[1]), 0) * element.bytes();
  }

  // The code, after the host's declarations that it needs.
  [[nodiscard]] Node with_derived(Node body) const {
    std::unordered_set<Node> used;
    const auto note = [&](Node code) { visit(code, [&](Node node) { used.insert(node); }); };
    note(body);
    for (auto each = derived_.rbegin(); each != derived_.rend(); ++each) {
      if (!used.contains((*each)[0])) continue;
      note(*each);
      body = seq({*each, body});
    }
    return body;
  }

  [[nodiscard]] Nodes inputs_of(Node body) const {
    std::unordered_set<Node> used;
    visit(body, [&](Node node) {
      if (node.is<Var>()) used.insert(node);
    });
    Nodes params;
    for (const bool pointers : {true, false}) {
      for (const Node input : inputs_) {
        if (used.contains(input) && input.dtype().is_handle() == pointers) params.push_back(input);
      }
    }
    return params;
  }

  // Those that the code only reads, and those that it writes.
  std::pair<Nodes, Nodes> pointers_by_access(const Nodes& params, Node code) {
    Effects::Touched touched = effects_.of(code);
    Nodes reads;
    Nodes writes;
    for (const Node param : params) {
      if (param.dtype().is_handle())
        ((touched[param] & kWrite) != 0 ? writes : reads).push_back(param);
    }
    return {reads, writes};
  }

  static Allocate region_of(const gpu::Kernel& kernel) {
    Allocate region;
    visit(kernel.body, [&](Node node) {
      if (!node.is<Allocate>() || analysis::scope_of(node[0]) != "shared.dyn") return;
      if (region || pointee(node[0]) != kUInt8 || node[1].size() != 1) {
        throw Error(node.location(),
                    "a kernel has one region of dynamic shared bytes: run merge-shared first");
      }
      region = Allocate(node);
    });
    return region;
  }

  [[nodiscard]] Node with_open_extents(Node launch) const {
    const Node body = launch[2];
    const bool is_chain = body.size() == 1 && body[0].is<LaunchThread>();
    return launch.with_operands(
        {launch[0], substitute(launch[1], values_), is_chain ? with_open_extents(body[0]) : body});
  }

  Func host_;
  Effects effects_;
  FunctionNames& names_;
  Nodes& kernels_;
  Nodes inputs_;
  Nodes extents_;
  Nodes derived_;
  Substitution values_;
  Substitution storages_;  // for each pointer among the inputs, its buffer or its allocation
};

}  // namespace

Node split_kernels(Node module) {
  FunctionNames names(module);
  Nodes kernels;
  Nodes functions;
  for (const Node function : module) {
    const Func host(function);
    const Node attrs = function.attr("attrs");
    const bool is_host = host && !attrs.attr("launch_param_tags") && !attrs.attr(kOnCpuKey);
    if (!is_host) {
      functions.push_back(function);
      continue;
    }
    const Func gathered = gpu::gather_kernels(host);
    functions.push_back(Splitter(module, host, names, kernels)(gathered));
    // Kernels that came compiled, or were split before, are not there to be counted.
    const bool was_split = contains(host, [](Node node) { return node.kind_name() == kLaunch; });
    if (function == entry_of(module) && !was_split) report_work(gathered);
  }
  functions.insert(functions.end(), kernels.begin(), kernels.end());
  return module.with_operands(functions);
}

}  // namespace tenon::cuda
