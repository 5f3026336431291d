# A causal transformer layer: t = 16 tokens, width h = 64, 8 heads over p = 4 devices.
# Only the weights are placed. The bound for this layout is two all-reduces, each of 2th(p-1)/p
# elements: 12,288 bytes received per device.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


@I.ir_module
class Module:
    I.module_attrs({"device_num": 4})
    I.module_global_infos({"mesh": [R.device_mesh((4,), I.Range(0, 4))]})

    @T.prim_func(private=True)
    def matmul(a_: T.handle, b_: T.handle, c_: T.handle):
        m, n, k = T.int32(), T.int32(), T.int32()
        a = T.match_buffer(a_, (m, k), "float32")
        b = T.match_buffer(b_, (k, n), "float32")
        c = T.match_buffer(c_, (m, n), "float32")
        for i, j, r in T.grid(m, n, k):
            with T.block("matmul"):
                vi, vj, vr = T.axis.remap("SSR", [i, j, r])
                with T.init():
                    c[vi, vj] = T.float32(0)
                c[vi, vj] = c[vi, vj] + a[vi, vr] * b[vr, vj]

    @T.prim_func(private=True)
    def normalize(
        x: T.Buffer((16, 64), "float32"),
        y: T.Buffer((16, 64), "float32"),
    ):
        energy = T.alloc_buffer((16,), "float32")
        for t in range(16):
            energy[t] = T.float32(0)
            for c in range(64):
                energy[t] = energy[t] + x[t, c] * x[t, c]
        for t, c in T.grid(16, 64):
            y[t, c] = x[t, c] * T.rsqrt(energy[t] / T.float32(64) + T.float32(1e-5))

    @T.prim_func(private=True)
    def attend(
        q: T.Buffer((16, 8, 8), "float32"),
        k: T.Buffer((16, 8, 8), "float32"),
        v: T.Buffer((16, 8, 8), "float32"),
        out: T.Buffer((16, 8, 8), "float32"),
    ):
        score = T.alloc_buffer((8, 16, 16), "float32")
        peak = T.alloc_buffer((8, 16), "float32")
        mass = T.alloc_buffer((8, 16), "float32")
        for h, t, s in T.grid(8, 16, 16):
            score[h, t, s] = T.if_then_else(s <= t, T.float32(0), T.float32(-1e30))
            for d in range(8):
                score[h, t, s] = score[h, t, s] + q[t, h, d] * k[s, h, d] * T.rsqrt(T.float32(8))
        for h, t in T.grid(8, 16):
            peak[h, t] = T.min_value("float32")
            for s in range(16):
                peak[h, t] = T.max(peak[h, t], score[h, t, s])
            mass[h, t] = T.float32(0)
            for s in range(16):
                score[h, t, s] = T.exp(score[h, t, s] - peak[h, t])
            for s in range(16):
                mass[h, t] = mass[h, t] + score[h, t, s]
        for t, h, d in T.grid(16, 8, 8):
            out[t, h, d] = T.float32(0)
            for s in range(16):
                out[t, h, d] = out[t, h, d] + score[h, t, s] / mass[h, t] * v[s, h, d]

    @T.prim_func(private=True)
    def relu(
        x: T.Buffer((16, 256), "float32"),
        y: T.Buffer((16, 256), "float32"),
    ):
        for t, c in T.grid(16, 256):
            y[t, c] = T.max(x[t, c], T.float32(0))

    @T.prim_func(private=True)
    def add(
        a: T.Buffer((16, 64), "float32"),
        b: T.Buffer((16, 64), "float32"),
        c: T.Buffer((16, 64), "float32"),
    ):
        for t, i in T.grid(16, 64):
            c[t, i] = a[t, i] + b[t, i]

    @R.function
    def main(
        x: R.DTensor((16, 64), "float32", "mesh[0]", "R"),
        wq: R.DTensor((64, 64), "float32", "mesh[0]", "S[1]"),
        wk: R.DTensor((64, 64), "float32", "mesh[0]", "S[1]"),
        wv: R.DTensor((64, 64), "float32", "mesh[0]", "S[1]"),
        wo: R.DTensor((64, 64), "float32", "mesh[0]", "S[0]"),
        w1: R.DTensor((64, 256), "float32", "mesh[0]", "S[1]"),
        w2: R.DTensor((256, 64), "float32", "mesh[0]", "S[0]"),
    ) -> R.Tensor((16, 64), "float32"):
        cls = Module
        normal = R.call_tir(cls.normalize, (x,), out_sinfo=R.Tensor((16, 64), "float32"))
        q = R.call_tir(cls.matmul, (normal, wq), out_sinfo=R.Tensor((16, 64), "float32"))
        k = R.call_tir(cls.matmul, (normal, wk), out_sinfo=R.Tensor((16, 64), "float32"))
        v = R.call_tir(cls.matmul, (normal, wv), out_sinfo=R.Tensor((16, 64), "float32"))
        q_heads = R.reshape(q, (16, 8, 8))
        k_heads = R.reshape(k, (16, 8, 8))
        v_heads = R.reshape(v, (16, 8, 8))
        heads = R.call_tir(cls.attend, (q_heads, k_heads, v_heads), out_sinfo=R.Tensor((16, 8, 8), "float32"))
        joined = R.reshape(heads, (16, 64))
        attended = R.call_tir(cls.matmul, (joined, wo), out_sinfo=R.Tensor((16, 64), "float32"))
        middle = R.call_tir(cls.add, (x, attended), out_sinfo=R.Tensor((16, 64), "float32"))
        normal2 = R.call_tir(cls.normalize, (middle,), out_sinfo=R.Tensor((16, 64), "float32"))
        wide = R.call_tir(cls.matmul, (normal2, w1), out_sinfo=R.Tensor((16, 256), "float32"))
        active = R.call_tir(cls.relu, (wide,), out_sinfo=R.Tensor((16, 256), "float32"))
        narrow = R.call_tir(cls.matmul, (active, w2), out_sinfo=R.Tensor((16, 64), "float32"))
        y = R.call_tir(cls.add, (middle, narrow), out_sinfo=R.Tensor((16, 64), "float32"))
        return y
