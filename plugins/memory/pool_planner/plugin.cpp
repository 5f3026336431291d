#include <tenon/sdk.hpp>

#include "csv/buffers.hpp"
#include "packer/service.hpp"
#include "planner/plan_pools.hpp"

TENON_PLUGIN(R"toml(
name = "pool_planner"
version = "0.1.0"
help = "Places storage in memory pools at compile time."

[pass.plan-pools]
help = "Gives global storage of constant size a pool and an offset."
provides = ["planned"]
options.algorithm = { type = "string", default = "search", choices = ["search", "first_fit", "skyline", "greedy_by_size", "greedy_by_conflicts", "hill_climb"], help = "The last three are TVM's." }
options.capacity = { type = "size", help = "Only fit within this, in each workspace pool that has no size of its own." }
options.effort = { type = "float", default = 1, help = "A multiple of the search's budget, which is at most about 2 s; 0 is a quick plan." }
options.place_io = { type = "bool", default = false, help = "Place the inputs and outputs too. A run may then overwrite its inputs." }
options.preserve_inputs = { type = "bool", default = false, help = "With place_io, keep the inputs intact. That takes more memory." }
options.alignment = { type = "size", default = 0, help = "The least alignment. In a program, 0 means 64 on targets with wide vectors, else 4." }

[pass.check-pools]
help = "Fails unless the program would fit the pools that have a size, and changes nothing."
options.lowering = { type = "strings", default = ["lower-nn", "lower-graph", "lower-blocks", "flatten", "simplify"], help = "The passes that prepare a copy for plan-pools." }

[service."tenon.packer/1".packer]
help = "Gives buffers offsets, so that those alive together never overlap."

[importer.csv]
help = "Reads buffers in MiniMalloc's format."
extensions = [".csv", ".tsv"]
pipeline = "pack"

[codegen.csv]
help = "Writes the buffers with their offsets, as plan.csv."
requires = ["planned"]

[kind."memory.pool"]
category = "info"
info = "pools"
signature = """; name: str, kind: str = 'workspace', size: size?, alignment: size?, \
  targets: [str]?, section: str?, read_bandwidth: float?, write_bandwidth: float?, \
  read_latency: float?, write_latency: float?, used: size?, persistent: flag = false"""
spellings = ["I.pool"]
help = "A region of memory. Without a size it is unbounded; planning sets `used`."

[kind."memory.table"]
category = "info"
signature = "; names: blob, rows: blob, lifetimes: blob, source: blob, offsets: blob?"
spellings = ["I.buffer_table"]
help = "Buffers to plan that belong to no program."
)toml",
             tenon::pass<tenon::planner::plan_pools>("plan-pools"),
             tenon::pass<tenon::planner::check_pools>("check-pools"),
             tenon::Component{TENON_PACKER, "packer", &tenon::packer::kService},
             tenon::importer<tenon::csv::read_buffers>("csv"),
             tenon::codegen<tenon::csv::write_plan>("csv"));
