// Components that each break one of the rules that `tenon check` knows.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <tenon/device.hpp>
#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>
#include <unordered_map>

namespace {

using namespace tenon;

Node crashes(Node module) {
  raise(SIGSEGV);
  return module;
}

Node hangs(Node module) {
  while (module) pause();
  return module;
}

Node exits(Node /*module*/) { std::exit(0); }

constexpr TenonPass kThrows{sizeof(TenonPass),
                            [](TenonCall*, TenonNode, TenonNode*) -> TenonStatus {
                              throw std::runtime_error("unguarded");
                            }};

Node unbinds(Node module) {
  return rewrite(module, [](Node node) { return node.is<For>() ? For(node).body() : node; });
}

Node miscomputes(Node module) {
  return rewrite(module, [](Node node) {
    return node.is<Sub>() && node.dtype().is_float() ? node[0] + node[1] : node;
  });
}

Node idles(Node module) { return module; }

// Swaps two loops without asking what depends on what.
Node interchanges(Node module) {
  return rewrite(module, [](Node node) {
    const For outer{node};
    const For inner{outer && outer.body().size() == 1 ? outer.body()[0] : Node()};
    if (!inner || !inner.start().constant() || !inner.stop().constant()) return node;
    return inner.with_operand(For::Slot::body,
                              seq({outer.with_operand(For::Slot::body, inner.body())}));
  });
}

// Takes every loop to begin at 0.
Node restarts(Node module) {
  return rewrite(module, [](Node node) {
    const For loop{node};
    if (!loop || loop.start().constant().value_or(0) < 3) return node;
    return node.with_operand(For::Slot::start, integer(0, loop.start().dtype()));
  });
}

Node twice(Node node) { return node[0] + node[0]; }

template <int kFactor>
std::optional<Emitted> emit_multiple(Node /*node*/, const std::vector<std::string>& operands) {
  return Emitted{"(" + std::to_string(kFactor) + "U * " + operands[0] + ")", {}};
}

Node drops(Node module) {
  return rewrite(module, [](Node node) {
    return node.kind() >= TENON_CORE_KIND_COUNT && node.category() == "stmt" ? seq() : node;
  });
}

Node stamps(Node module) {
  return module.with_attr("attrs", map({{"process", integer(getpid())}}));
}

Node counts(Node module) {
  static int64_t calls = 0;
  return module.with_attr("attrs", map({{"call", integer(++calls)}}));
}

Node misreads(Node module) { return option("mode").text() == "rare" ? Node() : module; }

Node dates(Node /*module*/) {
  return map({{"files", map({{"made.txt", str(std::to_string(getpid()))}})}});
}

Node trusts(std::string_view /*path*/, std::string_view contents) {
  return make(Module::kKind, {}, {{"attrs", map({{"last", integer(contents.at(3))}})}});
}

struct Idle {
  Idle(Node /*program*/, const TenonMemory* /*memory*/) {}
  void run(const TenonArguments& /*arguments*/) const {}
};

struct Failing {
  Failing(Node /*program*/, const TenonMemory* /*memory*/) {}
  static void run(const TenonArguments& /*arguments*/) { throw Error({}, "the cable is loose"); }
};

enum class Flaw { kMisaligns, kOverlaps, kLeaks, kMiscounts, kIgnoresFailure };

template <Flaw kFlaw>
class Flawed {
 public:
  explicit Flawed(const TenonMemory& raw) : raw_(raw) {}

  void* allocate(uint64_t bytes, uint64_t alignment) {
    const std::lock_guard lock(mutex_);
    if (kFlaw == Flaw::kOverlaps && last_ != nullptr && alignment == 1 && bytes > 1 &&
        bytes < sizes_[last_] && sizes_.try_emplace(last_ + 1, 0).second)
      return last_ + 1;
    last_ = static_cast<char*>(
        raw_.allocate(raw_.self, bytes, kFlaw == Flaw::kMisaligns ? 16 : alignment));
    if (last_ == nullptr && kFlaw == Flaw::kIgnoresFailure) return &used_;
    if (last_ != nullptr) used_ += sizes_[last_] = bytes;
    return last_;
  }

  void release(void* data) {
    const std::lock_guard lock(mutex_);
    const uint64_t bytes = sizes_.extract(data).mapped();
    if (kFlaw != Flaw::kMiscounts) used_ -= bytes;
    if (kFlaw != Flaw::kLeaks) raw_.release(raw_.self, data);
    last_ = nullptr;
  }

  uint64_t used_bytes() {
    const std::lock_guard lock(mutex_);
    return used_;
  }

 private:
  const TenonMemory& raw_;
  std::mutex mutex_;
  std::unordered_map<void*, uint64_t> sizes_;
  char* last_ = nullptr;
  uint64_t used_ = 0;
};

}  // namespace

TENON_PLUGIN(R"(
name = "broken"
[pass.crashes]
[pass.hangs]
[pass.exits]
[pass.throws]
[pass.unbinds]
[pass.miscomputes]
[pass.idles]
[pass.interchanges]
[pass.restarts]
[pass.drops]
[pass.stamps]
[pass.counts]
[pass.misreads]
options.mode = { type = "string", default = "usual", choices = ["usual", "rare"] }
[codegen.dates]
[importer.trusts]
extensions = [".trusted"]
[device.idle]
runs = "module"
[device.failing]
runs = "module"
[kind."broken.doubled"]
category = "expr"
signature = "x: integer"
type = "=x"
services = ["tenon.expander/1", "tenon.emitter/1@c"]
[kind."broken.tripled"]
category = "expr"
signature = "x: integer"
type = "=x"
services = ["tenon.expander/1", "tenon.emitter/1@c"]
[allocator.misaligns]
[allocator.overlaps]
[allocator.leaks]
[allocator.miscounts]
[allocator.ignores-failure]
)",
             pass<crashes>("crashes"), pass<hangs>("hangs"), pass<exits>("exits"),
             Component{TENON_PASS, "throws", &kThrows}, pass<unbinds>("unbinds"),
             pass<miscomputes>("miscomputes"), pass<idles>("idles"),
             pass<interchanges>("interchanges"), pass<restarts>("restarts"),
             device<Failing>("failing"), expander<twice>("broken.doubled"),
             expander<twice>("broken.tripled"), emitter<emit_multiple<2>>("broken.doubled@c"),
             emitter<emit_multiple<3>>("broken.tripled@c"), pass<drops>("drops"),
             pass<stamps>("stamps"), pass<counts>("counts"), pass<misreads>("misreads"),
             codegen<dates>("dates"), importer<trusts>("trusts"), device<Idle>("idle"),
             allocator<Flawed<Flaw::kMisaligns>>("misaligns"),
             allocator<Flawed<Flaw::kOverlaps>>("overlaps"),
             allocator<Flawed<Flaw::kLeaks>>("leaks"),
             allocator<Flawed<Flaw::kMiscounts>>("miscounts"),
             allocator<Flawed<Flaw::kIgnoresFailure>>("ignores-failure"));
