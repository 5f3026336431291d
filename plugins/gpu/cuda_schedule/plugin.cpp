#include "cuda_schedule/passes.hpp"

TENON_COMPONENTS(tenon::pass<tenon::cuda_schedule::tile_attention>("tile-attention"),
                 tenon::pass<tenon::cuda_schedule::split_sums>("split-sums"),
                 tenon::pass<tenon::cuda_schedule::tile_matmul>("tile-matmul"),
                 tenon::pass<tenon::cuda_schedule::map_loops>("map-loops"),
                 tenon::pass<tenon::cuda_schedule::pipeline_stages>("pipeline-stages"));
