#include <tenon/sdk.hpp>

#include "pool_planner/csv/buffers.hpp"
#include "pool_planner/packer/service.hpp"
#include "pool_planner/planner/plan_pools.hpp"
#include "pool_planner/planner/plan_symbolic.hpp"

TENON_COMPONENTS(tenon::pass<tenon::pool_planner::plan_pools>("plan-pools"),
                 tenon::pass<tenon::pool_planner::plan_symbolic>("plan-symbolic"),
                 tenon::pass<tenon::pool_planner::check_pools>("check-pools"),
                 tenon::Component{TENON_PACKER, "packer", &tenon::pool_planner::packer::kService},
                 tenon::importer<tenon::pool_planner::read_buffers>("csv"),
                 tenon::codegen<tenon::pool_planner::write_plan>("csv"));
