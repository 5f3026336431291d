"""Products of matrices on tensor cores, against NumPy."""

import json
import math
import os
import re

import harness
import numpy as np
import pytest
from scheduling import (
    check,
    exact_product,
    graph,
    kernels_in,
    product,
    random,
    softmax,
    source_of,
)


def check_product(folder, dtype, layout, m, n, k, *flags):
    a, b = random(dtype, m, k), random(dtype, k, n, seed=1)
    stored = [x.T.copy() if t == "t" else x for x, t in zip((a, b), layout, strict=True)]
    path = product(folder, *stored, layout, dtype)
    metrics = check(path, stored, exact_product(a, b), *flags, tolerance=1e-3)
    assert metrics["cuda.tensor_core_share"] == 1
    return metrics


@pytest.mark.parametrize(
    ("dtype", "layout", "m", "n", "k", "tile"),
    [
        ("float16", "nt", 50, 44, 72, "64x64"),
        ("float16", "nn", 70, 56, 40, "64x64"),
        ("float16", "tn", 40, 24, 33, "64x64"),
        ("float16", "nn", 33, 17, 45, "64x64"),
        ("float16", "nn", 64, 128, 64, "64x128"),
        ("float16", "tt", 104, 90, 64, "128x128"),
        ("float16", "nn", 100, 200, 56, "128x256"),
        ("int8", "nt", 64, 64, 896, "64x64"),
        ("int8", "nn", 37, 50, 131, "64x64"),
        ("uint8", "nt", 5, 3, 16, "64x64"),
        ("int8", "nt", 130, 20, 48, "128x32"),
        ("float16", "tn", 40, 40, 16, "32x32"),
        ("float16", "nn", 17, 72, 100, "16x64"),
    ],
)
def test_product_is_right_and_has_no_bank_conflict(dtype, layout, m, n, k, tile, tmp_path):
    metrics = check_product(tmp_path, dtype, layout, m, n, k, "--set", f"tile-matmul.tile={tile}")
    assert metrics["interpreter.shared_passes"] > 0
    assert metrics["interpreter.bank_conflicts"] == 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_SEEDS", "2"))))
def test_random_products(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dtype, layout = rng.choice(["float16", "int8", "uint8"]), "".join(rng.choice(["n", "t"], 2))
    m, n, k = (int(rng.integers(2, most) * rng.choice([1, 8, 16])) for most in (6, 6, 24))
    metrics = check_product(tmp_path, str(dtype), layout, m, n, k)
    assert metrics["interpreter.bank_conflicts"] == 0


def test_unswizzled_tiles_have_bank_conflicts(tmp_path):
    flags = ["--set", "pipeline-stages.swizzle=false", "--set", "tile-matmul.tile=64x64"]
    metrics = check_product(tmp_path, "float16", "nt", 64, 64, 64, *flags)
    # 4 warps load 4 slices with 4 ldmatrix of 4 matrices, whose 8 rows lie in the same banks.
    assert metrics["interpreter.bank_conflicts"] == 4 * 4 * 4 * 4 * 7


def test_bfloat16(tmp_path):
    a, b = (random("int8", *shape).astype(np.float32) * 2.0**20 for shape in [(20, 72), (72, 24)])
    body = "return R.matmul(R.astype(a, 'bfloat16'), R.astype(b, 'bfloat16'), 'float32')"
    path = graph(tmp_path, {"a": a, "b": b}, body)
    assert "bf16.bf16.f32" in source_of(path)
    check(path, [a, b], exact_product(a, b))


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relu", lambda x: np.maximum(x, 0)),
        ("gelu", gelu),
        ("silu", lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_bias_and_activation_are_fused(name, function, tmp_path):
    x, w, bias = random("float16", 3, 15, 40), random("float16", 40, 56), random("float32", 56)
    body = f"""
        product = R.matmul(x, w, out_dtype="float32")
        active = R.nn.{name}(R.add(product, bias))
        return R.astype(active, "float16")"""
    path = graph(tmp_path, {"x": x, "w": w, "bias": bias}, body)
    assert kernels_in(path) == 1
    assert json.loads((tmp_path / "built/manifest.json").read_text())["pools"] == []
    expected = function(exact_product(x, w) + bias)
    check(path, [x, w, bias], expected, "--round-trip", tolerance=2e-3)


def test_batches_and_symbolic_shapes(tmp_path):
    params = {"a": ((2, "m", "k"), "float16"), "b": ((2, "k", "n"), "float16")}
    path = graph(tmp_path, params, "return R.matmul(a, b, out_dtype='float32')")
    flags = ["--set", "tile-matmul.tile=64x64", "--set", "tile-matmul.shared=32 KiB"]
    for m, n, k in [(9, 70, 21), (3, 4, 0)]:
        a, b = random("float16", 2, m, k), random("float16", 2, k, n)
        assert check(path, [a, b], exact_product(a, b), *flags)["dyn_shared.bytes"] == 32768


TERM = 'T.Cast("float32", A[i, k]) * T.Cast("float32", B[k, j])'
NESTS = {
    "block": f"""
        for k0, j0, i0 in T.grid(24, 16, 20):
            with T.block("C"):
                i, j, k = T.axis.remap("SSR", [i0, j0, k0])
                with T.init():
                    C[i, j] = D[j]
                C[i, j] = C[i, j] + {TERM}""",
    "rows": f"""
        for i in range(20):
            for j in range(16):
                C[i, j] = D[j]
            for k, j in T.grid(24, 16):
                C[i, j] = {TERM} + C[i, j]""",
}


@pytest.mark.parametrize("form", NESTS)
def test_plain_loops_are_recognised(form, tmp_path):
    head = """
    def main(A: T.Buffer((20, 24), "float16"), B: T.Buffer((24, 16), "float16"),
             D: T.Buffer((16,), "float32"), C: T.Buffer((20, 16), "float32")):"""
    tail = """
        for i, j in T.grid(20, 16):
            C[i, j] = T.max(C[i, j], T.float32(0))"""
    path = harness.script(tmp_path, head + NESTS[form] + tail)
    assert kernels_in(path) == 1
    assert "mma.sync" in source_of(path)
    a, b, d = random("float16", 20, 24), random("float16", 24, 16), random("float32", 16)
    check(path, [a, b, d], np.maximum(exact_product(a, b) + d, 0))


def test_whole_graph_has_one_planned_pool(tmp_path):
    x, w, bias = random("float16", 32, 64), random("float16", 64, 64) / 8, random("float16", 64)
    body = """
        h1 = R.nn.relu(R.add(R.matmul(x, w), bias))
        h2 = R.nn.relu(R.add(R.matmul(h1, R.permute_dims(w)), bias))
        h3 = R.add(R.matmul(h2, w), h2)
        logits = R.matmul(h3, w, out_dtype="float32")
        y: R.Tensor((32, 64), "float32") = R.nn.softmax(logits)
        return y"""
    path = graph(tmp_path, {"x": x, "w": w, "bias": bias}, body)
    h1 = np.maximum(exact_product(x, w) + bias, 0)
    h2 = np.maximum(h1 @ w.T + bias, 0)
    check(path, [x, w, bias], softmax((h2 @ w + h2) @ w), tolerance=3e-3)
    assert kernels_in(path) == 5
    (pool,) = json.loads((tmp_path / "built/manifest.json").read_text())["pools"]
    # h3 and the logits are the most that is alive at once.
    assert pool["bytes"] == 32 * 64 * (2 + 4)


@pytest.mark.parametrize(("limit", "stages"), [("227 KiB", 4), ("163 KiB", 3)])
def test_stages_follow_the_limit_and_the_epilogue_reuses_them(limit, stages, tmp_path):
    square = ((4096, 4096), "float16")
    path = product(tmp_path, square, square, "nt", "float16")
    flags = ["-p", "cuda", "-o", tmp_path / "built", "--set", f"tile-matmul.shared={limit}"]
    metrics = harness.metrics("build", path, *flags)
    assert metrics["dyn_shared.bytes"] == stages * (128 + 256) * 128
    source = (tmp_path / "built/model.cu").read_text()
    main_loop = re.search(r"^  for \(int32_t turn.*?^  }", source, re.MULTILINE | re.DOTALL)[0]
    assert main_loop.count("__syncthreads") == main_loop.count("commit_group") == stages
    done = harness.tenon("build", path, *flags[:-1], "tile-matmul.shared=1 KiB", status=1)
    assert "no tile of this product fits" in done.stderr


def test_a_large_factor_that_is_not_aligned_is_copied_first(tmp_path):
    a, b = random("int8", 16, 272), random("int8", 272, 241, seed=1)
    path = product(tmp_path, a, b, "nn", "int8")
    assert check(path, [a, b], exact_product(a, b))["cuda.launches"] == 2
