"""A function with a target for the CPU never becomes a kernel unheard."""

import harness
import numpy as np
import pytest

PROGRAM = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def double(x: T.Buffer((64,), "int32"), y: T.Buffer((64,), "int32")):
        for t in {loop}:
            y[t] = x[t] * 2

    @T.prim_func(private=True)
    def scan(x: T.Buffer((64,), "int32"), y: T.Buffer((64,), "int32")):
        T.func_attr({{"target": T.target({target})}})
        y[0] = x[0]
        for i in range(1, 64):
            y[i] = y[i - 1] + x[i]

    @R.function
    def main(x: R.Tensor((64,), "int32")):
        a = R.call_tir(Module.double, (x,), out_sinfo=R.Tensor((64,), "int32"))
        b = R.call_tir(Module.scan, (a,), out_sinfo=R.Tensor((64,), "int32"))
        return b"""
THREADS = 'T.thread_binding(64, thread="threadIdx.x")'


@pytest.mark.parametrize("target", ['"llvm"', '"llvm -mcpu=znver4"', '{"kind": "llvm"}'])
def test_it_is_refused_among_kernels(target, tmp_path):
    path = harness.script(tmp_path, PROGRAM.format(loop=THREADS, target=target))
    message = harness.tenon("opt", path, "-p", "cuda", status=1).stderr
    assert "program.py:9:" in message and "'scan' has the target 'llvm'" in message


@pytest.mark.parametrize(
    ("loop", "target", "warning"),
    [("range(64)", '"llvm"', "'scan' has the target"), (THREADS, '"cuda", host="llvm"', None)],
)
def test_otherwise_it_runs(loop, target, warning, tmp_path):
    path = harness.script(tmp_path, PROGRAM.format(loop=loop, target=target))
    x = np.arange(64, dtype=np.int32)
    [y] = harness.run(path, [x], pipeline="cuda-emulate", warns=warning)
    np.testing.assert_array_equal(y, 2 * x.cumsum())


def test_a_virtual_device_for_the_cpu_gets_a_warning(tmp_path):
    text = """
    @I.ir_module
    class Module:
        I.module_global_infos({"vdevice": [I.vdevice("cuda"), I.vdevice("llvm")]})

        @R.function
        def main(x: R.Tensor((64,), "float32", "cuda")):
            y = R.to_vdevice(R.add(x, x), "llvm")
            return R.multiply(y, y)"""
    harness.tenon("opt", harness.script(tmp_path, text), "-p", "cuda", warns="the target 'llvm'")
