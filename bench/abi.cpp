// What the ABI costs: the same rewrite of a million nodes inside the kernel, and in a plugin.
// It links the kernel's own objects, and times the rewrite alone, without the verifier.
#include <fmt/core.h>
#include <tenon/pass.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <tenon/build.hpp>

#include "abi_rewrite.hpp"
#include "driver/call.hpp"

namespace {

using namespace tenon;

constexpr int kStatements = 100'000;  // of ten nodes each
constexpr int kRounds = 15;
constexpr std::array kSides{"kernel", "table", "layer"};

struct InKernel {
  kernel::Ir& ir;

  [[nodiscard]] const TenonView& view(TenonNode node) const { return ir.store[node]; }
  [[nodiscard]] TenonNode make(const TenonView& view) const { return ir.make(view); }
};

// With `sum` for each operator that the rewrite changes.
Node program(Node data, TenonKind sum) {
  Nodes statements;
  for (int index = 0; index < kStatements; ++index) {
    const auto element = [&](int offset) { return load(data, {integer((index + offset) % 64)}); };
    const Node left = make(sum, {element(0), element(1)}) * make(sum, {element(2), element(3)});
    statements.push_back(store(data, {integer(index % 64)}, make(sum, {left, element(4)})));
  }
  return make(Module::kKind, {make(Func::kKind, {list({data}), seq(statements)}, {}, {}, "main")});
}

double milliseconds(const std::string& side) {
  const auto compilation = std::make_unique<kernel::Compilation>();
  compilation->context = std::make_shared<kernel::Context>();
  compilation->registry = kernel::Registry({ABI_PLUGIN}, {});
  double took = 0;
  kernel::inside(*compilation, [&] {
    const Node data = buffer("data", integer_list({64}), kInt32);
    const TenonNode module = program(data, Add::kKind).handle();
    const kernel::Use use{side == "kernel" ? "table" : side, "", {}, {}};
    kernel::ComponentCall call(*compilation, compilation->require(TENON_PASS, use), use);
    std::vector<TenonNode> stack;
    TenonNode result = 0;
    const std::clock_t start = std::clock();
    if (side == "kernel") result = bench::negate_sums(InKernel{compilation->ir}, module, stack);
    if (side != "kernel") call.invoke(call.table_as<TenonPass>().run, module, &result);
    took = 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    if (!equal(Node(result), program(data, Sub::kKind))) throw Error(side + " gave a wrong result");
  });
  return took;
}

}  // namespace

int main() try {
  std::array<std::vector<double>, kSides.size()> times;
  for (int round = 0; round < kRounds; ++round) {
    for (size_t side = 0; side < kSides.size(); ++side)
      times[side].push_back(milliseconds(kSides[side]));
  }
  for (size_t side = 0; side < kSides.size(); ++side) {
    std::sort(times[side].begin(), times[side].end());
    const double median = times[side][kRounds / 2];
    std::puts(
        fmt::format("{:8}{:8.1f} ms{:7.2f}", kSides[side], median, median / times[0][kRounds / 2])
            .c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
