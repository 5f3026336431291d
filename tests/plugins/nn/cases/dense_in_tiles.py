# RUN: opt %s --pass select-target --pass lower-nn --set select-target.isa=neon
# With a dot product, the weights are packed for it.
@R.function
def main(x: R.Tensor((2, 4), "int8")):
    return R.nn.fully_connected(
        x,
        R.const([[1, 2, 3, 4], [-4, 3, -2, 1], [9, 0, 0, -9], [1, 1, 1, 1]], "int8"),
        R.const([10, 20, 30, 40], "int32"),
        filter_scales=R.const([0.25], "float32"),
        input_scale=T.float32(1),
        output_scale=T.float32(1),
        out_sinfo=R.Tensor((2, 4), "int8"),
    )
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import relax as R
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     I.module_global_infos({"targets": [I.target(name="cpu", codegen="c", isa="neon", vector_bytes=16, vector_registers=32)]})
#
#     @T.prim_func(private=True)
#     def fully_connected_0(input: T.Buffer((2, 4), "int8"), output: T.Buffer((2, 4), "int8")):
#         input_view = T.decl_buffer((8,), "int8", data=input.data)
#         output_view = T.decl_buffer((8,), "int8", data=output.data)
#         bias = T.allocate_const([10, 20, 30, 40], "int32", [4])
#         bias_1 = T.decl_buffer((4,), "int32", data=bias)
#         weights = T.allocate_const([1, 2, 3, 4, -4, 3, -2, 1, 9, 0, 0, -9, 1, 1, 1, 1], "int8", [16])
#         weights_1 = T.decl_buffer((16,), "int8", data=weights)
#         for tile in range(2):
#             start: T.int32x4 = bias_1[0:4]
#             sum = T.decl_buffer((1,), "int32x4", scope="local")
#             sum[0] = start
#             from_1: T.int32 = tile * 4
#             value: T.int8x4 = input_view[from_1:from_1 + 4]
#             sum[0] = T.tile.dot(sum[0], value, weights_1[0:16])
#             to: T.int32 = tile * 4
#             result: T.int32x4 = T.tile.rescale(sum[0], T.Broadcast(1073741824, 4), T.Broadcast(1, 4))
#             output_view[to:to + 4] = T.tile.narrow(result, dtype="int8x4", zero_point=0, low=-128, high=127)
#
#     @R.function(entry=True)
#     def main(x: R.Tensor((2, 4), "int8")) -> R.Tensor((2, 4), "int8"):
#         output0 = R.call_tir(Module.fully_connected_0, (x,), out_sinfo=R.Tensor((2, 4), "int8"))
#         return output0
