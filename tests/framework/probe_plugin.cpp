// A plugin for testing the kernel: it lets a test's own code run as a pass, and misbehaves to
// order.
#include <csignal>
#include <cstring>
#include <tenon/device.hpp>
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

// The test's function, whose address comes as an option.
using Callback = TenonStatus (*)(const TenonHost*, TenonCall*, TenonNode, TenonNode*);

TenonStatus call_back(TenonCall* call, TenonNode module, TenonNode* result) {
  const Within within(call);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Callback>(option("address").integer())(detail::host, call, module,
                                                                 result);
}

Node misbehave(Node module) {
  const std::string_view how = option("how").text();
  if (how == "throw") throw std::logic_error("the cupboard is bare");
  if (how == "crash") std::raise(SIGSEGV);
  if (how == "lose-entry") return module.with_operands({});
  return rewrite(module, [&](Node node) {
    if (how == "invalid" && node.is<Store>())
      return node.with_operand(Store::Slot::value, var("stray"));
    if (how == "wrong" && node.is<Add>()) return binary<Sub>(node[0], node[1]);
    if (how == "minimum" && node.is<Mul>()) return binary<Min>(node[0], node[1]);
    if (how == "narrow" && node.is<Load>()) return cast(node.dtype(), cast(kInt16, node));
    if (how == "parallel" && node.is<For>()) return node.with_attr("mode", str("parallel"));
    if (how == "overrun" && node.is<For>()) return node.with_operand(For::Slot::stop, node[2] + 1);
    return node;
  });
}

Node echo_options(Node module) {
  return module.with_attr("attrs", module.attr("attrs").with_attr(
                                       "options", Node(detail::host->options(detail::state.call))));
}

// Whatever the file holds: main(x: float32[n, 2], y: float32[n + 1]).
Node read_anything(std::string_view /*path*/, std::string_view /*contents*/) {
  const Node count = var("n");
  const Buffer x = buffer("x", list({count, integer(2)}), kFloat32);
  const Buffer y = buffer("y", list({count + 1}), kFloat32);
  const Node main = make(Func::kKind, {list({x, y}), store(y, {count}, real(0))}, {}, {}, "main");
  return make(Module::kKind, {main});
}

// Sums each row of x into y, and puts the number of this instance's runs last.
struct Summer {
  Summer(Node /*module*/, const TenonMemory* /*memory*/) {}

  void run(const TenonArguments& arguments) {
    const auto* x = static_cast<const float*>(arguments.tensors[0].data);
    auto* y = static_cast<float*>(arguments.tensors[1].data);
    for (int64_t row = 0; row < arguments.extents[0]; ++row) y[row] = x[2 * row] + x[2 * row + 1];
    y[arguments.extents[0]] = ++runs;
  }

  float runs = 0;
};

constexpr TenonPass kCallBack{sizeof(TenonPass), call_back};
constexpr TenonPass kEscape{sizeof(TenonPass),
                            [](TenonCall*, TenonNode, TenonNode*) -> TenonStatus {
                              throw std::logic_error("over the wall");
                            }};
constexpr TenonPass kSilent{
    sizeof(TenonPass),
    [](TenonCall*, TenonNode, TenonNode*) -> TenonStatus { return TENON_BAD_INPUT; }};

}  // namespace

TENON_PLUGIN(R"(
name = "probe"

[importer.probe]
extensions = [".probe"]

[device.summer]
runs = "module"

[pass.call-back]
options.address = { type = "int" }

[pass.misbehave]
options.how = { type = "string", choices = ["throw", "crash", "lose-entry", "invalid", "wrong", "minimum", "narrow", "parallel", "overrun"] }

[pass.escape]
[pass.silent]
[pass.undelivered]

[pass.echo]
provides = ["echoed"]
options.flag = { type = "bool", default = false }
options.count = { type = "int", default = 3 }
options.bytes = { type = "size" }
options.file = { type = "path" }
options.log = { type = "path", file = "written" }
options.words = { type = "strings" }

[pass.needs-echo]
requires = ["echoed"]

[kind."probe.fill"]
category = "stmt"
signature = "to: ptr!w, from: ptr?!r; sizes: [int] = [1, 2], note: str = 'a, b'"
)",
             importer<read_anything>("probe"), device<Summer>("summer"),
             Component{TENON_PASS, "call-back", &kCallBack},
             Component{TENON_PASS, "escape", &kEscape}, Component{TENON_PASS, "silent", &kSilent},
             pass<misbehave>("misbehave"), pass<echo_options>("echo"),
             pass<echo_options>("needs-echo"));
