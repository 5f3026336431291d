#include "graph/passes.hpp"

using namespace tenon;
using namespace tenon::graph;

TENON_COMPONENTS(pass<specialize>("specialize"), pass<with_rule<recognized>>("recognize"),
                 pass<with_rule<with_later_transposes>>("choose-layouts"),
                 pass<with_rule<in_integers>>("fuse-quantized"),
                 pass<with_rule<folded_unless_larger>>("fold-constants"),
                 pass<fold_scales>("fold-scales"), pass<share_values>("share-values"),
                 pass<with_rule<as_float_layer>>("choose-layers"),
                 pass<with_rule<fused>>("fuse-maps"),
                 tensors::lowering<lower_expect>("graph.expect"));
