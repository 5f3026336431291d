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


# As PyTorch exports scaled_dot_product_attention.
EXPORTED = """g ({0}[1, 2, 20, 16] q, {0}[1, 2, 40, 16] k, {0}[1, 2, 40, 16] v, {0}[20, 40] mask)
        => ({0}[1, 2, 20, 16] y) {{
    joined = Reshape(k, three_axes)
    swapped = Transpose<perm = [0, 2, 1]>(joined)
    keys = Reshape(swapped, four_axes)
    a = Mul(q, root)
    b = Mul(keys, root)
    scores = MatMul(a, b)
    masked = Add(scores, mask)
    weights = Softmax<axis = -1>(masked)
    is_nan = IsNaN(weights)
    safe = Where(is_nan, zero, weights)
    y = MatMul(safe, v)
}}"""


def masked_inputs(dtype, key_heads=2):
    shapes = {"q": (1, 2, 20, 16), "k": (1, key_heads, 40, 16), "v": (1, key_heads, 40, 16)}
    given = {name: floats(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    given["mask"] = floats(20, 40)
    given["mask"][2], given["mask"][3, 5], given["mask"][4, :33] = -np.inf, np.nan, -np.inf
    return {name: x.astype(dtype) for name, x in given.items()}


def attended(given, scale, bias=0):
    q, k, v, mask = (x.astype(float) for x in given.values())
    with np.errstate(invalid="ignore"):
        return softmax(q @ k.swapaxes(2, 3) * scale + mask + bias) @ v


@pytest.mark.parametrize("pipeline", ["cuda-emulate", "host", "mcu"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_pytorchs_form_gives_zeros_for_nans(dtype, pipeline, tmp_path):
    constants = {"three_axes": [2, 40, 16], "four_axes": [1, 2, 16, 40]}
    constants |= {"root": np.array(0.5, dtype), "zero": np.array(0, dtype)}
    path = onnx_models.write(tmp_path, EXPORTED.format(dtype.removesuffix("32")), **constants)
    given = masked_inputs(dtype)
    expected = np.nan_to_num(attended(given, 0.25))
    metrics = check(path, given, expected, pipeline=pipeline, tolerance=1e-3)
    if pipeline == "cuda-emulate":
        assert metrics["cuda.launches"] == 1
        assert metrics["cuda.tensor_core_share"] == (dtype == "float16")


@pytest.mark.parametrize("pipeline", ["cuda-emulate", "host"])
@pytest.mark.parametrize("key_heads", [1, 2])
def test_onnxs_operator_gives_zeros_only_for_masked_rows(key_heads, pipeline, tmp_path):
    text = f"""g (float[1, 2, 20, 16] q, float[1, {key_heads}, 40, 16] k,
                  float[1, {key_heads}, 40, 16] v, float[20, 40] mask) => (float[1, 2, 20, 16] y) {{
        y = Attention<is_causal = 1>(q, k, v, mask)
    }}"""
    given = masked_inputs("float32", key_heads)
    given["mask"][3, 5], given["mask"][3, 1] = 0, np.nan
    expected = attended(given, 0.25, np.triu(np.full((20, 40), -np.inf), 1))
    expected[:, :, [2, 4]] = 0
    metrics = check(onnx_models.write(tmp_path, text, opset=23), given, expected, pipeline=pipeline)
    # One launch makes the bias.
    assert pipeline == "host" or metrics["cuda.launches"] == 2
