# One step of gradient descent on |relu(x @ w1) @ w2 - target|^2 / 2, with the batch split over
# p = 4 devices. The forward pass moves nothing. The step's bound is 2G(p-1)/p elements for the
# G = 192 parameters: 1,152 bytes received per device.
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
    def relu(
        x: T.Buffer((128, 16), "float32"),
        y: T.Buffer((128, 16), "float32"),
    ):
        for b, u in T.grid(128, 16):
            y[b, u] = T.max(x[b, u], T.float32(0))

    @T.prim_func(private=True)
    def subtract(
        y: T.Buffer((128, 4), "float32"),
        target: T.Buffer((128, 4), "float32"),
        error: T.Buffer((128, 4), "float32"),
    ):
        for b, o in T.grid(128, 4):
            error[b, o] = y[b, o] - target[b, o]

    @T.prim_func(private=True)
    def backward(
        error: T.Buffer((128, 4), "float32"),
        w2: T.Buffer((16, 4), "float32"),
        hidden: T.Buffer((128, 16), "float32"),
        blame: T.Buffer((128, 16), "float32"),
    ):
        for b, u in T.grid(128, 16):
            blame[b, u] = T.float32(0)
            for o in range(4):
                if hidden[b, u] > T.float32(0):
                    blame[b, u] = blame[b, u] + error[b, o] * w2[u, o]

    @T.prim_func(private=True)
    def descend(w_: T.handle, x_: T.handle, error_: T.handle, new_: T.handle):
        m, n = T.int32(), T.int32()
        w = T.match_buffer(w_, (m, n), "float32")
        x = T.match_buffer(x_, (128, m), "float32")
        error = T.match_buffer(error_, (128, n), "float32")
        new = T.match_buffer(new_, (m, n), "float32")
        for i, j, b in T.grid(m, n, 128):
            with T.block("descend"):
                vi, vj, vb = T.axis.remap("SSR", [i, j, b])
                with T.init():
                    new[vi, vj] = w[vi, vj]
                new[vi, vj] = new[vi, vj] + T.float32(-0.01) * x[vb, vi] * error[vb, vj]

    @R.function
    def main(
        x: R.DTensor((128, 8), "float32", "mesh[0]", "S[0]"),
        target: R.DTensor((128, 4), "float32", "mesh[0]", "S[0]"),
        w1: R.DTensor((8, 16), "float32", "mesh[0]", "R"),
        w2: R.DTensor((16, 4), "float32", "mesh[0]", "R"),
    ):
        cls = Module
        wide = R.call_tir(cls.matmul, (x, w1), out_sinfo=R.Tensor((128, 16), "float32"))
        hidden = R.call_tir(cls.relu, (wide,), out_sinfo=R.Tensor((128, 16), "float32"))
        y = R.call_tir(cls.matmul, (hidden, w2), out_sinfo=R.Tensor((128, 4), "float32"))
        error = R.call_tir(cls.subtract, (y, target), out_sinfo=R.Tensor((128, 4), "float32"))
        blame = R.call_tir(cls.backward, (error, w2, hidden), out_sinfo=R.Tensor((128, 16), "float32"))
        new_w1 = R.call_tir(cls.descend, (w1, x, blame), out_sinfo=R.Tensor((8, 16), "float32"))
        new_w2 = R.call_tir(cls.descend, (w2, hidden, error), out_sinfo=R.Tensor((16, 4), "float32"))
        return (new_w1, new_w2)
