# RUN: opt %s --pass bind-threads --pass lower-blocks --pass flatten --pass merge-shared
# A barrier parts the two arrays, so they share their bytes. Each gets the barrier that it lacked.
@T.prim_func
def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "float32")):
    t = T.launch_thread("threadIdx.x", 64)
    First = T.decl_buffer((64,), "int32", scope="shared.dyn")
    Second = T.decl_buffer((64,), "float32", scope="shared.dyn")
    First[t] = X[t]
    mirrored: T.int32 = First[63 - t]
    T.tvm_storage_sync("shared")
    Second[t] = T.Cast("float32", mirrored)
    Y[t] = Second[(t + 1) % 64]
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
#     def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "float32")):
#         t = T.launch_thread("threadIdx.x", 64)
#         dyn_shared = T.allocate([T.int64(256)], "uint8", "shared.dyn", annotations={"buffers": [["First", T.int64(256), 8, 9], ["Second", T.int64(256), 11, 12]]})
#         dyn_shared_1 = T.decl_buffer((T.int64(256),), "uint8", data=dyn_shared, scope="shared.dyn")
#         First: T.handle("int32", "shared.dyn") = T.address_of(dyn_shared_1[T.int64(0)])
#         Second: T.handle("float32", "shared.dyn") = T.address_of(dyn_shared_1[T.int64(0)])
#         First_1 = T.decl_buffer((64,), "int32", data=First, scope="shared.dyn")
#         Second_1 = T.decl_buffer((64,), "float32", data=Second, scope="shared.dyn")
#         First_1[t] = X[t]
#         T.tvm_storage_sync("shared.dyn")
#         mirrored: T.int32 = First_1[63 - t]
#         T.tvm_storage_sync("shared")
#         Second_1[t] = T.Cast("float32", mirrored)
#         T.tvm_storage_sync("shared.dyn")
#         Y[t] = Second_1[(t + 1) % 64]
