"""A function with a target for the CPU runs there, between the kernels, or a warning says why."""

import subprocess

import harness
import numpy as np
import pytest
from cuda.test_launch import DRIVER, needs_toolkit
from cuda_on_cpu import OnCpu

MANY_FORMS = harness.ROOT / "tests/plugins/cuda/programs/cpu_functions.py"
X, GAIN = np.arange(11, dtype=np.float32) % 4, np.float32([3])

MODULE = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def double(x: T.Buffer((10,), "float32"), y: T.Buffer((10,), "float32")):
        for t in T.thread_binding(10, thread="threadIdx.x"):
            y[t] = x[t] * T.float32(2)

    @T.prim_func(private=True)
    def scan(x: T.Buffer((10,), "float32"), y: T.Buffer((10,), "float32")):
        T.func_attr({{"target": T.target({target})}})
        y[9] = x[9]
        for i in range(1, 10):
            y[9 - i] = y[10 - i] + x[9 - i]
{main}"""
GRAPH = """
    @R.function
    def main(x: R.Tensor((10,), "float32")):
        a = R.call_tir(Module.double, (x,), out_sinfo=R.Tensor((10,), "float32"))
        b = R.call_tir(Module.scan, (a,), out_sinfo=R.Tensor((10,), "float32"))
        return R.call_tir(Module.double, (b,), out_sinfo=R.Tensor((10,), "float32"))"""
FUNC = """
    @T.prim_func
    def main(x: T.Buffer((10,), "float32"), y: T.Buffer((10,), "float32")):
        {}"""
TEN = np.arange(1, 11, dtype=np.float32)
SCANNED = TEN[::-1].cumsum()[::-1]


def module(folder, main=GRAPH, target='"llvm"'):
    return harness.script(folder, MODULE.format(main=main, target=target))


def func(*lines):
    return FUNC.format("\n        ".join(lines))


def many_forms_expected(before):
    twice, out = X.cumsum().cumsum() * GAIN, before.copy()
    for r in range(3):
        steps = [[5, 3, 2][(r - i) % 3] for i in range(1, 8)]
        out[r] = np.cumsum([twice[-r - 1], *steps])  # the shift is in place
    out[3, 7] = GAIN[0] / 2
    return out


@pytest.mark.parametrize(
    "target", ['"llvm"', '"llvm -mcpu=znver4"', '{"kind": "c"}', '"cuda", host="llvm"']
)
def test_it_is_no_launch(target, tmp_path):
    path = module(tmp_path, target=target)
    figures = harness.metrics("build", path, "-p", "cuda", "-o", tmp_path / "out")
    is_on_cpu = "cuda" not in target
    assert (figures["cuda.launches"] == 2) == is_on_cpu
    header = (tmp_path / "out/model.h").read_text()
    assert ("a graph cannot capture it" in header) == is_on_cpu
    assert ("a graph can capture it" in header) != is_on_cpu
    [y] = harness.run(path, [TEN], pipeline="cuda-emulate")
    np.testing.assert_array_equal(y, 4 * SCANNED)


def test_the_emulator_runs_all_forms(tmp_path):
    harness.tenon("build", MANY_FORMS, "-p", "cuda-emulate", "-o", tmp_path / "out")
    before = np.full((4, 8), -7, np.float32)
    [out] = harness.run(tmp_path / "out", {"x": X, "gain": GAIN, "out": before})
    np.testing.assert_array_equal(out, many_forms_expected(before))


def test_the_launcher_runs_all_forms(tmp_path):
    harness.tenon("build", MANY_FORMS, "-p", "cuda", "-o", tmp_path)
    launcher, before = OnCpu(tmp_path), np.full((4, 8), -7, np.float32)
    status, out = launcher.launch([X, GAIN, before], n=len(X))
    assert status == 0
    np.testing.assert_array_equal(out, many_forms_expected(before))
    assert launcher.launch([X - 1, GAIN, before], n=len(X))[0] != 0
    assert launcher.library.model_last_error() == b"cpu_functions.py:10: the first is negative"


@needs_toolkit
def test_nvcc_compiles_all_forms(tmp_path):
    harness.tenon("build", MANY_FORMS, "-p", "cuda", "-o", tmp_path)
    strict = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror"]
    subprocess.run(["nvcc", *strict, "-c", "model.cu"], cwd=tmp_path, check=True)


# The stand-in's kernels compute nothing, so this has none.
ALL_ON_CPU = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scan(x_: T.handle, y_: T.handle, scale: T.float32, first: T.int8):
        T.func_attr({"target": T.target("llvm")})
        n = T.int32()
        x = T.match_buffer(x_, (n,), "float32")
        y = T.match_buffer(y_, (n,), "float32")
        data = T.allocate_const([5, 3, 2], "int32", [3])
        table = T.decl_buffer((3,), "int32", data=data)
        sums = T.alloc_buffer((n + 1,), "float32")
        assert x[0] >= T.float32(0), "the first is negative"
        sums[0] = T.Cast("float32", T.call_extern("int32", "abs", table[1] - 3))
        for i in range(n):
            sums[i + 1] = sums[i] + x[i]
        for i in range(T.Cast("int32", first), n):
            y[i] = sums[i + 1] * scale

    @T.prim_func
    def main(x_: T.handle, gain: T.float32, first: T.int8, y_: T.handle):
        n = T.int32()
        x = T.match_buffer(x_, (n,), "float32")
        y = T.match_buffer(y_, (n,), "float32")
        sums = T.alloc_buffer((n,), "float32")
        Module.scan(x, sums, T.float32(1), T.int8(0))
        Module.scan(sums, y, gain, first)"""


@needs_toolkit
@pytest.mark.parametrize("is_precompiled", [False, True])
def test_the_device_runs_a_built_folder(is_precompiled, tmp_path):
    out, env = tmp_path / "out", {**DRIVER, "DRIVER_LOG": tmp_path / "log"}
    flags = ["--precompile", "--set=host.flags=-O1"] if is_precompiled else []
    harness.tenon("build", harness.script(tmp_path, ALL_ON_CPU), "-p", "cuda", "-o", out, *flags)
    if is_precompiled:
        env["CC"] = "no-such-compiler"
    inputs = {"x": X, "gain": GAIN[0], "first": np.int8(4), "y": np.full_like(X, -7)}
    [y] = harness.run(out, inputs, env=env)
    np.testing.assert_array_equal(y, [-7] * 4 + list(X.cumsum().cumsum()[4:] * GAIN))
    flags = harness.input_flags({**inputs, "x": X - 1}, tmp_path)
    failed = harness.tenon("run", out, *flags, env=env, status=1)
    assert "program.py:12: the first is negative" in failed.stderr


@needs_toolkit
def test_the_next_kernel_sees_its_results(tmp_path):
    path = module(tmp_path, func("Module.scan(x, y)", "Module.double(y, y)"))
    env = {**DRIVER, "DRIVER_LOG": tmp_path / "log", "DRIVER_ARGS": "v"}
    harness.run(path, [TEN], pipeline="cuda", env=env)
    assert (tmp_path / "log").read_text().endswith(f" v{SCANNED[0]:f}\n")


@needs_toolkit
def test_tensors_that_are_copied_back_share_no_bytes(tmp_path):
    """`dead` is not needed by the time that `kept` is written, but it is copied back later."""
    names = ["x", "dead", "between", "kept"]
    params = ", ".join(f'{name}: T.Buffer((10,), "float32")' for name in names)
    chain = f"""
    @T.prim_func(private=True)
    def chain({params}):
        T.func_attr({{"target": T.target("llvm")}})
        for i in range(10):
            dead[i] = x[i] + T.float32(1)
        for i in range(10):
            between[i] = dead[9 - i]
        for i in range(10):
            kept[i] = between[9 - i] - T.float32(1)
    """
    lines = [f'{name} = T.alloc_buffer((10,), "float32")' for name in names[:0:-1]]
    lines += ["Module.chain(x, dead, between, kept)", "Module.scan(kept, y)"]
    env = {**DRIVER, "DRIVER_LOG": tmp_path / "log"}
    [y] = harness.run(module(tmp_path, chain + func(*lines)), [TEN], pipeline="cuda", env=env)
    np.testing.assert_array_equal(y, SCANNED)


@needs_toolkit
def test_copies_and_waits_go_on_the_callers_stream(tmp_path):
    harness.tenon("build", module(tmp_path), "-p", "cuda", "-o", tmp_path / "out")
    env = {**DRIVER, "DRIVER_LOG": tmp_path / "log"}
    harness.tenon(tmp_path / "out", binary=harness.BUILD / "bin/stream_host", env=env)
    _, *lines = (tmp_path / "log").read_text().split("# ")[1].splitlines()
    assert all(line.endswith(" on first") for line in lines)
    steps = [line.split()[0] for line in lines]
    assert steps == ["launch", "copy", "copy", "wait", "copy", "wait", "launch"]


CALL = "Module.scan(x, y)"
CLEAR = "y[0] = T.float32(0)"


@pytest.mark.parametrize(
    ("lines", "flags", "reason"),
    [
        (['for t in T.thread_binding(1, thread="threadIdx.x"):', f"    {CALL}"], [], "a kernel"),
        (["if x[0] > T.float32(0):", f"    {CLEAR}", f"    {CALL}"], [], "it shares a loop"),
        (
            [
                'n: T.int32 = T.Cast("int32", x[9])',
                'z = T.decl_buffer((n,), "float32", data=y.data)',
                "z[0] = T.float32(0)",
                CALL,
            ],
            [],
            "it follows a name",
        ),
        ([CALL], ["--set=bind-threads.cpu_functions=false"], "this back end"),
        ([CALL], ["--set=bind-threads.codegen=acme"], "this back end"),
    ],
)
def test_what_cannot_stay_becomes_kernels(lines, flags, reason, tmp_path):
    path = module(tmp_path, func(*lines))
    warning = f"'scan' has a target for the CPU, but runs on the GPU: {reason}"
    [y] = harness.run(path, [TEN], *flags, pipeline="cuda-emulate", warns=warning)
    np.testing.assert_array_equal(y, SCANNED)


def test_a_function_that_calls_kernels_is_not_the_cpus(tmp_path):
    both = """
    @T.prim_func(private=True)
    def both(x: T.Buffer((10,), "float32"), y: T.Buffer((10,), "float32")):
        T.func_attr({"target": T.target("llvm")})
        Module.double(x, y)
        y[0] = T.float32(0)
    """
    path = module(tmp_path, both + func("Module.both(x, y)"))
    [y] = harness.run(path, [TEN], pipeline="cuda-emulate", warns="it calls a function for the GPU")
    np.testing.assert_array_equal(y, [0, *(2 * TEN[1:])])


def test_its_local_array_stays_out_of_the_kernels(tmp_path):
    swap = """
    @T.prim_func(private=True)
    def swap(y: T.Buffer((10,), "float32")):
        T.func_attr({"target": T.target("llvm")})
        kept = T.decl_buffer((1,), "float32", scope="local")
        T.evaluate(T.call_extern("handle", "memcpy", kept.data, y.data, 4))
        y[0] = y[9]
        T.evaluate(T.call_extern("handle", "memcpy", T.address_of(y[9]), kept.data, 4))
    """
    path = module(tmp_path, swap + func("Module.double(x, y)", "Module.swap(y)"))
    harness.tenon("build", path, "-p", "cuda", "-o", tmp_path / "out")
    _, y = OnCpu(tmp_path / "out").launch([TEN, TEN * 0])
    np.testing.assert_array_equal(y, 2 * TEN[[9, *range(1, 9), 0]])


def test_the_entry_becomes_kernels(tmp_path):
    target = 'T.func_attr({"target": T.target("llvm")})'
    path = module(tmp_path, func(target, "Module.double(x, y)", CLEAR))
    [y] = harness.run(path, [TEN], pipeline="cuda-emulate", warns="'main' has the target 'llvm'")
    np.testing.assert_array_equal(y, [0, *(2 * TEN[1:])])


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
