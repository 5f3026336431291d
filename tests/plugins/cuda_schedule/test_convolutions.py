"""Convolutions as tiled products, against ONNX Runtime and NumPy."""

import harness
import numpy as np
import onnx_models
import pytest
from onnx_models import floats
from scheduling import HALF, check, check_model, exact_product, random, rounded, source_of

# The input's shape, the filter's, and the attributes.
WINDOWS = {
    "padded": ((1, 16, 7, 6), (24, 16, 3, 3), "pads = [1, 1, 1, 1]"),
    "odd channels": ((2, 3, 9, 8), (9, 3, 3, 4), "pads = [2, 0, 1, 3], strides = [2, 3]"),
    "dilated groups": ((1, 16, 12), (32, 8, 3), "pads = [2, 2], dilations = [2], group = 2"),
    "strided points": ((1, 8, 8, 7), (16, 8, 1, 1), "strides = [2, 2]"),
}


def convolution(folder, shape, weights, attributes):
    free = ", ".join("?" for _ in shape)
    text = f"""g (float[{", ".join(map(str, shape))}] x) => (float[{free}] y) {{
        c = Conv<{attributes}>(x, w, b)
        y = Relu(c)
    }}"""
    return onnx_models.write(folder, text, w=rounded(floats(*weights)), b=floats(weights[0]))


@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("name", WINDOWS)
def test_a_convolution_is_tiled(name, is_half, tmp_path):
    shape = WINDOWS[name][0]
    path = convolution(tmp_path, *WINDOWS[name])
    metrics = check_model(path, {"x": rounded(floats(*shape))}, *(HALF if is_half else []))
    assert metrics["dyn_shared.bytes"] > 0
    assert metrics["cuda.tensor_core_share"] == is_half


def test_an_image_of_any_size(tmp_path):
    path = convolution(tmp_path, ("n", 8, "h", "w"), (8, 8, 3, 3), "pads = [1, 1, 1, 1]")
    assert "mma.sync" in source_of(path, *HALF)
    harness.tenon("build", path, "-p", "cuda-emulate", "-o", tmp_path / "any", *HALF)
    for shape in (2, 8, 5, 4), (1, 8, 1, 1):
        onnx_models.check(path, {"x": rounded(floats(*shape))}, program=tmp_path / "any")


def test_the_loops_that_tvm_writes(tmp_path):
    text = """
    def main(X: T.Buffer((4, 7, 7), "int8"), W: T.Buffer((9, 4, 3, 3), "int8"),
             Y: T.Buffer((9, 5, 5), "int32")):
        for f0, y0, x0, c0, i0, j0 in T.grid(9, 5, 5, 4, 3, 3):
            with T.block("Y"):
                f, y, x, c, i, j = T.axis.remap("SSSRRR", [f0, y0, x0, c0, i0, j0])
                with T.init():
                    Y[f, y, x] = 0
                Y[f, y, x] += T.int32(X[c, y + i, x + j]) * T.int32(W[f, c, i, j])"""
    x, w = random("int8", 4, 7, 7), random("int8", 9, 4, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    expected = np.einsum("cyxij,fcij->fyx", windows.astype(int), w.astype(int))
    metrics = check(harness.script(tmp_path, text), [x, w], expected)
    assert (metrics["cuda.launches"], metrics["cuda.tensor_core_share"]) == (1, 1)


def test_terms_that_a_loop_skips_are_not_read(tmp_path):
    text = """
    def main(A: T.Buffer((16, 16), "float32"), B: T.Buffer((16, 16), "float32"),
             C: T.Buffer((16, 16), "float32")):
        for i, j in T.grid(16, 16):
            C[i, j] = T.float32(0)
            for k in range(i):
                C[i, j] = C[i, j] + A[i, k] * B[k, j]"""
    a, b = random("float32", 16, 16), random("float32", 16, 16, seed=1)
    expected = exact_product(np.tril(a, -1), b)
    b[15] = np.nan
    check(harness.script(tmp_path, text), [a, b], expected)
