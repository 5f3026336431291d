# RUN: opt %s --pass lower-blocks
# The init leaves the reduction's loop, and the allocation keeps its candidates.
@T.prim_func
def main(A: T.Buffer((4, 9), "float32"), B: T.Buffer((4,), "float32")):
    s = T.allocate([4], "float32", "global", annotations={"candidate_memory_pools": ["sram"]})
    S = T.decl_buffer((4,), "float32", data=s)
    for i, k in T.grid(4, 9):
        with T.block("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                S[vi] = T.float32(0)
            S[vi] = S[vi] + A[vi, vk]
    for i in range(8):
        with T.block("copy"):
            vi = T.axis.spatial(4, i)
            T.where(i < 4)
            B[vi] = S[vi]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func(entry=True, outputs=[1])
#     def main(A: T.Buffer((4, 9), "float32"), B: T.Buffer((4,), "float32")):
#         s = T.allocate([4], "float32", "global", annotations={"candidate_memory_pools": ["sram"]})
#         S = T.decl_buffer((4,), "float32", data=s)
#         for i in range(4):
#             S[i] = T.float32(0.0)
#             for k in range(9):
#                 S[i] = S[i] + A[i, k]
#         for i in range(8):
#             if i < 4:
#                 B[i] = S[i]
