#include <tenon/analysis/simplify.hpp>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

Node simplify(Node module) {
  return map_funcs(module, [](Func function) { return analysis::simplify(function); });
}

}  // namespace
}  // namespace tenon::loops

TENON_COMPONENTS(tenon::pass<tenon::loops::check_loops>("check-loops"),
                 tenon::pass<tenon::loops::lower_graph>("lower-graph"),
                 tenon::pass<tenon::loops::read_hints>("read-hints"),
                 tenon::pass<tenon::loops::lower_blocks>("lower-blocks"),
                 tenon::pass<tenon::loops::compact_buffers>("compact-buffers"),
                 tenon::pass<tenon::loops::tile_products>("tile-products"),
                 tenon::pass<tenon::loops::flatten>("flatten"),
                 tenon::pass<tenon::loops::simplify>("simplify"),
                 tenon::pass<tenon::loops::hoist_allocations>("hoist-allocations"),
                 tenon::pass<tenon::loops::vectorize>("vectorize"),
                 tenon::pass<tenon::loops::offer_maps>("offer-maps"),
                 tenon::pass<tenon::loops::expand_functions>("expand-functions"),
                 tenon::pass<tenon::loops::parallelize>("parallelize"));
