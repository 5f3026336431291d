"""specialize.precision, against NumPy with factors that are rounded by hand."""

import harness
import numpy as np
import onnx_models
import pytest
from onnx_models import floats

TEXT = """g (float[5, 24] x) => (float[5, 10] y) {
    p = MatMul(x, w)
    y = Mul(p, scale)
}"""


def to_bfloat16(x):
    bits = x.view("uint32")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("float32")


ROUNDINGS = {"float16": lambda x: x.astype("float16"), "bfloat16": to_bfloat16, "float32": np.copy}


@pytest.mark.parametrize("pipeline", ["interpret", "host", "cuda-emulate"])
@pytest.mark.parametrize("precision", ROUNDINGS)
def test_factors_are_rounded_once_and_sums_are_not(precision, pipeline, tmp_path):
    x, w, scale = floats(5, 24), floats(24, 10), floats(10)
    path = onnx_models.write(tmp_path, TEXT, w=w, scale=scale)
    flags = ["--set", f"specialize.precision={precision}", "--verify", "--round-trip"]
    (y,) = harness.run(path, [x], *flags, pipeline=pipeline)
    a, b = (ROUNDINGS[precision](each).astype(float) for each in (x, w * scale))
    np.testing.assert_allclose(y, a @ b, atol=1e-6)


def test_weights_that_would_overflow_stay(tmp_path):
    w = floats(24, 10) * 1e6
    path = onnx_models.write(tmp_path, TEXT, w=w, scale=np.ones(10, "float32"))
    onnx_models.check(path, {"x": floats(5, 24)}, "--set", "specialize.precision=float16")


def test_float_layers_of_tflite():
    folder = harness.data("models/resnet8_float")
    x, expected = (np.load(folder / f"{each}_0.npy") for each in ("input", "output"))
    (y,) = harness.run(folder / "model.tflite", [x], "--set", "specialize.precision=float16")
    assert 0 < np.abs(y - expected).max() < 5e-3


def test_loops_are_refused():
    flags = ["-p", "host", "--set", "specialize.precision=float16"]
    done = harness.tenon("opt", harness.PROGRAMS / "dyn_mixed.py", *flags, status=1)
    assert "needs a graph as the entry" in done.stderr
