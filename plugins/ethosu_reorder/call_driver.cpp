// Each NPU operator gets scratch of its own, which is planned like any tensor. Its func copies the
// inputs to Vela's offsets there, and the outputs from theirs; the call tells the planner where
// each may lie so that nothing is left to copy.
#include "ethosu_reorder/call_driver.hpp"

#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>
#include <tenon/sdk.hpp>

#include "ethosu_reorder/vela/footprint.hpp"
#include "support/c_printer.hpp"
#include "support/overlap.hpp"

namespace tenon::ethosu {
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

// Tensors in the scratch, which are all alive at once.
struct Side {
  std::vector<Buffer> tensors;
  std::vector<Span> spans;
};

Side read_side(std::string_view name, const Nodes& types, Node offsets) {
  if (offsets.size() != types.size()) throw Error(fmt::format("each {} needs one offset", name));
  Side side;
  for (const Node type : types) {
    const Buffer tensor = type.is<TensorType>() ? buffer(name, type[0], type.dtype()) : Buffer();
    const int64_t bytes = tensor ? analysis::constant_bytes(tensor).value_or(-1) : -1;
    const int64_t offset = offsets[side.tensors.size()].integer();
    if (bytes < 0 || offset < 0 || offset > INT32_MAX - bytes) {
      throw Error(fmt::format("the NPU's {} {} has no constant size, or lies outside its scratch",
                              name, side.tensors.size()));
    }
    side.tensors.push_back(tensor);
    side.spans.push_back({offset, offset + bytes});
  }
  return side;
}

// A tensor that is listed twice may overlap itself.
void check_apart(const Side& side, const Nodes& values) {
  for (size_t a = 0; a < side.spans.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      if (side.spans[a].begin >= side.spans[b].end || side.spans[b].begin >= side.spans[a].end ||
          (!values.empty() && values[a] == values[b] &&
           side.spans[a].begin == side.spans[b].begin)) {
        continue;
      }
      throw Error(fmt::format("the NPU's {}s {} and {} overlap in the model's arena plan",
                              side.tensors[a].text(), b, a));
    }
  }
}

// Also proves that the commands stay within the regions.
bool uses_fast_scratch(Node node, int64_t scratch_bytes) {
  const std::string_view payload = node[0].text();
  const Stream stream = decode({reinterpret_cast<const uint8_t*>(payload.data()), payload.size()},
                               node.attr("file_offset").integer());
  check_bounds(stream, {std::ssize(node[1].text()), scratch_bytes,
                        node.attr("fast_scratch_bytes").integer(), stream.npu.shram_bytes});
  for (const Operation& operation : stream.operations) {
    for (const Operand& operand : operands_of(operation, stream.npu)) {
      if (operand.region == 2) return true;
    }
  }
  return false;
}

class OperatorLowering {
 public:
  explicit OperatorLowering(Node node)
      : node_(node),
        types_(node.type().is<TupleType>() ? node.type().operands() : Nodes{node.type()}),
        outputs_(read_side("output", types_, node.attr("output_offsets"))) {
    Nodes input_types;
    for (const Node input : node[2]) input_types.push_back(input.type());
    inputs_ = read_side("input", input_types, node.attr("input_offsets"));
    check_apart(inputs_, node[2].operands());
    check_apart(outputs_, {});
    int64_t bytes = node.attr("scratch_bytes").integer();
    for (const Side* side : {&inputs_, &outputs_}) {
      for (const Span& span : side->spans) bytes = std::max(bytes, span.end);
    }
    if (std::max(bytes, node.attr("fast_scratch_bytes").integer()) > INT32_MAX - kCacheLine) {
      throw Error("the NPU's scratch has 2 GiB or more");
    }
    scratch_ = region("npu_scratch", in_whole_lines(bytes), kCacheLine);
    needs_fast_scratch_ = uses_fast_scratch(node, bytes);
  }

  // Adds the func to `functions`, and what binds the call to `statements`. Gives the result.
  Node lower(const std::string& name, Nodes& functions, Nodes& statements) {
    const Buffer commands = add_constant("commands", node_[0]);
    const Buffer constants = add_constant("constants", node_[1]);
    for (const Node input : node_[2]) arguments_.push_back(input);
    const size_t scratch_position = arguments_.size() + types_.size();
    add_copies(inputs_, scratch_position);
    add_invocation(commands, constants);
    add_copies(outputs_, scratch_position);
    params_.push_back(scratch_);
    functions.push_back(
        make(Func::kKind, {list(params_), seq(body_)}, {{"hidden", boolean(true)}}, {}, name));

    Nodes types = types_;
    types.push_back(tensor_type(scratch_.shape(), kUInt8));
    const Node results = var(name, make(TupleType::kKind, types));
    const Node call = make(CallTir::kKind, {global(name), list(arguments_)}, {}, results.type());
    statements.push_back(let(results, support::with_nestings(call, nestings_)));
    Nodes items;
    for (int64_t index = 0; index < std::ssize(types); ++index) {
      items.push_back(make(TupleGet::kKind, {results, integer(index)}));
    }
    statements.push_back(let(var(scratch_.text(), types.back()), items.back()));  // names it
    items.pop_back();
    return node_.type().is<TupleType>() ? make(Tuple::kKind, items) : items[0];
  }

 private:
  Buffer add_constant(std::string_view name, Node contents) {
    if (!contents) return {};
    arguments_.push_back(contents);
    const Node param = buffer(name, contents.type()[0], contents.dtype());
    return Buffer(params_.emplace_back(param.with_attr("alignment", integer(kDriverAlignment))));
  }

  void add_copies(const Side& side, size_t scratch_position) {
    for (size_t index = 0; index < side.tensors.size(); ++index) {
      const Span span = side.spans[index];
      nestings_.push_back({params_.size(), scratch_position, span.begin});
      params_.push_back(side.tensors[index]);
      Node to = address_of(scratch_, {integer(span.begin)});
      Node from = start_of(side.tensors[index]);
      if (&side == &outputs_) std::swap(to, from);
      body_.push_back(make(find_kind("npu.copy"), {to, from, integer(span.end - span.begin)}));
    }
  }

  void add_invocation(Buffer commands, Buffer constants) {
    Buffer fast;
    if (needs_fast_scratch_) {
      fast = region("npu_fast_scratch", in_whole_lines(node_.attr("fast_scratch_bytes").integer()),
                    kCacheLine);
      const Node pool = option("fast_pool");
      const Node annotations =
          pool.text().empty() ? Node() : map({{"candidate_memory_pools", list({pool})}});
      body_.push_back(
          make(Allocate::kKind, {fast.data(), fast.shape()}, {{"annotations", annotations}}));
      body_.push_back(decl_buffer(fast));
    }
    Nodes operands;
    for (const Buffer each : {commands, constants, scratch_, fast}) {
      // The driver wants an aligned address even for a region that is not used.
      operands.push_back(start_of(each ? each : scratch_));
      operands.push_back(integer(each ? *analysis::constant_bytes(each) : 0));
    }
    const Node status = make(find_kind("npu.invoke"), operands);
    body_.push_back(make(Assert::kKind, {binary<Eq>(status, 0), str("the Ethos-U driver failed")}));
  }

  Node node_;
  Nodes types_;
  Side inputs_;
  Side outputs_;
  Buffer scratch_;
  bool needs_fast_scratch_ = false;
  Nodes arguments_;
  Nodes params_;
  Nodes body_;
  std::vector<support::Nesting> nestings_;
};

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
  return {fmt::format("{}({})", function, support::join(operands)),
          {"#include <string.h>", std::string(definition)}};
}

}  // namespace

Node call_driver(Node module) {
  Nodes functions;
  int count = 0;
  for (const Node function : module) {
    Nodes statements;
    for (const Node statement : Graph(function).body()) {
      const Node node = Let(statement).value();
      if (node.kind_name() != "npu.ethos_u") {
        statements.push_back(statement);
        continue;
      }
      const At at(node.location());
      std::string name;
      do {
        name = fmt::format("ethos_u_{}", count++);
      } while (find_function(module, name));
      const Node result = OperatorLowering(node).lower(name, functions, statements);
      statements.push_back(statement.with_operand(Let::Slot::value, result));
    }
    functions.push_back(function.is<Graph>()
                            ? function.with_operand(Graph::Slot::body, seq(statements))
                            : function);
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

}  // namespace tenon::ethosu
