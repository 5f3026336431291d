"""The OpenCL example, built from an installed tree and run on PoCL.

TENON_SEEDS sets the number of random kernels.
"""

import os
import re
import shutil
import subprocess

import gpu_programs
import harness
import numpy as np
import onnx_models
import pytest
from cuda.test_lasting_memory import ACCUMULATOR, AS_STATE, symbolic_chain
from cuda_dyn_shared.random_kernels import EXTENTS, Kernel

EXAMPLE = harness.ROOT / "examples" / "plugins" / "opencl"
MODEL = harness.ROOT / "examples" / "model" / "model.tflite"
SEEDS = range(int(os.environ.get("TENON_SEEDS", "6")))


class Vendor:
    """The installed command, with the example's pipeline."""

    def __init__(self, folder):
        self.pipeline = folder / "opencl" / "pipeline.toml"
        env = {"OCL_ICD_VENDORS": "pocl.icd", "POCL_CACHE_DIR": folder / "cache"}
        self.options = {"binary": folder / "prefix" / "bin" / "tenon", "env": env}

    def run(self, program, inputs, *args):
        return harness.run(program, inputs, *args, pipeline=self.pipeline, **self.options)[0]

    def run_built(self, folder, inputs):
        plugins = self.pipeline.with_name("build")
        return harness.run(folder, inputs, "--plugin-path", plugins, **self.options)[0]

    def tenon(self, *args, status=0):
        return harness.tenon(*args, "-p", self.pipeline, status=status, **self.options)

    def failure(self, program, inputs):
        flags = harness.input_flags(inputs, program.parent)
        return self.tenon("run", program, *flags, status=1).stderr


@pytest.fixture(scope="module")
def opencl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opencl")
    prefix = folder / "prefix"
    source = shutil.copytree(EXAMPLE, folder / "opencl", ignore=shutil.ignore_patterns("build"))
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    for step in (
        ["--install", harness.BUILD, "--prefix", prefix],
        ["-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", strict],
        ["--build", "build"],
    ):
        subprocess.run(["cmake", *step], cwd=source, check=True)
    return Vendor(folder)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_it_is_short_and_uses_only_the_sdk():
    files = [path for path in EXAMPLE.iterdir() if path.is_file() and path.name != "README.md"]
    text = "".join(path.read_text() for path in files)
    assert text.count("\n") < 500
    assert "detail" not in text and "plugins/" not in text


WITH_BARRIERS = [gpu_programs.dyn_mixed, gpu_programs.dyn_reduce, gpu_programs.spmm_csr]


@pytest.mark.parametrize(
    "case", [*WITH_BARRIERS, gpu_programs.reductions, gpu_programs.two_kernels]
)
def test_a_kernel_matches_numpy(opencl, rng, case):
    inputs, expected = case(rng)
    gpu_programs.assert_matches(opencl.run(gpu_programs.path_of(case), inputs), expected)


@pytest.mark.parametrize("case", WITH_BARRIERS)
def test_the_inserted_barriers_are_enough_and_pocl_needs_them(opencl, rng, tmp_path, case):
    inputs, expected = case(rng)
    bare = gpu_programs.without_barriers(gpu_programs.path_of(case).read_text())
    built = tmp_path / "built"
    opencl.tenon("build", harness.script(tmp_path, bare), "-o", built)
    gpu_programs.assert_matches(opencl.run_built(built, inputs), expected)
    if case is gpu_programs.spmm_csr:
        return  # without barriers it would index by whatever shared memory holds

    kernels = built / "kernels.cl"
    kernels.write_text(re.sub(r"barrier\(.*\);", "", kernels.read_text()))
    assert not np.allclose(opencl.run_built(built, inputs), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_matches_the_interpreter(opencl, tmp_path, seed):
    kernel = Kernel(seed)
    safe = harness.script(tmp_path, kernel.safe_text, "safe.py")
    bare = harness.script(tmp_path, kernel.text)
    for n in EXTENTS:
        (expected,) = harness.run(safe, kernel.inputs(n), pipeline="interpret")
        np.testing.assert_array_equal(opencl.run(bare, kernel.inputs(n)), expected)


def test_softmax_reduces_rows_without_warps(opencl, rng):
    x, bias = gpu_programs.floats(rng, 3, 5, 37), gpu_programs.floats(rng, 37)
    weights = np.exp(0.125 * x + bias)
    y = opencl.run(harness.PROGRAMS / "block_softmax.py", [x, bias])
    np.testing.assert_allclose(y, weights / weights.sum(axis=2, keepdims=True), rtol=1e-5)


def test_a_stencil_passes_through_the_workspace(opencl, rng):
    expected = plate = gpu_programs.floats(rng, 64, 48)
    for _ in range(3):
        wide = np.pad(expected, 1, mode="edge")
        around = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]
        expected = (expected + around) * 0.2
    result = opencl.run(harness.PROGRAMS / "stencil_2d.py", [plate])
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_a_quantized_model_matches_the_interpreter(opencl, rng):
    picture = np.load(MODEL.with_name("input.npy"))
    for x in (picture, gpu_programs.small(rng, *picture.shape)):
        (expected,) = harness.run(MODEL, [x], pipeline="interpret")
        np.testing.assert_array_equal(opencl.run(MODEL, [x]), expected)


def test_host_loops_scalars_maths_and_names_that_opencl_reserves(opencl, rng, tmp_path):
    program = harness.script(
        tmp_path,
        """
        def main(x: T.handle, half: T.float32, y: T.handle):
            n = T.int32()
            kernel = T.match_buffer(x, (n,), "float32")
            local = T.match_buffer(y, (3, n), "float32")
            for status in range(3):
                for barrier in T.thread_binding(n, thread="blockIdx.y"):
                    memory = kernel[barrier] * half
                    local[status, barrier] = T.atan(memory) + T.nearbyint(memory) + status
        """,
    )
    for n in (0, 9):
        x = gpu_programs.floats(rng, n)
        expected = np.arctan(x * 2.5) + np.rint(x * 2.5) + np.arange(3)[:, None]
        np.testing.assert_allclose(opencl.run(program, [x, np.float32(2.5)]), expected, atol=1e-5)


def test_vectors_are_gathered_from_each_address_space(opencl, rng, tmp_path):
    program = harness.script(
        tmp_path,
        """
        def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((32,), "int32")):
            t = T.launch_thread("threadIdx.x", 8)
            S = T.decl_buffer((64,), "int32", scope="shared")
            R = T.decl_buffer((8,), "int32", scope="local")
            S[t * 8 : t * 8 + 8] = X[t * 8 : t * 8 + 8]
            R[0:8] = S[56 - t * 8 : 64 - t * 8]
            Y[T.Ramp(t, 8, 4)] = X[T.Ramp(t, 2, 4)] + S[T.Ramp(t, 3, 4)] + R[T.Ramp(0, 2, 4)]
        """,
    )
    x = gpu_programs.small(rng, 64, dtype=np.int32)
    lane, t = np.divmod(np.arange(32), 8)
    expected = x[t + 2 * lane] + x[t + 3 * lane] + x[56 - t * 8 + 2 * lane]
    np.testing.assert_array_equal(opencl.run(program, [x]), expected)


def kernel_of(folder, *statements):
    """The first statement is on line 6."""
    head = [
        'def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "int32")):',
        't = T.launch_thread("threadIdx.x", 64)',
        'S = T.decl_buffer((64,), "int32", scope="shared.dyn")',
        'R = T.decl_buffer((1,), "int32", scope="local")',
    ]
    return harness.script(folder, "\n    ".join([*head, *statements]))


@pytest.mark.parametrize(
    "statements, message",
    [
        (["Y[t] = 100 // X[t]"], "division by zero"),
        (["S[t] = 100 // X[t]", "Y[t] = S[63 - t]"], "division by zero"),
        (['assert X[t] != 0, "a zero"', "Y[t] = X[t]"], "a zero"),
    ],
)
def test_one_threads_failure_fails_the_run(opencl, tmp_path, statements, message):
    x = np.arange(64, dtype=np.int32) - 40
    assert f"program.py:6: {message}" in opencl.failure(kernel_of(tmp_path, *statements), [x])


def test_more_shared_memory_than_the_device_has(opencl, tmp_path):
    program = shutil.copy(harness.PROGRAMS / "dyn_reduce.py", tmp_path / "program.py")
    said = opencl.failure(program, [np.zeros((1, 1 << 24), np.float32)])
    assert f"needs {(4 << 24) + 512} bytes of shared memory" in said


SUM_OF_ONE_WARP = [
    "if t < 32:",
    '    with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0):',
    "        T.tvm_thread_allreduce(T.uint32(1), X[t], True, R[0], t)",
    "    Y[t] = R[0]",
]


@pytest.mark.parametrize(
    "statements, message",
    [
        (["Y[t] = T.tvm_warp_shuffle(T.uint32(0xFFFFFFFF), X[t], 0, 32, 32)"], "needs a warp"),
        (['T.tvm_storage_sync("warp")', "Y[t] = X[t]"], "a 'warp' barrier"),
        (['Y[t] = T.call_extern("int32", "__popc", X[t])'], "calling '__popc'"),
        (['assert X[t] > 0, "no"', "S[t] = X[t]", "Y[t] = S[63 - t]"], "kernel with barriers"),
        (SUM_OF_ONE_WARP, "the threads may take different ways"),
    ],
)
def test_what_opencl_lacks_is_refused_at_its_line(opencl, tmp_path, statements, message):
    program = kernel_of(tmp_path, *statements)
    said = opencl.tenon("build", program, "-o", tmp_path / "built", status=1).stderr
    assert re.search(rf"program\.py:6:.*OpenCL back end does not support.*{message}", said)
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize("name", ["wmma_gemm", "int8_gemm"])
def test_tensor_cores_are_refused(opencl, tmp_path, name):
    program = harness.PROGRAMS / f"{name}.py"
    said = opencl.tenon("build", program, "-o", tmp_path / "built", status=1).stderr
    assert re.search(rf"{name}\.py:\d+:.*needs a warp", said)


def test_state_lasts_between_runs(opencl, tmp_path):
    terms = onnx_models.floats(4, 300)
    sums = opencl.run(onnx_models.write(tmp_path, ACCUMULATOR), [terms], *AS_STATE, "--sequence")
    np.testing.assert_allclose(sums, terms.cumsum(axis=0), atol=1e-6)


def test_buffers_of_symbolic_size_share_the_workspace(opencl, tmp_path):
    path, reference = symbolic_chain(tmp_path)
    x = onnx_models.floats(37, 8) / 2
    onnx_models.assert_close([opencl.run(path, [x])], [reference(x).astype(np.float32)])
