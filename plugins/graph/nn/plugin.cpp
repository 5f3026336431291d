#include "nn/graph/passes.hpp"
#include "nn/tile/tile_manifest.hpp"

using namespace tenon;
TENON_COMPONENTS(pass<nn::check_operators>("check-nn"), pass<nn::lower_operators>("lower-nn"),
                 evaluator<nn::evaluate_operator>("nn.*"), NN_TILE_COMPONENTS);
