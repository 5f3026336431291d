// Finds the perfect nests that only add products of floats to a buffer, and puts them in register
// tiles. A loop that is marked or annotated stays as it is, around the tiles. It runs after
// lower-blocks and before flatten.
#include <fmt/core.h>

#include <tenon/analysis/accesses.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/builder.hpp>

#include "loops/passes.hpp"
#include "loops/register_tiles.hpp"

namespace tenon::loops {
namespace {

// The annotation of a loop that says how long it may get, where its bounds do not show that.
constexpr std::string_view kMostIterationsKey = "most_iterations";

// No choice changes past this, and a product of three such lengths does not overflow.
constexpr int64_t kLongestLoop = int64_t{1} << 20;

// Below these, packing and partly filled vectors cost more than tiles gain.
constexpr int64_t kFewestMultiplications = 4096;
constexpr int64_t kFewestColumns = 4;

bool has_room_for_tiles(Target target) {
  return target.vector_bytes().integer() >= 16 && target.vector_registers().integer() >= 8;
}

bool may_dissolve(For loop) {
  const size_t known = loop.annotations().attr(kMostIterationsKey) ? 1 : 0;
  return loop.mode().text() == "serial" && loop.annotations().attrs().size() == known;
}

bool multiplies_floats(const analysis::Product& sum) {
  const DType dtype = sum.target.dtype();
  return (dtype == kFloat32 || dtype == kFloat64) && sum.a.dtype() == dtype &&
         sum.b.dtype() == dtype;
}

// Gives m, n and k to the longest loops that suit them. Nothing if none suits n, or none k.
std::optional<MatrixProduct> with_roles(const analysis::Product& sum,
                                        const std::vector<ProductLoop>& loops,
                                        analysis::Bounds& bounds) {
  MatrixProduct product{sum.a, sum.b, sum.target, {}, {}, {}, {}};
  for (const ProductLoop& each : loops) {
    if (runs_along(product.c, each.var, bounds) && each.most > product.n.most) product.n = each;
    if (!mentions(product.c, each.var) && each.most > product.k.most) product.k = each;
  }
  if (!product.n.var || !product.k.var) return std::nullopt;
  if (mentions(product.a, product.n.var)) std::swap(product.a, product.b);
  if (mentions(product.a, product.n.var)) return std::nullopt;
  product.m = {{var("m", kInt64), builder::wide(1)}, 1};  // a vector has one row
  for (const ProductLoop& each : loops) {
    if (each.var != product.n.var && mentions(product.c, each.var) &&
        !mentions(product.b, each.var) && each.most > product.m.most) {
      product.m = each;
    }
  }
  for (const ProductLoop& each : loops) {
    if (each.var != product.m.var && each.var != product.n.var && each.var != product.k.var)
      product.batch.push_back({each.var, each.extent});
  }
  return product;
}

class ProductFinder {
 public:
  ProductFinder(Func function, Target target, analysis::Dependences& dependences)
      : function_(function), target_(target), dependences_(dependences), bounds_(function) {}

  Node within(Node node) {
    const For loop(node);
    // Lanes and GPU threads have no room for tiles of their own.
    if (node.is<LaunchThread>() || loop.thread() || loop.mode().text() == "vectorized") return node;
    if (const Node replacement = loop ? tiled(loop) : Node()) return replacement;
    return map_statements(node, bounds_, [&](Node each) { return within(each); });
  }

 private:
  // None if no nest of a product starts here.
  Node tiled(For outermost) {
    const std::vector<For> nest = analysis::rectangle_in({{}, seq({outermost})}, bounds_);
    if (nest.empty() || nest.back().body().size() != 1 ||
        !std::all_of(nest.begin(), nest.end(), may_dissolve)) {
      return {};
    }
    std::vector<ProductLoop> loops;
    Substitution from_zero;
    for (const For loop : nest) {
      loops.push_back({{loop.var(), loop.stop() - loop.start()}, most_iterations(loop)});
      from_zero[loop.var()] = loop.var() + loop.start();
    }
    const std::optional<analysis::Product> sum =
        analysis::product_of(substitute(nest.back().body()[0], from_zero));
    if (!sum || !multiplies_floats(*sum)) return {};
    const std::optional<MatrixProduct> product = with_roles(*sum, loops, bounds_);
    const std::string obstacle = product ? obstacle_to(*product)
                                         : "it needs a loop that sums, and one that runs along the "
                                           "result's last axis and moves only one factor";
    remark(outermost.location(), obstacle.empty() ? "this product runs in register tiles"
                                                  : "this product is not tiled: " + obstacle);
    if (!product || !obstacle.empty()) return outermost;
    return in_register_tiles(*product, target_, bounds_);
  }

  int64_t most_iterations(For loop) {
    const std::optional<int64_t> stated = loop.annotations().attr(kMostIterationsKey).constant();
    const analysis::Wide most = stated ? *stated : bounds_.difference(loop.stop(), loop.start()).hi;
    return static_cast<int64_t>(std::clamp<analysis::Wide>(most, 0, kLongestLoop));
  }

  // Empty if there is none.
  std::string obstacle_to(const MatrixProduct& product) {
    if (product.n.most < kFewestColumns ||
        product.m.most * product.n.most * product.k.most < kFewestMultiplications) {
      return "it is too small";
    }
    const Node inputs = list({product.a, product.b, list(product.c.indices())});
    if (bounds_.purity(inputs) == analysis::Purity::kEffects) return "an index may have effects";
    std::string obstacle;
    visit(inputs, [&](Node node) {
      if (!node.is<Load>() ||
          !dependences_.may_overlap(function_, data_of(node), data_of(product.c)))
        return;
      obstacle =
          fmt::format("'{}' may overlap '{}'", product.c.buffer().text(), buffer_of(node).text());
    });
    return obstacle;
  }

  Func function_;
  Target target_;
  analysis::Dependences& dependences_;
  analysis::Bounds bounds_;
};

Node with_tiles(Node module, bool (*is_chosen)(Node function)) {
  if (std::ranges::none_of(module, is_chosen)) return module;
  analysis::Dependences dependences(module);
  return map_funcs(module, [&](Func function) -> Node {
    const Target target = target_of(module, function);
    if (!is_chosen(function) || !has_room_for_tiles(target)) return function;
    return ProductFinder(function, target, dependences).within(function);
  });
}

}  // namespace

Node tile_products(Node module) {
  return with_tiles(module, [](Node /*function*/) { return true; });
}

Node tile_marked_products(Node module) {
  return with_tiles(
      module, [](Node function) { return bool(function.attr("attrs").attr("reorders_sums")); });
}

}  // namespace tenon::loops
