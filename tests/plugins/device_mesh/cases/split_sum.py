# RUN: opt %s -p mesh --set select-target.isa=portable
# Each of two devices sums its half of every row, and an allreduce adds the halves.
@I.ir_module
class Module:
    I.module_global_infos({"mesh": [R.device_mesh((2,), I.Range(0, 2))]})

    @T.prim_func(private=True)
    def total(x: T.Buffer((2, 64), "int32"), y: T.Buffer((2,), "int32")):
        for i, k in T.grid(2, 64):
            with T.block("total"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    y[vi] = 0
                y[vi] = y[vi] + x[vi, vk]

    @R.function
    def main(x: R.DTensor((2, 64), "int32", "mesh[0]", "S[1]")):
        y = R.dist.call_tir(Module.total, (x,), out_sinfo=R.DTensor((2,), "int32", "mesh[0]", "R"))
        return y
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     I.module_global_infos({"mesh": [R.device_mesh([2], [0, 1])], "mesh_schedule": [{"alignment": 64, "arena_bytes": 328, "meshes": [{"devices": [0, 1], "shape": [2]}], "shards": [{"dtype": "int32", "mesh": 0, "name": "x", "offset": 0, "placement": "S[1]", "shape": [2, 64], "spans": [{"axes": []}, {"axes": [0]}]}, {"dtype": "int32", "mesh": 0, "name": "x", "offset": 0, "placement": "S[1]", "shape": [2, 64], "spans": [{"axes": []}, {"axes": [0]}]}, {"dtype": "int32", "mesh": 0, "name": "y", "offset": 256, "partial": [1, 0], "placement": "P(sum)", "shape": [2], "spans": [{"axes": []}]}, {"dtype": "int32", "mesh": 0, "name": "y", "offset": 320, "placement": "R", "shape": [2], "spans": [{"axes": []}]}, {"dtype": "int32", "mesh": 0, "name": "y", "offset": 320, "placement": "R", "shape": [2], "spans": [{"axes": []}]}], "slots": ["int32", "int32"], "steps": [{"do": "load", "number": 0, "shards": [0]}, {"do": "compute", "number": 0, "shards": [2, 1], "slots": [0, 1]}, {"axis": 0, "do": "all_reduce", "shards": [2, 3]}, {"do": "store", "number": 1, "shards": [4]}]}], "targets": [I.target(name="cpu", codegen="c")]})
#
#     @T.prim_func(private=True)
#     def total_shard(
#         y: T.Buffer((T.int64(2),), "int32"),
#         x: T.Buffer((T.int64(2), T.int64(32)), "int32"),
#         start: T.int64,
#     ):
#         T.func_attr({"tir.noalias": T.bool(True)})
#         x_1 = T.decl_buffer((T.int64(64),), "int32", data=x.data)
#         for i in range(T.int64(2)):
#             y[i] = 0
#         for i, k in T.grid(T.int64(2), T.int64(32)):
#             y[i] = y[i] + x_1[i * T.int64(32) + k]
#
#     @T.prim_func(entry=True, outputs=[1])
#     def main(numbers_handle: T.handle, written_handle: T.handle, read_handle: T.handle):
#         step = T.int64()
#         position = T.int64()
#         numbers = T.match_buffer(numbers_handle, (T.int64(0), step, position), "uint8")
#         length = T.int64()
#         written = T.match_buffer(written_handle, (length,), "int32")
#         length_1 = T.int64()
#         read = T.match_buffer(read_handle, (length_1,), "int32")
#         start: T.int64 = position % T.int64(2) * T.int64(32)
#         y = T.decl_buffer((T.int64(2),), "int32", data=written.data)
#         x = T.decl_buffer((T.int64(2), T.int64(32)), "int32", data=read.data)
#         Module.total_shard(y, x, start)
