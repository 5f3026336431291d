# RUN: opt %s --pass bind-threads --pass lower-blocks --pass flatten --pass map-loops
# The rows get threads. Within one, each step needs the one before.
@T.prim_func
def main(X: T.Buffer((64, 8), "int32")):
    for i in range(64):
        for j in range(1, 8):
            X[i, j] = X[i, j] + X[i, j - 1]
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
#     @T.prim_func(entry=True, outputs=[0])
#     def main(X: T.Buffer((64, 8), "int32")):
#         X_1 = T.decl_buffer((512,), "int32", data=X.data)
#         block = T.launch_thread("blockIdx.x", 1)
#         thread = T.launch_thread("threadIdx.x", 64)
#         for j in range(1, 8):
#             X_1[thread * 8 + j] = X_1[thread * 8 + j] + X_1[thread * 8 + j - 1]
