# RUN: opt %s --round-trip
# i = arange(53); F = f32(A)[:, i % 37] * f32(Q)[:, (2*i + 1) % 101]; G = (F + F[:, ::-1])[:, :19]; Y = G[:, i % 19] - F + f32(Q)[:, 100 - i]   (A 4x37 float16, Q 4x101 int8, Y 4x53 float32)
# Shared buffers: qs 101 B, hs 74 B, fs 212 B, gs 76 B; 463 B together, at most 389 B live at once.
# hs is dead before gs is first written, and a barrier separates them.
from tvm.script import ir as I
from tvm.script import tir as T


@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((4, 37), "float16"), Q: T.Buffer((4, 101), "int8"), Y: T.Buffer((4, 53), "float32")):
        T.func_attr({"tir.noalias": T.bool(True)})
        b = T.launch_thread("blockIdx.x", 4)
        qs = T.allocate([101], "int8", "shared.dyn")
        hs = T.allocate([37], "float16", "shared.dyn")
        fs = T.allocate([53], "float32", "shared.dyn")
        gs = T.allocate([19], "float32", "shared.dyn")
        Qs = T.decl_buffer((101,), "int8", data=qs, scope="shared.dyn")
        Hs = T.decl_buffer((37,), "float16", data=hs, scope="shared.dyn")
        Fs = T.decl_buffer((53,), "float32", data=fs, scope="shared.dyn")
        Gs = T.decl_buffer((19,), "float32", data=gs, scope="shared.dyn")
        t = T.launch_thread("threadIdx.x", 64)
        for c in range(2):
            if c * 64 + t < 101:
                Qs[c * 64 + t] = Q[b, c * 64 + t]
        if t < 37:
            Hs[t] = A[b, t]
        T.tvm_storage_sync("shared.dyn")
        if t < 53:
            Fs[t] = T.Cast("float32", Hs[t % 37]) * T.Cast("float32", Qs[(2 * t + 1) % 101])
        T.tvm_storage_sync("shared.dyn")
        if t < 19:
            Gs[t] = Fs[t] + Fs[52 - t]
        T.tvm_storage_sync("shared.dyn")
        if t < 53:
            Y[b, t] = Gs[t % 19] - Fs[t] + T.Cast("float32", Qs[100 - t])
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
#         A: T.Buffer((4, 37), "float16"),
#         Q: T.Buffer((4, 101), "int8"),
#         Y: T.Buffer((4, 53), "float32"),
#     ):
#         T.func_attr({"tir.noalias": T.bool(True)})
#         b = T.launch_thread("blockIdx.x", 4)
#         qs = T.allocate([101], "int8", "shared.dyn")
#         hs = T.allocate([37], "float16", "shared.dyn")
#         fs = T.allocate([53], "float32", "shared.dyn")
#         gs = T.allocate([19], "float32", "shared.dyn")
#         Qs = T.decl_buffer((101,), "int8", data=qs, scope="shared.dyn")
#         Hs = T.decl_buffer((37,), "float16", data=hs, scope="shared.dyn")
#         Fs = T.decl_buffer((53,), "float32", data=fs, scope="shared.dyn")
#         Gs = T.decl_buffer((19,), "float32", data=gs, scope="shared.dyn")
#         t = T.launch_thread("threadIdx.x", 64)
#         for c in range(2):
#             if c * 64 + t < 101:
#                 Qs[c * 64 + t] = Q[b, c * 64 + t]
#         if t < 37:
#             Hs[t] = A[b, t]
#         T.tvm_storage_sync("shared.dyn")
#         if t < 53:
#             Fs[t] = T.Cast("float32", Hs[t % 37]) * T.Cast("float32", Qs[(2 * t + 1) % 101])
#         T.tvm_storage_sync("shared.dyn")
#         if t < 19:
#             Gs[t] = Fs[t] + Fs[52 - t]
#         T.tvm_storage_sync("shared.dyn")
#         if t < 53:
#             Y[b, t] = Gs[t % 19] - Fs[t] + T.Cast("float32", Qs[100 - t])
