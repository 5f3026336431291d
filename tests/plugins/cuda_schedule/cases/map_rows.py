# RUN: opt %s --pass bind-threads --pass lower-blocks --pass flatten --pass map-loops
# A warp shares each row's sum.
@T.prim_func
def main(X: T.Buffer((64, 256), "int32"), Y: T.Buffer((64,), "int32")):
    for i in range(64):
        Y[i] = 0
        for j in range(256):
            Y[i] = Y[i] + X[i, j]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     I.module_global_infos({"targets": [I.target(name="cuda", codegen="cuda", isa="cuda", vector_bytes=16)]})
#
#     @T.prim_func(entry=True, outputs=[1])
#     def main(X: T.Buffer((64, 256), "int32"), Y: T.Buffer((64,), "int32")):
#         X_1 = T.decl_buffer((16384,), "int32", data=X.data)
#         block = T.launch_thread("blockIdx.x", 16)
#         group = T.launch_thread("threadIdx.y", 4)
#         thread = T.launch_thread("threadIdx.x", 32)
#         row: T.int32 = block * 4 + group
#         Y_1 = T.decl_buffer((1,), "int32", scope="local")
#         Y_1[0] = 0
#         share = T.decl_buffer((1,), "int32", scope="local")
#         share[0] = 0
#         for step in T.unroll(2):
#             run: T.int32 = thread + step * 32
#             X_2 = T.decl_buffer((4,), "int32", scope="local")
#             X_2[0:4] = X_1[row * 256 + run * 4:row * 256 + run * 4 + 4]
#             for lane in T.unroll(4):
#                 share[0] = share[0] + X_2[lane]
#         partial = T.decl_buffer((1,), "int32", scope="local")
#         partial[0] = share[0]
#         other: T.int32 = T.tvm_warp_shuffle_xor(T.uint32(4294967295), partial[0], 1, 32, 32)
#         partial[0] = T.Select(T.bitwise_and(group * 32 + thread, 1) == 0, partial[0], other) + T.Select(T.bitwise_and(group * 32 + thread, 1) == 0, other, partial[0])
#         other_1: T.int32 = T.tvm_warp_shuffle_xor(T.uint32(4294967295), partial[0], 2, 32, 32)
#         partial[0] = T.Select(T.bitwise_and(group * 32 + thread, 2) == 0, partial[0], other_1) + T.Select(T.bitwise_and(group * 32 + thread, 2) == 0, other_1, partial[0])
#         other_2: T.int32 = T.tvm_warp_shuffle_xor(T.uint32(4294967295), partial[0], 4, 32, 32)
#         partial[0] = T.Select(T.bitwise_and(group * 32 + thread, 4) == 0, partial[0], other_2) + T.Select(T.bitwise_and(group * 32 + thread, 4) == 0, other_2, partial[0])
#         other_3: T.int32 = T.tvm_warp_shuffle_xor(T.uint32(4294967295), partial[0], 8, 32, 32)
#         partial[0] = T.Select(T.bitwise_and(group * 32 + thread, 8) == 0, partial[0], other_3) + T.Select(T.bitwise_and(group * 32 + thread, 8) == 0, other_3, partial[0])
#         other_4: T.int32 = T.tvm_warp_shuffle_xor(T.uint32(4294967295), partial[0], 16, 32, 32)
#         partial[0] = T.Select(T.bitwise_and(group * 32 + thread, 16) == 0, partial[0], other_4) + T.Select(T.bitwise_and(group * 32 + thread, 16) == 0, other_4, partial[0])
#         share[0] = partial[0]
#         Y_1[0] = share[0] + Y_1[0]
#         if thread == 0:
#             Y[row] = Y_1[0]
