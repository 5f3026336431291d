# RUN: opt %s --pass simplify
@T.prim_func
def main(a: T.handle, x: T.int32):
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    for i, j, once in T.grid(n, 4, 1):
        if i < n and j >= 0:
            A[i // 5 * 5 + i % 5] = (j * 8 + once + 3) // 8 + T.min(j, 3) - j
        # These stay: the product and the sum may wrap.
        A[0] = x * 2 // 2
        if x + 1 > x:
            A[1] = 0
        # A condition on memory says nothing once memory has changed.
        if A[2] > 0:
            A[2] = 0
            A[3] = T.max(A[2], 1)
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func(entry=True, outputs=[0])
#     def main(A_handle: T.handle, x: T.int32):
#         n = T.int32()
#         A = T.match_buffer(A_handle, (n,), "int32")
#         for i, j in T.grid(n, 4):
#             A[i] = j
#             A[0] = x * 2 // 2
#             if x + 1 > x:
#                 A[1] = 0
#             if A[2] > 0:
#                 A[2] = 0
#                 A[3] = T.max(A[2], 1)
