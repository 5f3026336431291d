"""Weights, state, and the workspace of symbolic size: in the launcher, and on the device."""

import ctypes
import subprocess

import harness
import numpy as np
import onnx_models
import pytest
from cuda.test_launch import DRIVER, needs_toolkit
from cuda_on_cpu import OnCpu, aligned
from nn.test_state import START, running_sum

WEIGHTS = onnx_models.floats(2, 70_001)
ACCUMULATOR = """g (float[300] x, float[300] old) => (float[300] y, float[300] new) {
    new = Add(old, x) y = Identity(new) }"""
AS_STATE = ["--set", "specialize.state=new=old"]


def built(path, *flags):
    harness.tenon("build", path, "-p", "cuda", "-o", path.with_name("out"), *flags)
    return path.with_name("out")


def weighted(folder):
    text = "g (float[70001] x) => (float[70001] y) { t = Mul(x, a) y = Max(t, b) }"
    return onnx_models.write(folder, text, a=WEIGHTS[0], b=WEIGHTS[1])


def driver_log(folder, *command, **settings):
    env = {**DRIVER, "DRIVER_LOG": folder / "log", "DRIVER_UPLOADS": 1, **settings}
    harness.tenon(*command, env=env)
    return [line.split() for line in (folder / "log").read_text().splitlines()]


@pytest.mark.parametrize("is_embedded", [True, False])
def test_the_launcher_finds_the_weights(is_embedded, tmp_path):
    out = built(weighted(tmp_path), *([] if is_embedded else ["--set=cuda.embedded_bytes=1 KiB"]))
    program, x = OnCpu(out), onnx_models.floats(70_001)
    if not is_embedded:
        assert (out / "model.cu").stat().st_size < 20_000
        assert program.launch([x, x])[0] != 0
        assert b"call model_set_constants" in program.library.model_last_error()
        constants = aligned(np.fromfile(out / "model_constants.bin", np.uint8))
        assert program.library.model_constants_bytes() == constants.size
        assert program.library.model_set_constants(ctypes.c_void_p(constants.ctypes.data + 4)) != 0
        assert program.library.model_set_constants(ctypes.c_void_p(constants.ctypes.data)) == 0
    status, y = program.launch([x, x])
    assert status == 0
    np.testing.assert_array_equal(y, np.maximum(x * WEIGHTS[0], WEIGHTS[1]))


def test_a_small_table_stays_in_its_kernel(tmp_path):
    text = "g (float[900] x) => (float[900] y) { y = Mul(x, a) }"
    out = built(onnx_models.write(tmp_path, text, a=WEIGHTS[0, :900]))
    assert not list(out.glob("*.bin"))
    assert (out / "model.tvm_meta.json").read_text().count("handle") == 2


@needs_toolkit
def test_the_device_uploads_the_weights_once(tmp_path):
    out = built(weighted(tmp_path), "--precompile")
    assert (out / "model.ptx").stat().st_size < 20_000
    constants = np.fromfile(out / "model_constants.bin", np.float32)
    run = ["run", out, *harness.input_flags([np.zeros(70_001, np.float32)], tmp_path)]
    log = driver_log(tmp_path, *run, "--repeat", 3, DRIVER_ARGS="ppv")
    uploads = [int(line[1]) for line in log if line[0] == "upload"]
    assert sum(uploads) == constants.nbytes + 3 * WEIGHTS[0].nbytes
    assert next(line for line in log if line[0] == "launch")[-1] == f"v{constants[0]:f}"
    (out / "model_constants.bin").write_bytes(b"cut short")
    assert (
        "has 9 bytes"
        in harness.tenon(*run, env={**DRIVER, "DRIVER_LOG": tmp_path / "log"}, status=1).stderr
    )


@pytest.mark.parametrize("is_uniform", [True, False])
def test_the_launcher_keeps_state(is_uniform, tmp_path):
    if is_uniform:
        start, out = np.zeros(300), built(onnx_models.write(tmp_path, ACCUMULATOR), *AS_STATE)
    else:
        start, out = START, built(running_sum().write(tmp_path / "model.tflite"))
    program, terms = OnCpu(out), onnx_models.floats(3, len(start))
    state = aligned(np.ones(program.library.model_state_bytes(), np.uint8))
    for _ in range(2):
        assert program.library.model_reset(ctypes.c_void_p(state.ctypes.data), None) == 0
        sums = [program.launch([term, term], state)[1] for term in terms]
        np.testing.assert_allclose(sums, start + terms.cumsum(axis=0), atol=1e-4)


@needs_toolkit
@pytest.mark.parametrize(("flag", "growth"), [("--sequence", [0, 1, 2]), ("--samples", [0, 0, 0])])
def test_the_device_keeps_state_until_it_is_reset(flag, growth, tmp_path):
    out = built(running_sum().write(tmp_path / "model.tflite"))
    subprocess.run(["nvcc", "-Werror", "all-warnings", "-cuda", "model.cu"], cwd=out, check=True)
    inputs = harness.input_flags([np.zeros((3, 3), np.float32)], tmp_path)
    log = driver_log(tmp_path, "run", out, *inputs, flag, DRIVER_ARGS="pv")
    # The second kernel of each run copies the result to the state.
    seen = [float(line[-1][1:]) for line in log if line[0] == "launch"][1::2]
    assert seen == [START[0] + each for each in growth]


def test_a_kernel_of_your_own_may_read_state(tmp_path):
    text = """
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def add(A: T.Buffer(64, "int32"), B: T.Buffer(64, "int32"), C: T.Buffer(64, "int32")):
            for t in T.thread_binding(64, thread="threadIdx.x"):
                C[t] = A[t] + B[63 - t]

        @R.function
        def main(x: R.Tensor((64,), "int32"), old: R.Tensor((64,), "int32")):
            new = R.call_tir(Module.add, (x, old), out_sinfo=R.Tensor((64,), "int32"))
            y = R.add(new, new)
            return (y, new)"""
    x = np.arange(128, dtype=np.int32).reshape(2, 64)
    path = harness.script(tmp_path, text)
    [y] = harness.run(path, [x], *AS_STATE, "--sequence", pipeline="cuda-emulate")
    np.testing.assert_array_equal(y, [2 * x[0], 2 * (x[1] + x[0, ::-1])])
    assert "model_reset" in (built(path, *AS_STATE) / "model.h").read_text()


def symbolic_chain(folder):
    """Four tensors of n x n lie between its kernels, and at most two are alive at once."""
    text = """g (float[n, 8] x) => (float[n, 8] y) {
        t = Transpose(x)  a = MatMul(x, t)  b = MatMul(a, a)  c = MatMul(b, b)  d = MatMul(c, c)
        y = MatMul(d, x) }"""

    def reference(x):
        return np.linalg.matrix_power(x.astype(np.float64) @ x.T, 8) @ x

    return onnx_models.write(folder, text), reference


def test_buffers_of_symbolic_size_share_bytes(tmp_path):
    path, reference = symbolic_chain(tmp_path)
    program = OnCpu(built(path))
    workspace_bytes = program.library.model_workspace_bytes
    assert 2 <= workspace_bytes(ctypes.c_int64(1024)) / (4 * 1024**2) <= 2.1
    assert workspace_bytes(ctypes.c_int64(2**32)) == -1
    x = onnx_models.floats(41, 8) / 2
    status, y = program.launch([x, x], n=41)
    assert status == 0
    [emulated] = harness.run(path, [x], "--round-trip", pipeline="cuda-emulate")
    onnx_models.assert_close([y, emulated], [reference(x).astype(np.float32)] * 2)
