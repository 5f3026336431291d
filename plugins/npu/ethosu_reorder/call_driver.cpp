// Each NPU operator gets scratch of its own, as large as what it touches, which is planned like any
// tensor. Its func copies the inputs to Vela's offsets there, and the outputs from theirs. Bytes
// that it leaves for a later operator become tensors too, and are copied in the same way. The call
// tells the planner where each may lie so that nothing is left to copy.
#include "ethosu_reorder/call_driver.hpp"

#include <fmt/format.h>

#include <tenon/analysis/pools.hpp>
#include <tenon/draft/function_names.hpp>
#include <tenon/sdk.hpp>

#include <tenon/draft/kinds/ethosu_reorder.hpp>
#include <tenon/draft/overlap.hpp>
#include "ethosu_reorder/vela/carry.hpp"
#include "ethosu_reorder/vela/footprint.hpp"

namespace tenon::ethosu_reorder {
namespace {

constexpr int64_t kDriverAlignment = 16;
// What the NPU writes shares no line of a Cortex-M's data cache with anything else.
constexpr int64_t kCacheLine = 32;

int64_t in_whole_lines(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), kCacheLine); }

Buffer region(std::string_view name, int64_t bytes, int64_t alignment) {
  return Buffer(
      buffer(name, integer_list({bytes}), kUInt8).with_attr("alignment", integer(alignment)));
}

Node start_of(Buffer storage) {
  return storage ? address_of(storage, Nodes(storage.shape().size(), integer(0))) : Node();
}

// A tensor that lies in the scratch, or in the fast scratch, as an operator starts or ends.
struct Resident {
  Buffer tensor;
  Span span;
  int region = 1;
  Node value;  // in the graph; none for a listed output

  [[nodiscard]] bool overlaps(const Resident& other) const {
    return region == other.region && intersect({span}, {other.span});
  }
};

using Side = std::vector<Resident>;

Side read_side(std::string_view name, const Nodes& types, Node offsets) {
  if (offsets.size() != types.size()) throw Error(fmt::format("each {} needs one offset", name));
  Side side;
  for (const Node type : types) {
    const Buffer tensor = type.is<TensorType>() ? buffer(name, type[0], type.dtype()) : Buffer();
    const int64_t bytes = tensor ? analysis::constant_bytes(tensor).value_or(-1) : -1;
    const int64_t offset = offsets[side.size()].integer();
    if (bytes < 0 || offset < 0 || offset > INT32_MAX - bytes) {
      throw Error(fmt::format("the NPU's {} {} has no constant size, or lies outside its scratch",
                              name, side.size()));
    }
    side.push_back({tensor, {offset, offset + bytes}, 1, {}});
  }
  return side;
}

// A tensor that is listed twice may overlap itself.
Side read_inputs(Node node) {
  Nodes types;
  for (const Node input : node[2]) types.push_back(input.type());
  Side side = read_side("input", types, node.attr("input_offsets"));
  for (size_t a = 0; a < side.size(); ++a) {
    side[a].value = node[2][a];
    for (size_t b = 0; b < a; ++b) {
      const bool is_repeat = side[a].value == side[b].value && side[a].span == side[b].span;
      if (side[a].overlaps(side[b]) && !is_repeat)
        throw Error(
            fmt::format("the NPU's inputs {} and {} overlap in the model's arena plan", b, a));
    }
  }
  return side;
}

Spans spans_of(const Side& side) {
  Spans spans;
  for (const Resident& each : side) spans.push_back(each.span);
  return merged(spans);
}

Spans read_cpu_writes(Node node) {
  const std::vector<int64_t> bounds = node.attr("cpu_writes").integers();
  if (bounds.size() % 2 != 0) throw Error("cpu_writes needs an end for each begin");
  Spans spans;
  for (size_t at = 0; at < bounds.size(); at += 2) spans.push_back({bounds[at], bounds[at + 1]});
  return merged(spans);
}

class OperatorLowering {
 public:
  OperatorLowering(Node node, std::string name)
      : node_(node),
        name_(std::move(name)),
        inputs_(read_inputs(node)),
        outputs_(read_side(
            "output", node.type().is<TupleType>() ? node.type().operands() : Nodes{node.type()},
            node.attr("output_offsets"))) {
    const int64_t bytes = std::max(node.attr("scratch_bytes").integer(), end_of_residents());
    const int64_t fast_bytes = node.attr("fast_scratch_bytes").integer();
    if (std::max(bytes, fast_bytes) > INT32_MAX - kCacheLine)
      throw Error("the NPU's scratch has 2 GiB or more");
    const std::string_view payload = node[0].text();
    const size_t file_offset = node.attr("file_offset").integer();
    const Stream stream =
        decode({reinterpret_cast<const uint8_t*>(payload.data()), payload.size()}, file_offset);
    check_bounds(stream, {std::ssize(node[1].text()), bytes, fast_bytes, stream.npu.shram_bytes});
    scratch_use_ = {file_offset, effect_on(1, stream), spans_of(inputs_), spans_of(outputs_),
                    read_cpu_writes(node)};
    fast_use_ = {file_offset, effect_on(2, stream), {}, {}, {}};
  }

  [[nodiscard]] const RegionUse& use_of(int region) const {
    return region == 1 ? scratch_use_ : fast_use_;
  }

  // Makes these bytes a further result, and gives what a reader of them needs.
  Resident hand_on(int region_number, Span span) {
    const Buffer bytes = buffer("left", integer_list({span.end - span.begin}), kUInt8);
    const Node value =
        var(fmt::format("{}_left{}", name_, outputs_.size()), tensor_type(bytes.shape(), kUInt8));
    return outputs_.emplace_back(bytes, span, region_number, value);
  }

  // It is copied in after those that were received before, and before the listed inputs.
  void receive(Resident carried) {
    carried.tensor = buffer("carried", carried.tensor.shape(), kUInt8);
    inputs_.insert(inputs_.end() - std::ssize(node_[2]), carried);
  }

  // Adds the func to `functions`, and what binds the call to `statements`. Gives the result.
  Node lower(Nodes& functions, Nodes& statements) {
    const int64_t bytes = std::max(scratch_use_.effect.end, end_of_residents());
    scratch_ = region("npu_scratch", in_whole_lines(bytes), kCacheLine);
    if (fast_use_.effect.end != 0) allocate_fast_scratch();
    const Buffer commands = add_constant("commands", node_[0]);
    const Buffer constants = add_constant("constants", node_[1]);
    for (const Resident& input : inputs_) arguments_.push_back(input.value);
    const size_t scratch_position = arguments_.size() + outputs_.size();
    add_copies(inputs_, scratch_position);
    add_invocation(commands, constants);
    add_copies(outputs_, scratch_position);
    params_.push_back(scratch_);
    functions.push_back(
        make(Func::kKind, {list(params_), seq(body_)}, {{"hidden", boolean(true)}}, {}, name_));
    return bind_call(statements);
  }

 private:
  [[nodiscard]] int64_t end_of_residents() const {
    int64_t end = 0;
    for (const Side* side : {&inputs_, &outputs_}) {
      for (const Resident& each : *side) end = std::max(end, each.region == 1 ? each.span.end : 0);
    }
    return end;
  }

  void allocate_fast_scratch() {
    fast_ = region("npu_fast_scratch", in_whole_lines(node_.attr("fast_scratch_bytes").integer()),
                   kCacheLine);
    const Node pool = option("fast_pool");
    const Node annotations =
        pool.text().empty() ? Node() : map({{"candidate_memory_pools", list({pool})}});
    body_.push_back(
        make(Allocate::kKind, {fast_.data(), fast_.shape()}, {{"annotations", annotations}}));
    body_.push_back(decl_buffer(fast_));
  }

  Buffer add_constant(std::string_view name, Node contents) {
    if (!contents) return {};
    arguments_.push_back(contents);
    const Node param = buffer(name, contents.type()[0], contents.dtype());
    return Buffer(params_.emplace_back(param.with_attr("alignment", integer(kDriverAlignment))));
  }

  void add_copies(const Side& side, size_t scratch_position) {
    for (const Resident& each : side) {
      // Tensors that overlap are separate values, so neither may lie in place.
      const bool is_apart = std::ranges::none_of(
          side, [&](const Resident& other) { return &other != &each && other.overlaps(each); });
      if (each.region == 1 && is_apart)
        nestings_.push_back({params_.size(), scratch_position, each.span.begin});
      params_.push_back(each.tensor);
      Node to = address_of(each.region == 1 ? scratch_ : fast_, {integer(each.span.begin)});
      Node from = start_of(each.tensor);
      if (&side == &outputs_) std::swap(to, from);
      body_.push_back(
          make(find_kind("npu.copy"), {to, from, integer(each.span.end - each.span.begin)}));
    }
  }

  void add_invocation(Buffer commands, Buffer constants) {
    Nodes operands;
    for (const Buffer each : {commands, constants, scratch_, fast_}) {
      // The driver wants an aligned address even for a region that is not used.
      operands.push_back(start_of(each ? each : scratch_));
      operands.push_back(integer(each ? *analysis::constant_bytes(each) : 0));
    }
    const Node status = make(find_kind("npu.invoke"), operands);
    body_.push_back(make(Assert::kKind, {binary<Eq>(status, 0), str("the Ethos-U driver failed")}));
  }

  // The call's results are the listed outputs, what is handed on, and the scratch.
  Node bind_call(Nodes& statements) const {
    Nodes types;
    for (const Resident& output : outputs_) {
      types.push_back(tensor_type(output.tensor.shape(), output.tensor.dtype()));
    }
    types.push_back(tensor_type(scratch_.shape(), kUInt8));
    const Node results = var(name_, make(TupleType::kKind, types));
    const Node call = make(CallTir::kKind, {global(name_), list(arguments_)}, {}, results.type());
    statements.push_back(let(results, packing::with_nestings(call, nestings_)));
    const auto result = [&](size_t index) {
      return make(TupleGet::kKind, {results, integer(static_cast<int64_t>(index))});
    };
    Nodes listed;
    for (size_t index = 0; index < outputs_.size(); ++index) {
      if (outputs_[index].value) {
        statements.push_back(let(outputs_[index].value, result(index)));
      } else {
        listed.push_back(result(index));
      }
    }
    statements.push_back(let(var(scratch_.text(), types.back()), result(outputs_.size())));
    return node_.type().is<TupleType>() ? make(Tuple::kKind, listed) : listed[0];
  }

  Node node_;
  std::string name_;
  Side inputs_;
  Side outputs_;
  RegionUse scratch_use_;
  RegionUse fast_use_;
  Buffer scratch_;
  Buffer fast_;
  Nodes arguments_;
  Nodes params_;
  Nodes body_;
  std::vector<packing::Nesting> nestings_;
};

void connect(std::vector<OperatorLowering>& operators) {
  for (const int region_number : {1, 2}) {
    std::vector<RegionUse> uses;
    uses.reserve(operators.size());
    for (const OperatorLowering& each : operators) uses.push_back(each.use_of(region_number));
    for (const Carried& carried : find_carried(uses)) {
      const Resident bytes = operators[carried.source].hand_on(region_number, carried.span);
      for (const size_t reader : carried.readers) operators[reader].receive(bytes);
    }
  }
}

bool is_for_npu(Node statement) { return Let(statement).value().is<kinds::npu::EthosU>(); }

// Adds the funcs that it calls to `functions`. `count` numbers them throughout the module.
Node lower_graph(Graph graph, FunctionNames& names, int& count, Nodes& functions) {
  std::vector<OperatorLowering> operators;
  for (const Node statement : graph.body()) {
    if (!is_for_npu(statement)) continue;
    const Node node = Let(statement).value();
    const At at(node.location());
    operators.emplace_back(node, names.fresh(fmt::format("ethos_u_{}", count++)));
  }
  connect(operators);
  Nodes statements;
  auto next = operators.begin();
  for (Node statement : graph.body()) {
    if (is_for_npu(statement)) {
      const At at(Let(statement).value().location());
      statement = statement.with_operand(Let::Slot::value, next++->lower(functions, statements));
    }
    statements.push_back(statement);
  }
  return graph.with_operand(Graph::Slot::body, seq(statements));
}

// Versions of the driver differ in the `const` of base_addr, so its header is not included.
constexpr std::string_view kInvoke = R"(/* From Arm's Ethos-U core driver. */
struct ethosu_driver;
struct ethosu_driver* ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver* driver);
int ethosu_invoke_v3(struct ethosu_driver* driver, const void* commands, int command_bytes,
    uint64_t* addresses, const size_t* sizes, int count, void* user_argument);

/* Define these where the NPU's memory is cached. Their ranges are whole lines of 32 bytes. */
void tenon_npu_clean_cache(void* data, size_t bytes);
void tenon_npu_invalidate_cache(void* data, size_t bytes);
__attribute__((weak)) void tenon_npu_clean_cache(void* data, size_t bytes) {
  (void)data, (void)bytes;
}
__attribute__((weak)) void tenon_npu_invalidate_cache(void* data, size_t bytes) {
  (void)data, (void)bytes;
}

static int32_t tenon_npu_invoke(const void* commands, int command_bytes, const void* constants,
    size_t constant_bytes, void* scratch, size_t scratch_bytes, void* fast, size_t fast_bytes) {
  uint64_t addresses[] = {(uintptr_t)constants, (uintptr_t)scratch, (uintptr_t)fast};
  const size_t sizes[] = {constant_bytes, scratch_bytes, fast_bytes};
  struct ethosu_driver* const driver = ethosu_reserve_driver();
  if (driver == NULL) return -1;
  tenon_npu_clean_cache(scratch, scratch_bytes);
  if (fast_bytes != 0) tenon_npu_clean_cache(fast, fast_bytes);
  const int status = ethosu_invoke_v3(driver, commands, command_bytes, addresses, sizes, 3, NULL);
  tenon_npu_invalidate_cache(scratch, scratch_bytes);
  if (fast_bytes != 0) tenon_npu_invalidate_cache(fast, fast_bytes);
  ethosu_release_driver(driver);
  return status;
})";

constexpr std::string_view kCopy =
    R"(static inline void tenon_npu_copy(void* to, const void* from, size_t bytes) {
  if (to != from) memcpy(to, from, bytes);
})";

Emitted call_of(std::string_view function, const std::vector<std::string>& operands,
                std::string_view definition) {
  return {fmt::format("{}({})", function, fmt::join(operands, ", ")),
          {"#include <string.h>", std::string(definition)}};
}

}  // namespace

Node call_driver(Node module) {
  Nodes functions;
  FunctionNames names(module);
  int count = 0;
  for (const Node function : module) {
    const Node lowered =
        function.is<Graph>() ? lower_graph(Graph(function), names, count, functions) : function;
    functions.push_back(lowered);
  }
  return module.with_operands(functions);
}

Node refuse_without_npu(Node /*node*/) {
  throw Error("only an Ethos-U runs a model from Vela: build it with -p cortex-m55");
}

std::optional<Emitted> emit_invoke(Node /*node*/, const std::vector<std::string>& operands) {
  return call_of("tenon_npu_invoke", operands, kInvoke);
}

std::optional<Emitted> emit_copy(Node /*node*/, const std::vector<std::string>& operands) {
  return call_of("tenon_npu_copy", operands, kCopy);
}

}  // namespace tenon::ethosu_reorder
