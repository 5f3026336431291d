"""Long sums with few results, and small kernels that share a launch."""

import harness
import numpy as np
import onnx_models
import pytest
from onnx_models import floats
from scheduling import check, check_model, exact_product, graph, product, random, source_of


@pytest.mark.parametrize(
    ("dtype", "layout", "m", "n", "k", "launches"),
    [
        ("float32", "nn", 1, 20, 1000, 2),
        ("float32", "nt", 1, 3, 70001, 2),
        ("float32", "nt", 8, 9, 2048, 2),
        ("int8", "nt", 5, 8, 2048, 2),
        ("float32", "nt", 1, 20, 1000, 1),
    ],
)
def test_thin_products(dtype, layout, m, n, k, launches, tmp_path):
    a, b = random(dtype, m, k), random(dtype, k, n, seed=1)
    stored = [a, b.T.copy() if layout == "nt" else b]
    path = product(tmp_path, *stored, layout, dtype)
    metrics = check(path, stored, exact_product(a, b), "--verify", tolerance=1e-3)
    assert metrics["cuda.launches"] == launches
    assert metrics["cuda.tensor_core_share"] == (dtype == "int8")


@pytest.mark.parametrize("nan_at", [None, 0, 9000])
@pytest.mark.parametrize("function", ["sum", "max", "min"])
def test_a_whole_tensor(function, nan_at, tmp_path):
    x = random("float32", 3, 70, 101)
    if nan_at is not None:
        x.flat[nan_at] = np.nan
    path = graph(tmp_path, {"x": x}, f"return R.{function}(x)")
    metrics = check(path, [x], np.asarray(getattr(np, function)(x.astype(float))), tolerance=1e-3)
    assert (metrics["cuda.launches"], metrics["cuda.single_thread_launches"]) == (2, 0)


def test_a_symbolic_length(tmp_path):
    path = graph(tmp_path, {"x": (("n",), "int32")}, "return R.sum(x)")
    for length in 0, 5, 9001:
        x = random("int32", length)
        assert check(path, [x], np.asarray(x.sum()))["cuda.launches"] == 2


def test_a_maximum_that_forgets_is_not_split(tmp_path):
    text = """
    def main(X: T.Buffer((300, 2), "float32"), Y: T.Buffer((2,), "float32")):
        for j in range(2):
            Y[j] = T.float32(0)
            for i in range(300):
                Y[j] = T.max(Y[j], X[i, j])"""
    x = random("float32", 300, 2)
    x[10], x[200] = 100, np.nan
    check(harness.script(tmp_path, text), [x], x[201:].max(axis=0))


def test_products_of_one_input_share_a_launch(tmp_path):
    text = """g (float[9, 24] x) => (float[9, 40] y) {
        p = MatMul(x, u)
        q = MatMul(x, v)
        r = MatMul(q, w)
        y = Concat<axis = 1>(p, r)
    }"""
    weights = {"u": floats(24, 10), "v": floats(24, 70), "w": floats(70, 30)}
    path = onnx_models.write(tmp_path, text, **weights)
    # The first two products; the third, which must wait; and the concatenation.
    assert check_model(path, {"x": floats(9, 24)})["cuda.launches"] == 3
    assert source_of(path).count("__global__") == 3
