# C = A.astype(int32) @ B.astype(int32).T   (A 32x128 and B 16x128 int8, both K-major; C 32x16 int32)
# Two warps own 16x16 each. Tiles of depth 32 arrive by cp.async in two stages, go to registers by
# ldmatrix, and are multiplied by mma.sync. The result leaves through the bytes of the stages.
from tvm.script import ir as I
from tvm.script import tir as T


@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((32, 128), "int8"), B: T.Buffer((16, 128), "int8"), C: T.Buffer((32, 16), "int32")):
        T.func_attr({"tir.noalias": T.bool(True)})
        warp = T.launch_thread("threadIdx.y", 2)
        lane = T.launch_thread("threadIdx.x", 32)
        At = T.decl_buffer((2, 32, 48), "int8", scope="shared.dyn")
        Bt = T.decl_buffer((2, 16, 48), "int8", scope="shared.dyn")
        Ct = T.decl_buffer((32, 20), "int32", scope="shared.dyn")
        Ar = T.decl_buffer((16,), "int8", scope="local")
        Br = T.decl_buffer((16,), "int8", scope="local")
        Cr = T.decl_buffer((8,), "int32", scope="local")
        row: T.int32 = warp * 16 + lane // 2
        for i in T.unroll(8):
            Cr[i] = 0
        T.ptx_cp_async("int8", At.data, row * 48 + lane % 2 * 16, A.data, row * 128 + lane % 2 * 16, 16)
        if warp == 0:
            T.ptx_cp_async("int8", Bt.data, row * 48 + lane % 2 * 16, B.data, row * 128 + lane % 2 * 16, 16)
        T.ptx_commit_group()
        for step in range(4):
            T.ptx_wait_group(0)
            T.tvm_storage_sync("shared.dyn")
            if step < 3:
                source: T.int32 = row * 128 + (step + 1) * 32 + lane % 2 * 16
                T.ptx_cp_async("int8", At.data, (step + 1) % 2 * 1536 + row * 48 + lane % 2 * 16, A.data, source, 16)
                if warp == 0:
                    T.ptx_cp_async("int8", Bt.data, (step + 1) % 2 * 768 + row * 48 + lane % 2 * 16, B.data, source, 16)
            T.ptx_commit_group()
            T.ptx_ldmatrix("int8", False, 4, ".b16", Ar.data, 0, At.data, step % 2 * 1536 + (warp * 16 + lane % 16) * 48 + lane // 16 * 16)
            T.ptx_ldmatrix("int8", False, 4, ".b16", Br.data, 0, Bt.data, step % 2 * 768 + (lane // 16 * 8 + lane % 8) * 48 + lane // 8 % 2 * 16)
            for j in T.unroll(2):
                T.ptx_mma("int32", "m16n8k32", "row", "col", "int8", "int8", "int32", Ar.data, 0, Br.data, j * 8, Cr.data, j * 4, False)
        T.ptx_wait_group(0)
        T.tvm_storage_sync("shared.dyn")
        for i in T.unroll(8):
            Ct[warp * 16 + i // 2 % 2 * 8 + lane // 4, i // 4 * 8 + lane % 4 * 2 + i % 2] = Cr[i]
        T.tvm_storage_sync("shared.dyn")
        for half in T.unroll(2):
            for v in T.vectorized(4):
                C[row, lane % 2 * 8 + half * 4 + v] = Ct[row, lane % 2 * 8 + half * 4 + v]
