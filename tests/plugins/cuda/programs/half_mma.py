@T.prim_func
def main(A: T.Buffer((16, 16), "float16"), B: T.Buffer((16, 8), "float16"), C: T.Buffer((16, 8), "float32")):
    t = T.launch_thread("threadIdx.x", 32)
    As = T.decl_buffer((16, 16), "float16", scope="shared")
    Bs = T.decl_buffer((16, 8), "float16", scope="shared.dyn")
    Ar = T.decl_buffer((8,), "float16", scope="local")
    Br = T.decl_buffer((4,), "float16", scope="local")
    Cr = T.decl_buffer((4,), "float32", scope="local")
    T.ptx_cp_async("float16", As.data, t * 8, A.data, t * 8, 16)
    T.ptx_cp_async("float16", Bs.data, t * 4, B.data, t * 4, 8, t < 32)
    T.evaluate(T.ptx_commit_group(dtype=""))
    T.ptx_wait_group(0)
    T.ptx_ldmatrix("float16", False, 4, ".b16", Ar.data, 0, As.data, t % 16 * 16 + t // 16 * 8)
    T.ptx_ldmatrix(True, 2, ".b16", Br.data, 0, Bs.data, t % 16 * 8, dtype="float16")
    for i in range(4):
        Cr[i] = T.float32(0)
    T.ptx_mma("float32", "m16n8k16", "row", "col", "fp16", "fp16", "fp32", Ar.data, 0, Br.data, 0, Cr.data, 0, False)
    for i in range(4):
        C[i // 2 * 8 + t // 4, t % 4 * 2 + i % 2] = Cr[i]
