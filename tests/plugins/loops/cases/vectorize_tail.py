# RUN: opt %s --pass select-target --pass flatten --pass vectorize --set select-target.isa=avx2
@T.prim_func
def main(A: T.Buffer((19,), "int8"), B: T.Buffer((19,), "float32")):
    T.func_attr({"tir.noalias": True})
    for i in T.serial(19, annotations={"mine": 1}):
        B[i] = T.Cast("float32", A[i]) * T.float32(0.5)
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     I.module_global_infos({"targets": [I.target(name="cpu", codegen="c", isa="avx2", vector_bytes=32, vector_registers=16)]})
#
#     @T.prim_func(entry=True, outputs=[1])
#     def main(A: T.Buffer((19,), "int8"), B: T.Buffer((19,), "float32")):
#         T.func_attr({"tir.noalias": T.bool(True)})
#         for i_vector in T.serial(2, annotations={"mine": 1}):
#             i: T.int32 = i_vector * 8
#             B[i:i + 8] = T.Cast("float32x8", A[i:i + 8]) * T.Broadcast(T.float32(0.5), 8)
#         for i in T.serial(16, 19, annotations={"mine": 1}):
#             B[i] = T.Cast("float32", A[i]) * T.float32(0.5)
