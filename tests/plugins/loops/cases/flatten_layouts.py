# RUN: opt %s --pass flatten
@T.prim_func
def main(A: T.Buffer((4, 8), "float32"), b: T.handle, C: T.Buffer((), "float32")):
    n = T.int32()
    B = T.match_buffer(b, (2, n), "float32")
    W = T.decl_buffer((2, 4), "float32", data=A.data, strides=(16, 2), elem_offset=1)
    for i in range(2):
        B[i, 0:4] = W[i, 0:4]
    C[()] = A[3, 7]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func(entry=True, outputs=[1, 2])
#     def main(A: T.Buffer((4, 8), "float32"), B_handle: T.handle, C: T.Buffer((), "float32")):
#         n = T.int32()
#         B = T.match_buffer(B_handle, (2, n), "float32")
#         A_1 = T.decl_buffer((32,), "float32", data=A.data)
#         B_1 = T.decl_buffer((T.int64(2) * T.Cast("int64", n),), "float32", data=B.data)
#         C_1 = T.decl_buffer((1,), "float32", data=C.data)
#         W = T.decl_buffer((24,), "float32", data=A.data)
#         for i in range(2):
#             B_1[T.Cast("int64", i) * T.Cast("int64", n):T.Cast("int64", i) * T.Cast("int64", n) + T.int64(4)] = W[T.Ramp(1 + i * 16, 2, 4)]
#         C_1[0] = A_1[31]
