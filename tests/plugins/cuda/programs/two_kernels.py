@I.ir_module
class Module:
    @T.prim_func(private=True)
    def triple(x: T.handle, y: T.handle):
        m = T.int64()
        X = T.match_buffer(x, (m, 40), "float16")
        Y = T.match_buffer(y, (m, 40), "bfloat16")
        for i in T.thread_binding(m, thread="blockIdx.x"):
            for j in T.thread_binding(10, thread="threadIdx.x"):
                for v in T.vectorized(4):
                    Y[i, j * 4 + v] = T.Cast("bfloat16", X[i, j * 4 + v] * T.float16(3))

    @T.prim_func(private=True)
    def mirror(x: T.handle, y: T.handle):
        m = T.int64()
        X = T.match_buffer(x, (m, 40), "bfloat16")
        Y = T.match_buffer(y, (m, 40), "float32")
        S = T.alloc_buffer((40,), "float32", scope="shared")
        for i in T.thread_binding(m, thread="blockIdx.x"):
            for j in T.thread_binding(40, thread="threadIdx.x"):
                with T.block("stage"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    S[39 - vj] = T.Cast("float32", X[vi, vj])
            for half in T.thread_binding(2, thread="vthread.x"):
                for j in T.thread_binding(20, thread="threadIdx.x"):
                    Y[i, half * 20 + j] = S[half * 20 + j] + T.float32(1)

    @R.function
    def main(x: R.Tensor(("m", 40), "float16")):
        m = T.int64()
        cls = Module
        y = R.call_tir(cls.triple, (x,), R.Tensor((m, 40), "bfloat16"))
        z = R.call_tir(cls.mirror, (y,), R.Tensor((m, 40), "float32"))
        return z
