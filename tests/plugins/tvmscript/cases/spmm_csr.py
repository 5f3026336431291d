# RUN: opt %s --round-trip
# Y[r, :] = sum(Val[p] * X[Col[p], :] for p in range(Ptr[r], Ptr[r + 1]))   (Ptr m+1 and Col nnz int32; Val nnz, X k x 64, Y m x 64 float32)
# One block per row, one thread per output column. Non-zeros pass through shared memory 45 at a time
# (180 B + 180 B). The second barrier protects the tile from the next iteration's writes.
from tvm.script import ir as I
from tvm.script import tir as T


@I.ir_module
class Module:
    @T.prim_func
    def main(ptr: T.handle, col: T.handle, val: T.handle, x: T.handle, y: T.handle):
        T.func_attr({"tir.noalias": T.bool(True)})
        m = T.int32()
        k = T.int32()
        nnz = T.int32()
        Ptr = T.match_buffer(ptr, (m + 1,), "int32")
        Col = T.match_buffer(col, (nnz,), "int32")
        Val = T.match_buffer(val, (nnz,), "float32")
        X = T.match_buffer(x, (k, 64), "float32")
        Y = T.match_buffer(y, (m, 64), "float32")
        r = T.launch_thread("blockIdx.x", m)
        cols = T.allocate([45], "int32", "shared.dyn")
        vals = T.allocate([45], "float32", "shared.dyn")
        Cols = T.decl_buffer((45,), "int32", data=cols, scope="shared.dyn")
        Vals = T.decl_buffer((45,), "float32", data=vals, scope="shared.dyn")
        t = T.launch_thread("threadIdx.x", 64)
        acc = T.allocate([1], "float32", "local")
        Acc = T.decl_buffer((1,), "float32", data=acc, scope="local")
        first: T.int32 = Ptr[r]
        count: T.int32 = Ptr[r + 1] - first
        Acc[0] = T.float32(0)
        for tile in range((count + 44) // 45):
            filled: T.int32 = T.min(count - tile * 45, 45)
            if t < filled:
                Cols[t] = Col[first + tile * 45 + t]
                Vals[t] = Val[first + tile * 45 + t]
            T.tvm_storage_sync("shared.dyn")
            for p in range(filled):
                Acc[0] = Acc[0] + Vals[p] * X[Cols[p], t]
            T.tvm_storage_sync("shared.dyn")
        Y[r, t] = Acc[0]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func
#     def main(
#         Ptr_handle: T.handle,
#         Col_handle: T.handle,
#         Val_handle: T.handle,
#         X_handle: T.handle,
#         Y_handle: T.handle,
#     ):
#         m = T.int32()
#         Ptr = T.match_buffer(Ptr_handle, (m + 1,), "int32")
#         nnz = T.int32()
#         Col = T.match_buffer(Col_handle, (nnz,), "int32")
#         Val = T.match_buffer(Val_handle, (nnz,), "float32")
#         k = T.int32()
#         X = T.match_buffer(X_handle, (k, 64), "float32")
#         Y = T.match_buffer(Y_handle, (m, 64), "float32")
#         T.func_attr({"tir.noalias": T.bool(True)})
#         r = T.launch_thread("blockIdx.x", m)
#         cols = T.allocate([45], "int32", "shared.dyn")
#         vals = T.allocate([45], "float32", "shared.dyn")
#         Cols = T.decl_buffer((45,), "int32", data=cols, scope="shared.dyn")
#         Vals = T.decl_buffer((45,), "float32", data=vals, scope="shared.dyn")
#         t = T.launch_thread("threadIdx.x", 64)
#         Acc = T.decl_buffer((1,), "float32", scope="local")
#         first: T.int32 = Ptr[r]
#         count: T.int32 = Ptr[r + 1] - first
#         Acc[0] = T.float32(0.0)
#         for tile in range((count + 44) // 45):
#             filled: T.int32 = T.min(count - tile * 45, 45)
#             if t < filled:
#                 Cols[t] = Col[first + tile * 45 + t]
#                 Vals[t] = Val[first + tile * 45 + t]
#             T.tvm_storage_sync("shared.dyn")
#             for p in range(filled):
#                 Acc[0] = Acc[0] + Vals[p] * X[Cols[p], t]
#             T.tvm_storage_sync("shared.dyn")
#         Y[r, t] = Acc[0]
