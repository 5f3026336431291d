# RUN: opt %s --round-trip
@I.ir_module
class Net:
    I.module_attrs({"device_num": 2})
    I.module_global_infos({"targets": [I.target("cpu", "c", isa="avx2")]})

    @R.function
    def main(x: R.Tensor(("n", 4), dtype="float32")):
        n = T.int64()
        cls = Net
        with R.dataflow():
            half = R.Tensor((n, 2), "float32")
            pair = R.call_tir(cls.split, x, out_sinfo=[half, half])
            low, high = pair[0], pair[1]
            flat = R.reshape(low, (-1,))
            R.output(flat, high)
        return flat, high, R.const([[1, 2]], "int8")

    @T.prim_func(private=True, target="targets[0]")
    def split(x: T.handle, low: T.handle, high: T.handle):
        n = T.int64()
        X = T.match_buffer(x, (n, 4))
        Low = T.match_buffer(low, (n, 2))
        High = T.match_buffer(high, (n, 2))
        for i, j in T.grid(n, 2):
            Low[i, j] = X[i, j]
            High[i, j] = X[i, j + 2]
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import relax as R
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     I.module_attrs({"device_num": 2})
#     I.module_global_infos({"targets": [I.target(name="cpu", codegen="c", isa="avx2")]})
#
#     @R.function
#     def main(
#         x: R.Tensor(("n", 4), "float32"),
#     ) -> R.Tuple(R.Tensor(("n * T.int64(2)",), "float32"), R.Tensor(("n", 2), "float32"), R.Tensor((1, 2), "int8")):
#         n = T.int64()
#         pair = R.call_tir(Module.split, (x,), out_sinfo=[R.Tensor((n, 2), "float32"), R.Tensor((n, 2), "float32")])
#         low: R.Tensor((n, 2), "float32") = pair[0]
#         high: R.Tensor((n, 2), "float32") = pair[1]
#         flat: R.Tensor((n * T.int64(2),), "float32") = R.reshape(low, (n * T.int64(2),))
#         return (flat, high, T.blob([1, 2], "int8", (1, 2)))
#
#     @T.prim_func(private=True, target="targets[0]")
#     def split(X_handle: T.handle, Low_handle: T.handle, High_handle: T.handle):
#         n = T.int64()
#         X = T.match_buffer(X_handle, (n, 4), "float32")
#         Low = T.match_buffer(Low_handle, (n, 2), "float32")
#         High = T.match_buffer(High_handle, (n, 2), "float32")
#         for i, j in T.grid(n, 2):
#             Low[i, j] = X[i, j]
#             High[i, j] = X[i, j + 2]
