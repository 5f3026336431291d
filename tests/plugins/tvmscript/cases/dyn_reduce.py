# RUN: opt %s --round-trip
# Y = (X * X[:, ::-1]).sum(axis=1)   (float32; X m x n, Y m; m and n symbolic)
# One block per row. Dynamic shared memory is 4*n + 512 bytes, above 48 KiB once n > 12160.
from tvm.script import ir as I
from tvm.script import tir as T


@I.ir_module
class Module:
    @T.prim_func
    def main(x: T.handle, y: T.handle):
        T.func_attr({"tir.noalias": T.bool(True)})
        m = T.int32()
        n = T.int32()
        X = T.match_buffer(x, (m, n), "float32")
        Y = T.match_buffer(y, (m,), "float32")
        r = T.launch_thread("blockIdx.x", m)
        row = T.allocate([n], "float32", "shared.dyn")
        part = T.allocate([128], "float32", "shared.dyn")
        Row = T.decl_buffer((n,), "float32", data=row, scope="shared.dyn")
        Part = T.decl_buffer((128,), "float32", data=part, scope="shared.dyn")
        t = T.launch_thread("threadIdx.x", 128)
        for c in range((n + 127) // 128):
            if c * 128 + t < n:
                Row[c * 128 + t] = X[r, c * 128 + t]
        T.tvm_storage_sync("shared.dyn")
        Part[t] = T.float32(0)
        for c in range((n + 127) // 128):
            if c * 128 + t < n:
                Part[t] = Part[t] + Row[c * 128 + t] * Row[n - 1 - c * 128 - t]
        T.tvm_storage_sync("shared.dyn")
        for level in range(7):
            gap: T.int32 = T.shift_right(64, level)
            if t < gap:
                Part[t] = Part[t] + Part[t + gap]
            T.tvm_storage_sync("shared.dyn")
        if t == 0:
            Y[r] = Part[0]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func
#     def main(X_handle: T.handle, Y_handle: T.handle):
#         m = T.int32()
#         n = T.int32()
#         X = T.match_buffer(X_handle, (m, n), "float32")
#         Y = T.match_buffer(Y_handle, (m,), "float32")
#         T.func_attr({"tir.noalias": T.bool(True)})
#         r = T.launch_thread("blockIdx.x", m)
#         row = T.allocate([n], "float32", "shared.dyn")
#         part = T.allocate([128], "float32", "shared.dyn")
#         Row = T.decl_buffer((n,), "float32", data=row, scope="shared.dyn")
#         Part = T.decl_buffer((128,), "float32", data=part, scope="shared.dyn")
#         t = T.launch_thread("threadIdx.x", 128)
#         for c in range((n + 127) // 128):
#             if c * 128 + t < n:
#                 Row[c * 128 + t] = X[r, c * 128 + t]
#         T.tvm_storage_sync("shared.dyn")
#         Part[t] = T.float32(0.0)
#         for c in range((n + 127) // 128):
#             if c * 128 + t < n:
#                 Part[t] = Part[t] + Row[c * 128 + t] * Row[n - 1 - c * 128 - t]
#         T.tvm_storage_sync("shared.dyn")
#         for level in range(7):
#             gap: T.int32 = T.shift_right(64, level)
#             if t < gap:
#                 Part[t] = Part[t] + Part[t + gap]
#             T.tvm_storage_sync("shared.dyn")
#         if t == 0:
#             Y[r] = Part[0]
