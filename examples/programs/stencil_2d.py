# Three steps of heat flow on a 64x48 plate with insulated edges, its rows split over 4 devices.
# The radius is r = 1, so the bound is 2r rows a step: 1,152 bytes received per device.
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


@I.ir_module
class Module:
    I.module_attrs({"device_num": 4})
    I.module_global_infos({"mesh": [R.device_mesh((4,), I.Range(0, 4))]})

    @T.prim_func(private=True)
    def spread(
        old: T.Buffer((64, 48), "float32"),
        new: T.Buffer((64, 48), "float32"),
    ):
        for i, j in T.grid(64, 48):
            vertical = old[T.max(i - 1, 0), j] + old[T.min(i + 1, 63), j]
            horizontal = old[i, T.max(j - 1, 0)] + old[i, T.min(j + 1, 47)]
            new[i, j] = (old[i, j] + vertical + horizontal) * T.float32(0.2)

    @R.function
    def main(
        plate: R.DTensor((64, 48), "float32", "mesh[0]", "S[0]"),
    ) -> R.DTensor((64, 48), "float32", "mesh[0]", "S[0]"):
        cls = Module
        first = R.call_tir(cls.spread, (plate,), out_sinfo=R.Tensor((64, 48), "float32"))
        second = R.call_tir(cls.spread, (first,), out_sinfo=R.Tensor((64, 48), "float32"))
        third = R.call_tir(cls.spread, (second,), out_sinfo=R.Tensor((64, 48), "float32"))
        return third
