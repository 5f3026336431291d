#include <tenon/sdk.hpp>

#include "packer/service.hpp"
#include "planner/plan_pools.hpp"

TENON_PLUGIN(R"toml(
name = "pool_planner"
version = "0.1.0"
help = "Places storage in memory pools at compile time."

[pass.plan-pools]
help = "Gives global storage of constant size a pool and an offset."
provides = ["planned"]
options.algorithm = { type = "string", default = "search", help = "The packer's algorithm: search, first_fit or skyline." }
options.place_io = { type = "bool", default = false, help = "Place the inputs and outputs too. A run may then overwrite its inputs." }
options.alignment = { type = "size", default = 0, help = "The least alignment; 0 means 64 on targets with wide vectors, else 4." }

[service."tenon.packer/1".packer]
help = "Gives buffers offsets, so that those alive together never overlap."

[kind."memory.pool"]
category = "info"
info = "pools"
signature = "; name: str, kind: str = 'workspace', size: size?, alignment: size?, used: size?"
spellings = ["I.pool"]
help = "A region of memory. Without a size it is unbounded; planning sets `used`."
)toml",
             tenon::pass<tenon::planner::plan_pools>("plan-pools"),
             tenon::Component{TENON_PACKER, "packer", &tenon::packer::kService});
