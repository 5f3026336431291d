#include <tenon/kind_services.hpp>
#include <tenon/module.hpp>

#include "device_mesh/annotations.hpp"
#include "device_mesh/run/devices.hpp"
#include "device_mesh/schedule.hpp"
#include "device_mesh/shard.hpp"

namespace tenon::mesh {
namespace {

// The kernel adds the code, from the generator of the module's target.
Node generate(Node module) {
  return map({{"files", map()}, {kScheduleKey, global_infos(module, kScheduleKey)[0]}});
}

Component whole(std::string_view kind) { return expander<on_whole_tensors>(kind); }
Component spelled(std::string_view kind) { return syntax<parse_call, print_call>(kind); }

}  // namespace
}  // namespace tenon::mesh

using namespace tenon::mesh;

TENON_PLUGIN(R"toml(
name = "device_mesh"
version = "0.1.0"
help = "Spreads a program over meshes of devices, moving the fewest bytes."

[pass.shard]
checked_on = "mesh-interpreter"
help = "Chooses layouts, and turns the entry into one program for every device and a schedule."
options.memory = { type = "size", help = "The most bytes that a device may use." }

[pass.unshard]
help = "Drops all placements, so that one device runs the program on whole tensors."

[codegen.mesh]
help = "Adds the schedule to the target's code."

[device.mesh]
help = "Runs a sharded artifact, one rank for each device."
options.collectives = { type = "string", default = "mpi", help = "The collectives service: mpi, nccl, loopback or another." }
options.local = { type = "string", default = "host", help = "The device that runs the loops." }
options.resident = { type = "strings", default = [], help = "Inputs whose shards are loaded only when their address changes; * for all." }

[device.mesh-interpreter]
help = "Runs a sharded module in the interpreter."
runs = "module"
options.collectives = { type = "string", default = "loopback", help = "The collectives service." }
options.local = { type = "string", default = "interpreter", help = "The device that runs the loops." }

[service."tenon.collectives/1".loopback]
help = "All ranks in this process, with every message checked."

[kind."mesh.device_mesh"]
category = "info"
signature = "shape: [int], device_ids: [int]"
spellings = ["R.device_mesh", "R.dist.device_mesh"]
services = ["tenon.validator/1"]
info = "mesh"
help = "A grid of devices."

[kind."mesh.vdevice"]
category = "info"
signature = "; target: any?, vdevice_id: int = 0, memory_scope: str = 'global'"
spellings = ["I.vdevice"]
services = ["tenon.validator/1"]
help = "A virtual device. Its position among the infos \"vdevice\" is its device id."

[kind."mesh.dummy"]
category = "info"
spellings = ["I.dummy_global_info"]
help = "A placeholder."

[kind."mesh.dtensor"]
category = "type"
signature = "shape: [index], dtype: dtype; device_mesh: info, placement: str, ndim: int = -1"
spellings = ["R.DTensor"]
help = "A tensor of that global shape, laid over a mesh."

[kind."mesh.call_tir"]
category = "value"
signature = "func: global, args: [value], tir_vars: [index]?"
spellings = ["R.dist.call_tir"]
services = ["tenon.expander/1"]
help = "Calls a func that is written over whole tensors; its results are placed as stated."

[kind."mesh.call_tir_local_view"]
category = "value"
signature = "func: global, args: [value], tir_vars: [index]?"
spellings = ["R.dist.call_tir_local_view"]
services = ["tenon.expander/1"]
help = "Calls a func that is written over one shard, on every device."

[kind."mesh.annotate_sharding"]
category = "value"
signature = "value: value; device_mesh: info, placement: str"
type = "=value"
spellings = ["R.dist.annotate_sharding"]
services = ["tenon.expander/1"]
help = "The same tensor, placed so."

[kind."mesh.redistribute"]
category = "value"
signature = "input: value; device_mesh: info, placement: str"
spellings = ["R.dist.redistribute"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "The same value as a DTensor in another layout."

[kind."mesh.replica_to_shard"]
category = "value"
signature = "input: value; num_workers: int, axis: int"
spellings = ["R.dist.redistribute_replica_to_shard"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "Each worker's own part."

[kind."mesh.const"]
category = "value"
signature = "value: blob"
spellings = ["R.dist.const"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "A constant, placed as its type says."

[kind."mesh.allreduce"]
category = "value"
signature = "x: value; op_type: str = 'sum', in_group: flag = true"
spellings = ["R.ccl.allreduce"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "The sum, prod, min, max or avg of the devices' values."

[kind."mesh.allgather"]
category = "value"
signature = "x: value; num_workers: int, in_group: flag = true"
spellings = ["R.ccl.allgather"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "The workers' values, joined along axis 0."

[kind."mesh.broadcast"]
category = "value"
signature = "x: value"
type = "=x"
spellings = ["R.ccl.broadcast_from_worker0"]
services = ["tenon.expander/1"]
help = "The first worker's value."

[kind."mesh.scatter"]
category = "value"
signature = "x: value; num_workers: int, axis: int = 0"
spellings = ["R.ccl.scatter_from_worker0"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "Each worker's part of the first worker's value."

[kind."mesh.to_vdevice"]
category = "value"
signature = "data: value; dst_vdevice: str"
spellings = ["R.to_vdevice"]
services = ["tenon.syntax/1", "tenon.expander/1"]
help = "The same tensor on a virtual device."

[kind."mesh.hint_on_device"]
category = "value"
signature = "data: value; dst_vdevice: str"
type = "=data"
spellings = ["R.hint_on_device"]
services = ["tenon.expander/1"]
help = "Says on which virtual device a tensor lies."
)toml",
             tenon::pass<shard>("shard"), tenon::pass<unshard>("unshard"),
             tenon::codegen<generate>("mesh"), compiled_device("mesh"),
             interpreting_device("mesh-interpreter"), loopback_service("loopback"),
             tenon::validator<validate>("mesh.device_mesh"),
             tenon::validator<validate>("mesh.vdevice"), whole("mesh.call_tir"),
             whole("mesh.call_tir_local_view"), whole("mesh.annotate_sharding"),
             whole("mesh.redistribute"), spelled("mesh.redistribute"),
             whole("mesh.replica_to_shard"), spelled("mesh.replica_to_shard"), whole("mesh.const"),
             spelled("mesh.const"), whole("mesh.allreduce"), spelled("mesh.allreduce"),
             whole("mesh.allgather"), spelled("mesh.allgather"), whole("mesh.broadcast"),
             whole("mesh.scatter"), spelled("mesh.scatter"), whole("mesh.to_vdevice"),
             spelled("mesh.to_vdevice"), whole("mesh.hint_on_device"));
