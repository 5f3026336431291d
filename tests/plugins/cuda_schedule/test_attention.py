"""Attention in one kernel, against ONNX Runtime."""

import harness
import numpy as np
import onnx_models
import pytest
from cuda_on_cpu import OnCpu
from onnx_models import floats
from scheduling import HALF, built, check, check_model, rounded, softmax

# As an exporter writes it: the heads lie within a token's row.
TEXT = """g (float[{batch}, {rows}, 2, {depth}] q, float[{batch}, {keys}, {heads}, {depth}] k,
             float[{batch}, {keys}, {heads}, {width}] v, float[1, 1, {rows}, {keys}] mask)
        => (float[{batch}, {rows}, 2, {width}] y) {{
    queries = Transpose<perm = [0, 2, 1, 3]>(q)
    keys = Transpose<perm = [0, 2, 3, 1]>(k)
    values = Transpose<perm = [0, 2, 1, 3]>(v)
    scores = MatMul(queries, keys)
    scaled = Mul(scores, scale)
    masked = Add(scaled, mask)
    weights = Softmax<axis = -1>(masked)
    mixed = MatMul(weights, values)
    y = Transpose<perm = [0, 2, 1, 3]>(mixed)
}}"""
SIZES = {"batch": 1, "rows": 20, "keys": 70, "heads": 2, "depth": 16, "width": 16}


def attention(folder, **sizes):
    return onnx_models.write(folder, TEXT.format(**SIZES | sizes), scale=np.float32(1.5))


def inputs(**sizes):
    batch, rows, keys, heads, depth, width = (SIZES | sizes).values()
    shapes = {
        "q": (batch, rows, 2, depth),
        "k": (batch, keys, heads, depth),
        "v": (batch, keys, heads, width),
        "mask": (1, 1, rows, keys),
    }
    return {
        name: rounded(floats(*shape, seed=seed))
        for seed, (name, shape) in enumerate(shapes.items())
    }


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [{}, {"batch": 2, "rows": 5, "keys": 9, "depth": 7, "width": 21}, {"heads": 1, "depth": 40}],
    ids=["aligned", "odd", "shared keys"],
)
def test_attention_is_one_kernel(sizes, is_half, tmp_path):
    path, flags = attention(tmp_path, **sizes), HALF if is_half else []
    metrics = check_model(path, inputs(**sizes), *flags, tolerance=1e-3 if is_half else 1e-5)
    assert metrics["cuda.tensor_core_share"] == is_half
    assert is_half or (metrics["cuda.launches"], metrics.get("pools.workspace.bytes", 0)) == (1, 0)


@pytest.mark.parametrize("flags", [[], HALF, [*HALF, "--set", "cuda.arch=sm_75"]])
def test_masks_of_infinity_and_nans(flags, tmp_path):
    given = inputs()
    given["mask"][..., 0, :66] = -np.inf  # whole tiles, and then some keys
    given["mask"][..., 1, 3:] = -np.inf
    given["mask"][..., 2, :] = -np.inf
    given["mask"][..., 3, 41] = np.nan
    q, k, v = (given[name].transpose(0, 2, 1, 3) for name in "qkv")
    with np.errstate(invalid="ignore"):
        expected = (softmax(q @ k.swapaxes(2, 3) * 1.5 + given["mask"]) @ v).transpose(0, 2, 1, 3)
    assert np.isnan(expected).any(axis=(0, 2, 3)).nonzero()[0].tolist() == [2, 3]
    check(attention(tmp_path), given, expected, *flags, tolerance=1e-3)


def test_free_lengths(tmp_path):
    path = attention(tmp_path, batch="b", rows="n", keys="m")
    metrics = harness.metrics("build", path, "-p", "cuda-emulate", "-o", tmp_path / "any")
    assert metrics["cuda.launches"] == 1
    for batch, rows, keys in (2, 3, 40), (1, 33, 1):
        onnx_models.check(path, inputs(batch=batch, rows=rows, keys=keys), program=tmp_path / "any")


def test_the_plain_loops_need_no_tiles(tmp_path):
    pipeline = tmp_path / "plain.toml"
    pipeline.write_text('extends = "cuda-emulate"\nskip = ["tile-attention"]\n')
    onnx_models.check(attention(tmp_path, keys=9), inputs(keys=9), pipeline=pipeline)


def test_the_emitted_kernel_runs_on_the_cpu(tmp_path):
    path, given = attention(tmp_path, keys=40), inputs(keys=40)
    (expected,) = onnx_models.session(path).run(None, given)
    folder = built(path, "--set", "cuda.arch=sm_75")
    status, y = OnCpu(folder).launch([*given.values(), np.zeros_like(expected)])
    assert status == 0
    np.testing.assert_allclose(y, expected, atol=1e-5)
