# RUN: opt %s --pass select-target --pass lower-nn --set select-target.isa=portable
# With no vectors, a layer is scalar sums.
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
#     I.module_global_infos({"targets": [I.target(name="cpu", codegen="c")]})
#
#     @T.prim_func(private=True)
#     def fully_connected_0(input: T.Buffer((2, 4), "int8"), output: T.Buffer((2, 4), "int8")):
#         input_view = T.decl_buffer((1, 1, 2, 4), "int8", data=input.data)
#         output_view = T.decl_buffer((1, 1, 2, 4), "int8", data=output.data)
#         weights = T.allocate_const([1, -4, 9, 1, 2, 3, 0, 1, 3, -2, 0, 1, 4, 1, -9, 1], "int8", [16])
#         weights_1 = T.decl_buffer((16,), "int8", data=weights)
#         bias = T.allocate_const([10, 20, 30, 40], "int32", [4])
#         bias_1 = T.decl_buffer((4,), "int32", data=bias)
#         for x in range(2):
#             sum = T.decl_buffer((1,), "int32", scope="local")
#             sum[0] = bias_1[0]
#             sum_1 = T.decl_buffer((1,), "int32", scope="local")
#             sum_1[0] = bias_1[1]
#             sum_2 = T.decl_buffer((1,), "int32", scope="local")
#             sum_2[0] = bias_1[2]
#             sum_3 = T.decl_buffer((1,), "int32", scope="local")
#             sum_3[0] = bias_1[3]
#             for level in range(4):
#                 value: T.int8 = input_view[0, 0, x, level]
#                 sum[0] = T.tile.dot(sum[0], value, weights_1[level * 4])
#                 sum_1[0] = T.tile.dot(sum_1[0], value, weights_1[level * 4 + 1])
#                 sum_2[0] = T.tile.dot(sum_2[0], value, weights_1[level * 4 + 2])
#                 sum_3[0] = T.tile.dot(sum_3[0], value, weights_1[level * 4 + 3])
#             result: T.int32 = T.tile.rescale(sum[0], 1073741824, 1)
#             output_view[0, 0, x, 0] = T.tile.narrow(result, dtype="int8", zero_point=0, low=-128, high=127)
#             result_1: T.int32 = T.tile.rescale(sum_1[0], 1073741824, 1)
#             output_view[0, 0, x, 1] = T.tile.narrow(result_1, dtype="int8", zero_point=0, low=-128, high=127)
#             result_2: T.int32 = T.tile.rescale(sum_2[0], 1073741824, 1)
#             output_view[0, 0, x, 2] = T.tile.narrow(result_2, dtype="int8", zero_point=0, low=-128, high=127)
#             result_3: T.int32 = T.tile.rescale(sum_3[0], 1073741824, 1)
#             output_view[0, 0, x, 3] = T.tile.narrow(result_3, dtype="int8", zero_point=0, low=-128, high=127)
#
#     @R.function(entry=True)
#     def main(x: R.Tensor((2, 4), "int8")) -> R.Tensor((2, 4), "int8"):
#         output0 = R.call_tir(Module.fully_connected_0, (x,), out_sinfo=R.Tensor((2, 4), "int8"))
#         return output0
