"""What the tests of this folder share."""

import textwrap

import harness
import numpy as np
import onnx_models

HALF = ["--set", "specialize.precision=float16"]
SUMS = {
    "float16": "float32",
    "bfloat16": "float32",
    "float32": "float32",
    "int8": "int32",
    "uint8": "int32",
}


def graph(folder, params, body):
    """Writes a Relax function. `params` maps each name to an array, or to a shape and a dtype."""
    types = {
        name: each if isinstance(each, tuple) else (each.shape, str(each.dtype))
        for name, each in params.items()
    }
    head = ", ".join(f"{name}: R.Tensor{each!r}" for name, each in types.items())
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return harness.script(folder, f"@R.function\ndef main({head}):\n{lines}\n")


def product(folder, a, b, layout, dtype):
    """A letter of the layout is t where that operand is stored transposed."""
    x, w = (f"R.permute_dims({n})" if t == "t" else n for n, t in zip("ab", layout, strict=True))
    return graph(folder, {"a": a, "b": b}, f"return R.matmul({x}, {w}, out_dtype='{SUMS[dtype]}')")


def random(dtype, *shape, seed=0):
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(-128, 128, shape).astype(dtype)


def exact_product(a, b):
    wide = np.float64 if a.dtype.kind == "f" else np.int64
    return a.astype(wide) @ b.astype(wide)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def check(path, inputs, expected, *flags, tolerance=1e-4, pipeline="cuda-emulate", warns=None):
    """Runs the program, compares its result, and gives the metrics."""
    folder = path.parent
    given = harness.input_flags(inputs, folder)
    output = ["--output", folder / "result.npy"]
    metrics = harness.metrics("run", path, "-p", pipeline, *given, *output, *flags, warns=warns)
    result = np.load(folder / "result.npy")
    assert result.shape == expected.shape
    if result.dtype.kind == "f":
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(result, expected)
    return metrics


def built(path, *flags, warns=None):
    harness.tenon("build", path, "-p", "cuda", "-o", path.parent / "built", *flags, warns=warns)
    return path.parent / "built"


def source_of(path, *flags, warns=None):
    return (built(path, *flags, warns=warns) / "model.cu").read_text()


def kernels_in(path, *flags):
    return source_of(path, *flags).count("__global__")


def check_model(path, inputs, *flags, tolerance=1e-4):
    """Compares an ONNX model's one result with ONNX Runtime's, and gives the metrics."""
    (expected,) = onnx_models.session(path).run(None, inputs)
    return check(path, inputs, expected, *flags, tolerance=tolerance)


def rounded(x):
    """Numbers that lower precision leaves as they are."""
    return x.astype("float16").astype("float32")
