# RUN: opt %s --pass hoist-allocations
@T.prim_func
def main(A: T.Buffer((4,), "int32")):
    for i in range(4):
        Hoisted = T.decl_buffer((3,), "int32")
        Local = T.decl_buffer((3,), "int32", scope="local")
        Unknown = T.decl_buffer((A[i],), "int32")
        A[i] = Hoisted[0] + Local[0] + Unknown[0]
    for i in T.parallel(4):
        Sliced = T.decl_buffer((3,), "int32")
        A[i] = Sliced[0]
    for i in T.thread_binding(4, thread="threadIdx.x"):
        Own = T.decl_buffer((3,), "int32")
        A[i] = Own[0]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func(entry=True, outputs=[0])
#     def main(A: T.Buffer((4,), "int32")):
#         Hoisted = T.allocate([3], "int32", "global")
#         for i in range(4):
#             Hoisted_1 = T.decl_buffer((3,), "int32", data=Hoisted)
#             Local = T.decl_buffer((3,), "int32", scope="local")
#             Unknown = T.decl_buffer((A[i],), "int32")
#             A[i] = Hoisted_1[0] + Local[0] + Unknown[0]
#         Sliced = T.allocate([64], "int32", "global")
#         for i in T.parallel(4):
#             Sliced_slices = T.decl_buffer((64,), "int32", data=Sliced)
#             Sliced_1: T.handle("int32") = T.address_of(Sliced_slices[i * 16])
#             Sliced_2 = T.decl_buffer((3,), "int32", data=Sliced_1)
#             A[i] = Sliced_2[0]
#         for i in T.thread_binding(4, thread="threadIdx.x"):
#             Own = T.decl_buffer((3,), "int32")
#             A[i] = Own[0]
