// Turns a graph into a func whose parameters are the graph's, then its results. A value that is
// returned is computed straight into its parameter; a reshape is a view. Values of plugins' kinds
// must have been lowered to call_tir, or have plain loops or an expander. What `state.read` gives
// lies in storage that outlasts the call, and is overwritten as soon as it is no longer needed.
#include <fmt/core.h>

#include <tenon/analysis/layout.hpp>
#include <tenon/draft/graph_services.hpp>
#include <tenon/effects.hpp>
#include <tenon/kind_services.hpp>

#include <tenon/draft/kinds/loops.hpp>
#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

// A tensor, or a tuple of values.
struct Value {
  Node type;
  size_t storage = 0;
  std::vector<Value> items;
  Node name;  // the last variable that was bound to it, if any
};

struct Storage {
  Node data;
  Node type;
  Node name;
  Node contents;  // of a constant
  bool is_param = false;
  bool is_declared = false;
  Nodes views;
  bool is_state = false;  // `contents` are then the initial ones
};

// A call whose buffers are chosen once it is known which values are results.
struct Step {
  Node node;  // a call_tir, a statement to keep, or none for a copy of one tensor to another
  std::vector<Value> tensors;
};

class GraphLowering {
 public:
  GraphLowering(Graph graph, Effects& effects) : graph_(graph), effects_(effects) {}

  Node lower() {
    for (const Node param : graph_.params()) add_param(param);
    std::vector<Value> results;
    for (const Node statement : graph_.body()) {
      const At at(statement.location());
      if (statement.is<Return>()) {
        add_tensors(value(statement[0]), results);
      } else if (statement.is<Let>() && statement[0].type().is<TensorType, TupleType>()) {
        bind(statement[0], value(statement[1]));
      } else if (statement.is<Let>() && statement[1].category() == "value") {
        reject(statement[1]);
      } else {
        steps_.push_back({statement, {}});
      }
    }
    for (Value& result : results) detach_from_state(result);
    for (auto& [state, next] : updates_) detach_from_state(next);
    std::vector<int64_t> outputs;
    std::vector<std::pair<Value, Buffer>> copies;
    for (const Value& result : results) {
      const Buffer output = parameter(result, fmt::format("output{}", outputs.size()));
      outputs.push_back(static_cast<int64_t>(params_.size()) - 1);
      const Storage& storage = storages_[result.storage];
      if (storage.is_param || storage.contents) {
        copies.emplace_back(result, output);
      } else {
        adopt(result.storage, output);
      }
    }
    for (const auto& [state, next] : updates_) schedule_update(state, next);
    for (const Step& step : steps_) emit(step);
    for (const auto& [from, to] : copies) copy(view(from), to);

    Draft function(graph_);
    function.kind = Func::kKind;
    function.type = {};
    function.operands = {list(params_), seq(body_)};
    function.attrs.emplace_back("outputs", integer_list(outputs));
    return function.make();
  }

 private:
  [[noreturn]] static void reject(Node node) {
    throw Error(node.location(),
                fmt::format("lower-graph cannot lower '{}': an earlier pass must turn it into "
                            "call_tir on plain tensors",
                            node.kind_name()));
  }

  static void add_tensors(const Value& from, std::vector<Value>& tensors) {
    if (!from.type.is<TupleType>()) tensors.push_back(from);
    for (const Value& item : from.items) add_tensors(item, tensors);
  }

  Value fresh(Node type, Node contents = {}) {
    Value result{type, storages_.size(), {}, {}};
    if (type.is<TupleType>()) {
      for (const Node item : type) result.items.push_back(fresh(item));
    } else if (type.is<TensorType>()) {
      storages_.push_back({{}, type, {}, contents, false, false, {}});
    } else {
      reject(type);
    }
    return result;
  }

  Buffer parameter(const Value& tensor, const std::string& fallback) {
    const bool is_named = tensor.name && named_params_.insert(tensor.name).second;
    const Node plain = buffer(is_named ? tensor.name.text() : std::string_view(fallback),
                              tensor.type[0], tensor.type.dtype());
    params_.push_back(is_named ? plain.with_attr("label", tensor.name.attr("label"))
                                     .with_attr("partial", tensor.name.attr("partial"))
                               : plain);
    return Buffer(params_.back());
  }

  void adopt(size_t index, Buffer param) {
    storages_[index] = {param.data(), storages_[index].type, {}, {}, true, true, {param}};
  }

  void add_param(Node param) {
    const At at(param.location());
    if (param.type().is<DataType, PointerType>()) return params_.push_back(param);

    bind(param, fresh(param.type()));
    std::vector<Value> tensors;
    add_tensors(values_.at(param), tensors);
    for (const Value& tensor : tensors) adopt(tensor.storage, parameter(tensor, "item"));
  }

  void bind(Node variable, Value bound) {
    bound.name = variable;
    if (bound.type.is<TensorType>() && !storages_[bound.storage].name) {
      storages_[bound.storage].name = variable;
    }
    values_[variable] = std::move(bound);
  }

  Value value(Node node) {
    const At at(node.location());
    if (const auto found = values_.find(node); found != values_.end()) return found->second;
    switch (node.kind()) {
      case Blob::kKind: return values_[node] = fresh(node.type(), node);
      case TupleGet::kKind: return value(node[0]).items.at(node[1].integer());
      case Reshape::kKind: return reshaped(node);
      case Tuple::kKind: {
        Value tuple{node.type(), 0, {}, {}};
        for (const Node item : node) tuple.items.push_back(value(item));
        return tuple;
      }
      case CallTir::kKind: {
        Step step{node, {}};
        for (const Node argument : CallTir(node).args()) add_tensors(value(argument), step.tensors);
        check_arguments_are_kept(CallTir(node));
        Value result = fresh(node.type());
        add_tensors(result, step.tensors);
        steps_.push_back(std::move(step));
        return result;
      }
      default: break;
    }
    if (node.is<kinds::state::Read>()) return read_state(node);
    if (node.is<kinds::state::Write>()) return write_state(node);
    const Node expanded = node.kind() >= TENON_CORE_KIND_COUNT ? expand(node) : Node();
    if (!expanded || expanded.kind() == node.kind()) reject(node);
    return value(expanded);
  }

  Value reshaped(Node node) {
    const size_t storage = value(node[0]).storage;
    const Node check = analysis::check_equal(analysis::element_count(shape_of(node)),
                                             analysis::element_count(shape_of(node[0])),
                                             "a reshape must keep the number of elements");
    if (check) steps_.push_back({check, {}});
    return {node.type(), storage, {}, {}};
  }

  Value read_state(Node node) {
    if (!equal(node.type(), node[0].type())) throw Error("state.read must have its blob's type");
    Value state = fresh(node.type(), node[0]);
    storages_[state.storage].is_state = true;
    return state;
  }

  Value write_state(Node node) {
    const Value state = value(node[0]);
    if (!equal(node.type(), state.type) || !equal(node[1].type(), state.type) ||
        !state.type.is<TensorType>() || !storages_[state.storage].is_state) {
      throw Error("state.write needs a state.read, and a value of the same type");
    }
    std::erase_if(updates_, [&](const auto& each) { return each.first.storage == state.storage; });
    return updates_.emplace_back(state, value(node[1])).second;
  }

  // What must outlive its state's update is copied first.
  void detach_from_state(Value& tensor) {
    if (!storages_[tensor.storage].is_state) return;
    const Value state = tensor;
    tensor.storage = fresh(tensor.type).storage;
    steps_.insert(steps_.begin(), {{}, {state, tensor}});
  }

  // The next value is computed straight into the state if nothing needs the old one by then.
  void schedule_update(const Value& state, const Value& next) {
    const auto mentions = [](const Value& wanted) {
      return [storage = wanted.storage](const Step& step) {
        return std::any_of(step.tensors.begin(), step.tensors.end(),
                           [&](const Value& each) { return each.storage == storage; });
      };
    };
    const auto released = std::find_if(steps_.rbegin(), steps_.rend(), mentions(state)).base();
    const auto made = std::find_if(steps_.begin(), steps_.end(), mentions(next));
    const Storage& source = storages_[next.storage];
    if (made == steps_.end() || made < released) {
      steps_.insert(released, {{}, {next, state}});
    } else if (source.is_param || source.contents ||
               !moved_.emplace(next.storage, state.storage).second) {
      steps_.insert(made + 1, {{}, {next, state}});
    }
  }

  // Values are immutable: one may be a constant, the caller's input, or needed again.
  void check_arguments_are_kept(CallTir call) {
    const Func callee(effects_.callee_of(call));
    const Nodes params = callee.params().operands();
    const auto end = params.begin() + static_cast<std::ptrdiff_t>(call.args().size());
    visit(callee.body(), [&](Node node) {
      if (!node.is<Store>()) return !node.is<Let, Evaluate, Buffer>();
      for (const Node owner : effects_.owners(node[0])) {
        const auto written = std::find_if(params.begin(), end, [&](Node param) {
          return (param.is<Buffer>() ? Buffer(param).data() : param) == owner;
        });
        if (written == end) continue;
        throw Error(node.location(),
                    fmt::format("'{}' writes '{}', which call_tir hands it as an input",
                                callee.text(), written->text()));
      }
      return false;
    });
  }

  // Declares the storage and the view where they are first needed.
  Buffer view(const Value& tensor) {
    const auto moved = moved_.find(tensor.storage);
    Storage& storage = storages_[moved != moved_.end() ? moved->second : tensor.storage];
    const DType dtype = tensor.type.dtype();
    const std::string_view name = storage.name ? storage.name.text() : "tensor";
    if (!storage.is_declared) {
      storage.is_declared = true;
      storage.data = var(name, pointer_type(dtype, storage.is_state ? "state" : "global"))
                         .with_attr("label", storage.name.attr("label"));
      const Node annotations =
          storage.is_state ? map({{"initial_state", storage.contents}}) : Node();
      body_.push_back(storage.contents && !storage.is_state
                          ? make(AllocateConst::kKind, {storage.data, storage.contents})
                          : make(Allocate::kKind, {storage.data, storage.type[0]},
                                 {{"annotations", annotations}}));
    }
    for (const Node known : storage.views) {
      if (equal(shape_of(known), tensor.type[0])) return Buffer(known);
    }
    const Buffer result =
        buffer_over(storage.data, tensor.name ? tensor.name.text() : name, tensor.type[0], dtype);
    storage.views.push_back(result);
    body_.push_back(decl_buffer(result));
    return result;
  }

  void emit(const Step& step) {
    if (!step.node) {
      const Buffer from = view(step.tensors[0]);
      return copy(from, view(step.tensors[1]));
    }
    const At at(step.node.location());
    const CallTir call(step.node);
    if (!call) return body_.push_back(step.node);
    const Func callee(effects_.callee_of(call));
    Nodes operands{call.callee()};
    for (const Value& tensor : step.tensors) operands.push_back(view(tensor));
    for (const Node scalar : call.scalars()) {
      operands.push_back(cast(callee.params()[operands.size() - 1].dtype(), scalar));
    }
    body_.push_back(evaluate(make(Call::kKind, operands, call.attrs(), data_type(callee.dtype()))));
  }

  void copy(Buffer from, Buffer to) {
    const Node count = analysis::span_of(to);
    const Buffer source = buffer_over(from.data(), from.text(), list({count}), to.dtype());
    const Buffer target = buffer_over(to.data(), to.text(), list({count}), to.dtype());
    const Node index = var("i", count.dtype());
    body_.insert(body_.end(), {decl_buffer(source), decl_buffer(target),
                               for_loop(index, integer(0, count.dtype()), count,
                                        store(target, {index}, load(source, {index})))});
  }

  Graph graph_;
  Effects& effects_;
  std::unordered_map<Node, Value> values_;
  std::unordered_set<Node> named_params_;
  std::vector<Storage> storages_;
  std::vector<Step> steps_;
  std::vector<std::pair<Value, Value>> updates_;  // states, and their next values
  std::unordered_map<size_t, size_t> moved_;      // storage that is a state's after all
  Nodes params_;
  Nodes body_;
};

}  // namespace

Node lower_graph(Node module) {
  if (std::none_of(module.begin(), module.end(), [](Node each) { return each.is<Graph>(); })) {
    return module;
  }
  module = tensors::with_plain_nests(module);
  Effects effects(module);
  return map_operands(module, [&](Node function) {
    const At at(function.location());
    return function.is<Graph>() ? GraphLowering(Graph(function), effects).lower() : function;
  });
}

}  // namespace tenon::loops
