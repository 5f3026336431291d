#include "cuda_schedule/passes.hpp"

TENON_PLUGIN(R"toml(
name = "cuda_schedule"
version = "0.1.0"
help = "Turns plain loops into GPU kernels: products on tensor cores, stages, and a default mapping."

[pass.tile-matmul]
help = "Makes a tiled kernel of each product of 16-bit floats or bytes, with the elementwise work around it."
requires = ["flat"]
options.shared = { type = "size", default = "163 KiB", help = "The shared memory that a block may take." }
options.multiprocessors = { type = "int", default = 132, help = "How many the GPU has. It only guides the choice of a tile." }
options.tile = { type = "string", default = "auto", choices = ["auto", "128x256", "128x128", "64x128", "64x64"], help = "The rows and columns that a block computes." }

[pass.map-loops]
help = "Fuses the loops that are bound to no thread, and makes kernels of them."
requires = ["flat"]

[pass.pipeline-stages]
help = "Fills the shared tiles of each loop that is annotated with pipeline_stages some iterations ahead."
requires = ["flat"]
options.swizzle = { type = "bool", default = true, help = "Whether the rows of the tiles are permuted, against bank conflicts." }
)toml",
             tenon::pass<tenon::schedule::tile_matmul>("tile-matmul"),
             tenon::pass<tenon::schedule::map_loops>("map-loops"),
             tenon::pass<tenon::schedule::pipeline_stages>("pipeline-stages"));
