# RUN: opt %s --pass select-target --pass lower-nn --set select-target.isa=portable
# One func is left, and no padded copy of the image.
@R.function
def main(x: R.Tensor((1, 1, 3, 1), "float32")):
    wide: R.Tensor((1, 1, 5, 1), "float32") = R.nn.pad(x, before=[0, 0, 1, 0], after=[0, 0, 1, 0], value=T.float32(0))
    y: R.Tensor((1, 1, 3, 1), "float32") = R.nn.conv2d_nhwc(wide, R.const([[[[1], [2], [3]]]], "float32"))
    return y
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
#     def conv2d_0(
#         input: T.Buffer((1, 1, 3, 1), "float32"),
#         output: T.Buffer((1, 1, 3, 1), "float32"),
#     ):
#         weights = T.allocate_const([1.0, 2.0, 3.0], "float32", [3])
#         weights_1 = T.decl_buffer((3,), "float32", data=weights)
#         for x in range(3):
#             sum = T.decl_buffer((1,), "float32", scope="local")
#             sum[0] = T.float32(0.0)
#             for j in range(T.max(1 - x, 0), T.min(4 - x, 3)):
#                 value: T.float32 = input[0, 0, x + j - 1, 0]
#                 sum[0] = T.tile.dot(sum[0], value, weights_1[j])
#             result: T.float32 = sum[0]
#             output[0, 0, x, 0] = result
#
#     @R.function(entry=True)
#     def main(x: R.Tensor((1, 1, 3, 1), "float32")) -> R.Tensor((1, 1, 3, 1), "float32"):
#         y = R.call_tir(Module.conv2d_0, (x,), out_sinfo=R.Tensor((1, 1, 3, 1), "float32"))
#         return y
