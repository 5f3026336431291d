#include <tenon/analysis/simplify.hpp>

#include "loops/passes.hpp"

namespace tenon::loops {
namespace {

Node simplify(Node module) {
  return map_funcs(module, [](Func function) { return analysis::simplify(function); });
}

}  // namespace
}  // namespace tenon::loops

TENON_PLUGIN(R"toml(
name = "loops"
version = "0.1.0"
help = "Lowers graphs and blocks to flat loops, and makes those fast."

[pass.check-loops]
help = "Refuses indices that are surely out of bounds, drops marks that may be wrong, and finds outputs that are not wholly written."

[pass.lower-graph]
help = "Turns each graph into a func that allocates its values and calls other funcs."
provides = ["funcs"]

[pass.lower-blocks]
help = "Turns blocks and match_buffer into plain statements."
provides = ["loops"]

[pass.compact-buffers]
help = "Shrinks a large shared or local buffer to the tile that is in use."
requires = ["loops"]

[pass.flatten]
help = "Gives each access one index, into a one-dimensional view."
provides = ["flat"]

[pass.simplify]
help = "Simplifies integer arithmetic, and removes what bounds decide."

[pass.hoist-allocations]
help = "Moves global allocations out of loops and branches."
options.constant = { type = "bool", default = true, help = "Also those of constant size in serial loops, which can be planned where they are." }

[pass.vectorize]
help = "Vectorizes marked loops, and innermost ones where that changes no bit."
requires = ["flat"]
provides = ["vectorized"]
options.automatic = { type = "bool", default = true, help = "Whether loops that are not marked are tried too." }

[pass.parallelize]
help = "Gives threads to marked loops, and to big outer ones whose iterations are independent."
options.threads = { type = "int", default = 0, help = "0 leaves the number to OpenMP; 1 makes every loop serial." }
options.min_work = { type = "int", default = 4000000, help = "The least operations for which a loop that is not marked gets threads." }

[kind."state.read"]
category = "value"
signature = "initial: blob"
spellings = ["R.state.read"]
help = "What the last call left with state.write; in the first call, and after a reset, `initial`."

[kind."state.write"]
category = "value"
signature = "state: var, next: value"
spellings = ["R.state.write"]
help = "Gives `next`, and keeps it for the state.read that `state` is bound to."
)toml",
             tenon::pass<tenon::loops::check_loops>("check-loops"),
             tenon::pass<tenon::loops::lower_graph>("lower-graph"),
             tenon::pass<tenon::loops::lower_blocks>("lower-blocks"),
             tenon::pass<tenon::loops::compact_buffers>("compact-buffers"),
             tenon::pass<tenon::loops::flatten>("flatten"),
             tenon::pass<tenon::loops::simplify>("simplify"),
             tenon::pass<tenon::loops::hoist_allocations>("hoist-allocations"),
             tenon::pass<tenon::loops::vectorize>("vectorize"),
             tenon::pass<tenon::loops::parallelize>("parallelize"));
