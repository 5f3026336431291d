#include <tenon/kind_services.hpp>
#include <tenon/module.hpp>

#include "device_mesh/annotations.hpp"
#include "device_mesh/run/devices.hpp"
#include "device_mesh/schedule.hpp"
#include "device_mesh/shard.hpp"

namespace tenon::device_mesh {
namespace {

// The kernel adds the code, from the generator of the module's target.
Node generate(Node module) { return artifact_with_schedule(schedule_in(module)); }

Component whole(std::string_view kind) { return expander<on_whole_tensors>(kind); }
Component spelled(std::string_view kind) { return syntax<parse_call, print_call>(kind); }

}  // namespace
}  // namespace tenon::device_mesh

using namespace tenon::device_mesh;

TENON_COMPONENTS(tenon::pass<shard>("shard"), tenon::pass<unshard>("unshard"),
                 tenon::codegen<generate>("mesh"), compiled_device("mesh"),
                 interpreting_device("mesh-interpreter"), loopback_service("loopback"),
                 tenon::validator<validate>("mesh.device_mesh"),
                 tenon::validator<validate>("mesh.vdevice"), whole("mesh.call_tir"),
                 whole("mesh.call_tir_local_view"), whole("mesh.annotate_sharding"),
                 whole("mesh.redistribute"), spelled("mesh.redistribute"),
                 whole("mesh.replica_to_shard"), spelled("mesh.replica_to_shard"),
                 whole("mesh.const"), spelled("mesh.const"), whole("mesh.allreduce"),
                 spelled("mesh.allreduce"), whole("mesh.allgather"), spelled("mesh.allgather"),
                 whole("mesh.broadcast"), whole("mesh.scatter"), spelled("mesh.scatter"),
                 whole("mesh.to_vdevice"), spelled("mesh.to_vdevice"),
                 whole("mesh.hint_on_device"));
