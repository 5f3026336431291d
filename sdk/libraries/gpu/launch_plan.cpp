#include <tenon/draft/launch_plan.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <tenon/analysis/bounds.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/scalars.hpp>

#include <tenon/draft/rounding.hpp>

namespace tenon::gpu {
namespace {

Node tagged(std::string_view tag, size_t number) {
  return list({str(tag), integer(static_cast<int64_t>(number))});
}

class Describer {
 public:
  Describer(Func entry, const Workspace& workspace,
            const std::function<std::string(Node)>& kernel_name, Node constants,
            const Nodes& cpu_functions)
      : kernel_name_(kernel_name), cpu_functions_(cpu_functions) {
    const Nodes symbols = symbols_of(entry.params().operands());
    for (size_t index = 0; index < symbols.size(); ++index)
      known_[symbols[index]] = tagged("extent", index);
    for (size_t index = 0; index < entry.params().size(); ++index) {
      const Node param = entry.params()[index];
      known_[param.is<Buffer>() ? param[0] : param] =
          tagged(param.is<Buffer>() ? "tensor" : "scalar", index);
    }
    for (size_t count = 0; const Node statement : workspace.sizes) {
      const At at(statement.location());
      sizes.push_back(statement.is<Let>() ? map({{"size", value(statement[1])}}) : step(statement));
      if (statement.is<Let>()) known_[statement[0]] = tagged("size", count++);
    }
    for (const auto& [pointer, offset] : workspace.offsets)
      known_[pointer] = list({str("workspace"), value(offset)});
    for (const State::Piece& piece : workspace.state.pieces)
      known_[piece.pointer] = tagged("state", piece.offset);
    if (constants) known_[constants] = tagged("constants", 0);
  }

  Nodes sizes;

  Node value(Node node) {
    if (node.is<Int>()) return integer(node.integer());
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    if (node.is<Var>())
      throw Error(fmt::format("the value of '{}' is not known where it is needed for a launch",
                              node.text()));
    const auto is_whole = [](Node each) {
      return each.dtype().is_integer() || each.dtype().is_bool();
    };
    const bool is_known = (node.kind() >= Add::kKind && node.kind() <= ShiftRight::kKind) ||
                          node.is<Cast, Select, IfThenElse>();
    if (!is_known || !is_whole(node) || !std::all_of(node.begin(), node.end(), is_whole)) {
      throw Error(
          fmt::format("outside kernels only integer arithmetic runs, and this is a {} of {}",
                      node.kind_name(), node[0].dtype().name()));
    }
    Nodes items{str(node.kind_name()), str(node.dtype().name())};
    for (const Node operand : node) items.push_back(value(operand));
    return list(items);
  }

  Node steps(Node statements) {
    Nodes all;
    for (const Node statement : statements) {
      const At at(statement.location());
      const Node described = step(statement);
      for (const Node each : described.is<Map>() ? Nodes{described} : described.operands())
        all.push_back(each);
    }
    return list(all);
  }

 private:
  Node step(Node node) {
    if (node.kind_name() == kLaunch) return launch(node);
    if (node.kind_name() == kCallOnCpu) return call_on_cpu(node);
    if (node.is<Attr>()) return steps(Attr(node).body());
    if (node.is<If>())
      return map({{"if", value(node[0])}, {"then", steps(node[1])}, {"else", steps(node[2])}});
    if (node.is<Assert>()) return map({{"assert", value(node[0])}, {"message", node[1]}});
    if (node.is<For>()) {
      known_[node[0]] = tagged("counter", depth_++);
      const Node result =
          map({{"for", list({value(node[1]), value(node[2])})}, {"body", steps(node[3])}});
      --depth_;
      return result;
    }
    if (node.is<Let>() && (node[0].dtype().is_integer() || node[0].dtype().is_bool()))
      known_[node[0]] = value(node[1]);
    if (node.is<Let, Allocate, AllocateConst, DeclBuffer>() ||
        (node.is<Evaluate>() && node[0].is<Int>()))
      return {};
    throw Error(fmt::format("a '{}' cannot run outside a kernel", node.kind_name()));
  }

  Node values(Node items) {
    return map_operands(items, [&](Node item) { return value(item); });
  }

  Node call_on_cpu(Node node) {
    const auto function = std::ranges::find(cpu_functions_, node[0].text(), &Node::text);
    if (function == cpu_functions_.end())
      throw Error(
          "this back end runs no function on the CPU: set bind-threads.cpu_functions=false");
    Nodes tensors;
    for (const Node bytes : node[2]) {
      const bool is_written = std::ranges::count(node[4], node[1][tensors.size()]) != 0;
      tensors.push_back(map({{"bytes", value(bytes)}, {"written", boolean(is_written)}}));
    }
    return map({{"cpu", integer(function - cpu_functions_.begin())},
                {"args", values(node[1])},
                {"tensors", list(tensors)}});
  }

  Node launch(Node node) {
    Nodes buffers;
    for (const Node row : node.attr("buffers"))
      buffers.push_back(row.with_operand(1, value(row[1])));
    return map({{"launch", str(kernel_name_(node[0]))},
                {"args", values(node[1])},
                {"values", values(node[2])},
                {"launch_param_tags", node.attr("launch_param_tags")},
                {"buffers", list(buffers)}});
  }

  const std::function<std::string(Node)>& kernel_name_;
  const Nodes& cpu_functions_;
  Substitution known_;
  size_t depth_ = 0;
};

analysis::Wide apply(std::string_view kind, analysis::Wide a, analysis::Wide b) {
  if (kind == "cast") return a;
  if (kind == "not") return a == 0;
  if (kind == "bitwise_not") return ~a;
  if (kind.ends_with("div") || kind.ends_with("mod")) {
    if (b == 0) throw Error({}, "division by zero");
    const analysis::Wide quotient = kind.starts_with("floor") ? analysis::floor_div(a, b) : a / b;
    return kind.ends_with("div") ? quotient : a - quotient * b;
  }
  if (kind.starts_with("shift")) {
    if (b < 0 || b > 63) throw Error({}, "shift past the width");
    return kind == "shift_left" ? a << b : a >> b;
  }
  const std::pair<std::string_view, analysis::Wide> results[] = {
      {"add", a + b},          {"sub", a - b},          {"mul", a * b},
      {"min", std::min(a, b)}, {"max", std::max(a, b)}, {"eq", a == b},
      {"ne", a != b},          {"lt", a < b},           {"le", a <= b},
      {"gt", a > b},           {"ge", a >= b},          {"and", a & b},
      {"or", a | b},           {"bitwise_and", a & b},  {"bitwise_or", a | b},
      {"bitwise_xor", a ^ b}};
  for (const auto& [name, result] : results) {
    if (name == kind) return result;
  }
  throw Error({}, fmt::format("the launch plan has an unknown operation, '{}'", kind));
}

Launch launch_of(Node step, const HostValues& values) {
  Launch launch;
  launch.step = step;
  launch.kernel = step.attr("launch").text();
  size_t next = 0;
  for (const Node tag : step.attr("launch_param_tags")) {
    const int meaning = meaning_of_tag(tag.text());
    if (meaning == kCooperative) launch.is_cooperative = true;
    if (meaning > kSharedBytes) continue;
    const int64_t value = values.evaluate(step.attr("values")[next++]);
    (meaning == kSharedBytes ? launch.shared_bytes : launch.extents[meaning]) = value;
  }
  return launch;
}

uint64_t cell_of(Node argument, const HostValues& values, const Addresses& addresses) {
  const std::string_view source = argument[0].text();
  if (source == "workspace") return addresses.workspace + values.evaluate(argument[1]);
  if (source == "state" || source == "constants") {
    const std::optional<uint64_t> start = source == "state" ? addresses.state : addresses.constants;
    if (!start) throw Error({}, fmt::format("this device keeps no {} between calls", source));
    return *start + values.evaluate(argument[1]);
  }
  if (source == "tensor" && static_cast<size_t>(argument[1].integer()) < addresses.tensors.size())
    return addresses.tensors[argument[1].integer()];
  return values.evaluate(argument);
}

CpuCall cpu_call_of(Node step, const HostValues& values, const Addresses& addresses) {
  CpuCall call{static_cast<uint64_t>(step.attr("cpu").integer()), {}, {}};
  for (const Node argument : step.attr("args"))
    call.arguments.push_back(cell_of(argument, values, addresses));
  for (const Node tensor : step.attr("tensors"))
    call.tensors.push_back(
        {values.evaluate(tensor.attr("bytes")), tensor.attr("written").integer() != 0});
  if (call.tensors.size() > call.arguments.size())
    throw Error({}, "the launch plan in the manifest is damaged");
  return call;
}

// A piece whose bytes are all the same has only one of them in "repeats".
Node describe_state(const State& state) {
  if (state.pieces.empty()) return {};
  Nodes pieces;
  for (const State::Piece& piece : state.pieces) {
    std::vector<int64_t> repeats;
    for (const char byte : piece.initial.substr(0, piece.is_uniform() ? 1 : std::string::npos))
      repeats.push_back(static_cast<uint8_t>(byte));
    pieces.push_back(map({{"offset", integer(piece.offset, kInt64)},
                          {"bytes", integer(std::ssize(piece.initial), kInt64)},
                          {"repeats", integer_list(repeats)}}));
  }
  return map({{"bytes", integer(state.bytes, kInt64)}, {"pieces", list(pieces)}});
}

Nodes opening_sizes(Func entry) {
  const Nodes symbols = symbols_of(entry.params().operands());
  NodeSet known(symbols.begin(), symbols.end());
  Nodes sizes;
  for (const Node statement : entry.body()) {
    if (!statement.is<Assert>() && !(statement.is<Let>() && statement[0].dtype().is_integer()))
      break;
    if (statement.is<Let>()) known.insert(statement[0]);
    if (contains(statement, [&](Node node) { return node.is<Var>() && !known.contains(node); }))
      break;
    sizes.push_back(statement);
  }
  return sizes;
}

}  // namespace

size_t bytes_of(const DLTensor& tensor) {
  size_t bytes = tensor.dtype.bits / 8;
  for (const int64_t extent : std::span(tensor.shape, tensor.ndim)) bytes *= extent;
  return bytes;
}

int meaning_of_tag(std::string_view tag) {
  const auto* const axis = std::find(kThreadTags.begin(), kThreadTags.end(), tag);
  if (axis != kThreadTags.end()) return static_cast<int>(axis - kThreadTags.begin());
  if (tag == "tir.use_dyn_shared_memory" || tag == "tirx.use_dyn_shared_memory")
    return kSharedBytes;
  if (tag == "tir.use_cooperative_launch" || tag == "tirx.use_cooperative_launch")
    return kCooperative;
  if (tag == "tir.use_programtic_dependent_launch" || tag == "tirx.use_programtic_dependent_launch")
    return kOverlapping;
  throw Error(fmt::format("the launch parameter '{}' is not supported", tag));
}

Workspace::Workspace(Node module)
    : sizes(opening_sizes(Func(entry_of(module)))), bytes(integer(0, kInt64)) {
  std::unordered_map<std::string, Node> starts;
  std::unordered_map<std::string, int64_t> state_starts;
  for (const analysis::Pool& pool : analysis::planned_pools(module)) {
    if (pool.is_constant) continue;
    const int64_t padded = round_up(pool.bytes, kAllocationAlignment);
    if (pool.is_persistent) {
      state_starts[pool.name] = std::exchange(state.bytes, state.bytes + padded);
    } else {
      starts[pool.name] = std::exchange(bytes, bytes + padded);
    }
  }
  NodeSet named;
  for (const Node statement : sizes) {
    if (statement.is<Let>()) named.insert(statement[0]);
  }
  Substitution values;
  visit(seq(Func(entry_of(module)).body().operands(sizes.size())), [&](Node node) {
    if (node.is<Let>()) {
      values[node[0]] = substitute(node[1], values);
      const AddressOf place(node[1]);
      const Buffer arena(place.buffer());
      if (arena && arena.dtype() == kUInt8 && arena.shape().size() == 1 && !arena.elem_offset() &&
          offsets.contains(arena.data()) &&
          (place.indices()[0].is<Int>() || named.contains(place.indices()[0]))) {
        offsets[node[0]] = offsets.at(arena.data()) + cast(kInt64, place.indices()[0]);
      }
    }
    if (!node.is<Allocate>()) return;
    const std::optional<analysis::Placement> place = analysis::placement_of(node);
    if (const Node initial = analysis::initial_state(node)) {
      const auto start = place ? state_starts.find(std::string(place->pool)) : state_starts.end();
      if (start == state_starts.end())
        throw Error(node.location(), "state must lie in a persistent pool: run plan-pools first");
      state.pieces.push_back({node[0], start->second + place->offset, initial.text()});
      return;
    }
    if (place) {
      const auto start = starts.find(std::string(place->pool));
      if (start == starts.end())
        throw Error(node.location(), fmt::format("there is no planned pool '{}'", place->pool));
      offsets[node[0]] = start->second + place->offset;
      return;
    }
    Node size = integer(PointerType(node[0].type()).element().dtype().bytes(), kInt64);
    for (const Node extent : node[1]) size = cast(kInt64, substitute(extent, values)) * size;
    const Node padded = size + (kAllocationAlignment - 1);
    offsets[node[0]] = bytes;
    bytes =
        bytes + (size.is<Int>() ? integer(padded.integer() / kAllocationAlignment, kInt64)
                                : binary<FloorDiv>(binary<Max>(padded, 0), kAllocationAlignment)) *
                    kAllocationAlignment;
  });
}

Node describe_host(Func entry, const Workspace& workspace,
                   const std::function<std::string(Node)>& kernel_name, Node constants,
                   const Nodes& cpu_functions) {
  Describer describer(entry, workspace, kernel_name, constants, cpu_functions);
  return map({{"sizes", describer.sizes.empty() ? Node() : list(describer.sizes)},
              {"workspace_bytes", describer.value(workspace.bytes)},
              {"state", describe_state(workspace.state)},
              {"steps", describer.steps(seq(entry.body().operands(workspace.sizes.size())))},
              {"outputs", entry.outputs()}});
}

std::string initial_state(Node plan) {
  std::string bytes(std::max<int64_t>(plan.attr("state").attr("bytes").integer(), 0), '\0');
  for (const Node piece : plan.attr("state").attr("pieces")) {
    const int64_t offset = piece.attr("offset").integer();
    const int64_t count = piece.attr("bytes").integer();
    const std::vector<int64_t> repeats = piece.attr("repeats").integers();
    if (offset < 0 || count > std::ssize(bytes) - offset || (count > 0 && repeats.empty()))
      throw Error({}, "the launch plan in the manifest is damaged");
    for (int64_t at = 0; at < count; ++at)
      bytes[offset + at] = static_cast<char>(repeats[at % repeats.size()]);
  }
  return bytes;
}

int64_t HostValues::workspace_bytes(Node plan) {
  if (sizes.empty()) follow(plan.attr("sizes"), {}, [](const Launch& /*none*/) {});
  return evaluate(plan.attr("workspace_bytes"));
}

int64_t HostValues::evaluate(Node integer) const {
  if (integer.is<Int>()) return integer.integer();
  const std::string_view kind = integer[0].text();
  const auto index = static_cast<uint64_t>(integer[1].integer());
  if (kind == "extent" && index < arguments.extent_count) return arguments.extents[index];
  if (kind == "size" && index < sizes.size()) return sizes[index];
  if (kind == "counter" && index < counters.size()) return counters[index];
  if (kind == "scalar" && index < arguments.tensor_count && arguments.tensors[index].ndim == 0) {
    const DLTensor& scalar = arguments.tensors[index];
    return load_integer(scalar.data, {scalar.dtype.code, scalar.dtype.bits});
  }
  const std::optional<DType> dtype = DType::parse(integer[1].text());
  if (!dtype) throw Error({}, "the launch plan in the manifest is damaged");
  const int64_t first = evaluate(integer[2]);
  if (kind == "select" || kind == "if_then_else") return evaluate(integer[first != 0 ? 3 : 4]);
  if (kind == (first != 0 ? "or" : "and")) return first;
  return dtype->wrap(
      static_cast<int64_t>(apply(kind, first, integer[3] ? evaluate(integer[3]) : 0)));
}

void HostValues::follow(Node steps, const Addresses& addresses,
                        const std::function<void(const Launch&)>& launch,
                        const std::function<void(const CpuCall&)>& on_cpu) {
  for (const Node step : steps) {
    if (const Node bounds = step.attr("for")) {
      const int64_t stop = evaluate(bounds[1]);
      for (counters.push_back(evaluate(bounds[0])); counters.back() < stop; ++counters.back())
        follow(step.attr("body"), addresses, launch, on_cpu);
      counters.pop_back();
    } else if (const Node condition = step.attr("if")) {
      follow(step.attr(evaluate(condition) != 0 ? "then" : "else"), addresses, launch, on_cpu);
    } else if (const Node size = step.attr("size")) {
      sizes.push_back(evaluate(size));
    } else if (const Node claim = step.attr("assert")) {
      if (evaluate(claim) == 0)
        throw Error({}, fmt::format("assertion failed: {}", step.attr("message").text()));
    } else if (step.attr("cpu")) {
      if (!on_cpu) throw Error({}, "this device runs no function on the CPU");
      on_cpu(cpu_call_of(step, *this, addresses));
    } else if (Launch next = launch_of(step, *this); std::ranges::min(next.extents) > 0) {
      for (const Node argument : step.attr("args"))
        next.arguments.push_back(cell_of(argument, *this, addresses));
      launch(next);
    }
  }
}

}  // namespace tenon::gpu
