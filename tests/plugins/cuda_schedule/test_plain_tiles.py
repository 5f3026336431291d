"""Products in shared-memory tiles without tensor cores, against NumPy; and the counts of work."""

import harness
import numpy as np
import pytest
from cuda_on_cpu import OnCpu
from scheduling import built, check, exact_product, graph, product, random

LARGE_TILES = ["--set", "tile-matmul.multiprocessors=1"]


def slices_bytes(rows, columns, layout="nn"):
    """A slice whose factor lies along the depth has two lines of padding."""
    return 16 * (rows + columns + 2 * (layout[0] == "n") + 2 * (layout[1] == "t")) * 4


@pytest.mark.parametrize(
    ("layout", "m", "n", "k", "tile"),
    [
        ("nt", 33, 40, 21, (32, 32)),
        ("nn", 32, 9, 32, (32, 16)),
        ("tn", 8, 20, 16, (8, 32)),
        ("tn", 70, 35, 17, (64, 64)),
        ("tt", 40, 64, 40, (64, 64)),
    ],
)
def test_float32_product(layout, m, n, k, tile, tmp_path):
    a, b = random("float32", m, k), random("float32", k, n, seed=1)
    stored = [x.T.copy() if t == "t" else x for x, t in zip((a, b), layout, strict=True)]
    path = product(tmp_path, *stored, layout, "float32")
    metrics = check(path, stored, exact_product(a, b), *(LARGE_TILES if 64 in tile else []))
    assert metrics["dyn_shared.bytes"] == slices_bytes(*tile, layout)
    assert metrics["interpreter.bank_conflicts"] == 0


def test_batches_and_symbolic_shapes(tmp_path):
    params = {"a": ((2, "m", "k"), "float32"), "b": ((2, "k", "n"), "float32")}
    path = graph(tmp_path, params, "return R.matmul(a, b)")
    for m, n, k in [(9, 70, 21), (3, 4, 0)]:
        a, b = random("float32", 2, m, k), random("float32", 2, k, n)
        metrics = check(path, [a, b], exact_product(a, b))
        assert metrics["dyn_shared.bytes"] == slices_bytes(64, 64)


def test_bias_and_activation_join_the_kernel(tmp_path):
    x, w, bias = random("float32", 3, 15, 20), random("float32", 20, 24), random("float32", 24)
    body = "return R.nn.relu(R.add(R.matmul(x, w), bias))"
    path = graph(tmp_path, {"x": x, "w": w, "bias": bias}, body)
    metrics = check(path, [x, w, bias], np.maximum(exact_product(x, w) + bias, 0), "--round-trip")
    assert (metrics["cuda.launches"], metrics["dyn_shared.bytes"]) == (1, slices_bytes(32, 32))


def test_the_emitted_kernel_runs_on_the_cpu(tmp_path):
    a, b = random("float32", 37, 19), random("float32", 19, 45)
    folder = built(product(tmp_path, a, b, "nn", "float32"))
    status, y = OnCpu(folder).launch([a, b, np.zeros((37, 45), np.float32)])
    assert status == 0
    np.testing.assert_allclose(y, exact_product(a, b), atol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_sm_75_does_without_tensor_cores(dtype, tmp_path):
    a, b = random(dtype, 20, 24), random(dtype, 24, 16, seed=1)
    path = product(tmp_path, a, b, "nn", dtype)
    metrics = check(path, [a, b], exact_product(a, b), "--set", "cuda.arch=sm_75")
    assert (metrics["cuda.tensor_core_share"], metrics["dyn_shared.bytes"]) == (
        0,
        slices_bytes(32, 16),
    )


def test_the_share_weighs_each_product_by_its_size(tmp_path):
    params = {"x": ((64, 128), "float16"), "w": ((128, 64), "float16"), "v": ((64, 32), "float32")}
    path = graph(tmp_path, params, "return R.matmul(R.matmul(x, w, out_dtype='float32'), v)")
    metrics = harness.metrics("build", path, "-p", "cuda", "-o", tmp_path / "built")
    half, single = 64 * 128 * 64, 64 * 64 * 32
    assert metrics["cuda.tensor_core_share"] == pytest.approx(half / (half + single))
    assert (metrics["cuda.launches"], metrics["cuda.single_thread_launches"]) == (2, 0)


def test_launches_in_a_loop_count_each_time(tmp_path):
    text = """
    def main(X: T.Buffer((5, 256), "int32"), Y: T.Buffer((64,), "int32")):
        for t in range(1, 5):
            for i in range(256):
                X[t, i] = X[t - 1, 255 - i]
        for i in range(1, 64):
            Y[i] = Y[i - 1] * X[4, i]"""
    metrics = harness.metrics(
        "build", harness.script(tmp_path, text), "-p", "cuda", "-o", tmp_path / "built"
    )
    assert (metrics["cuda.launches"], metrics["cuda.single_thread_launches"]) == (4 + 1, 1)
