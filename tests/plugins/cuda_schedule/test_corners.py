"""Loops that look like the ones that the passes change, but for one thing. Against NumPy."""

import harness
import numpy as np
import onnx_models
import pytest
from onnx_models import floats
from scheduling import check, exact_product, random, softmax, source_of

ATTENTION = """
def main(Q: T.Buffer((5, 8), "float32"), K: T.Buffer((20, 8), "float32"),
         Y: T.Buffer((5, 9), "float32")):
    for q in range(5):
        scores = T.alloc_buffer((20,), "float32")
        weights = T.alloc_buffer((20,), "float32")
        peak = T.alloc_buffer((1,), "float32")
        total = T.alloc_buffer((1,), "float32")
        for k in range(20):
            dot = T.alloc_buffer((1,), "float32")
            dot[0] = T.float32(0)
            for level in range(8):
                dot[0] += Q[q, level] * K[k, level]
            scores[k] = dot[0]
        peak[0] = T.float32("-inf")
        for k in range(20):
            peak[0] = T.Select(peak[0] != peak[0], peak[0], T.max(peak[0], scores[k]))
        total[0] = T.float32(0)
        for k in range(20):
            power = T.exp(scores[k] - peak[0])
            total[0] += power
            weights[k] = power
        for c in range(8):
            mix = T.alloc_buffer((1,), "float32")
            mix[0] = T.float32(0)
            for k in range(20):
                mix[0] += weights[k] * K[k, c]
            Y[q, c + 1] = Y[q, {source}] + mix[0] / total[0]"""


@pytest.mark.parametrize("is_running_sum", [False, True])
def test_attention_whose_columns_depend_on_each_other(is_running_sum, tmp_path):
    path = harness.script(tmp_path, ATTENTION.format(source="c" if is_running_sum else "c + 1"))
    q, k = random("float32", 5, 8), random("float32", 20, 8)
    expected = np.pad(softmax(q @ k.T) @ k, [(0, 0), (1, 0)])
    given = {"Q": q, "K": k, "Y": np.zeros((5, 9), "float32")}
    check(path, given, expected.cumsum(axis=1) if is_running_sum else expected)
    assert ("query_tile" in source_of(path)) != is_running_sum


def test_a_temporary_in_the_index_of_a_vector_is_kept_for_later_loops(tmp_path):
    text = """
    def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((9, 5), "int32")):
        J = T.alloc_buffer((8,), "int32")
        for i in range(8):
            J[i] = i * 3
            Y[i, 0:4] = X[T.ramp(J[i], 1, 4)]
        for i in range(9):
            Y[i, 4] = J[i % 8] + J[(i + 1) % 8] * J[(i + 2) % 8]"""
    x, j = random("int32", 64), np.arange(11) % 8 * 3
    expected = np.zeros((9, 5), "int32")
    expected[:8, :4] = x[j[:8, None] + np.arange(4)]
    expected[:, 4] = j[:9] + j[1:10] * j[2:]
    check(harness.script(tmp_path, text), {"X": x, "Y": expected * 0}, expected, "--verify")


def test_a_sum_that_nearly_fills_its_counter(tmp_path):
    text = """
    def main(X: T.Buffer((2147483640,), "uint8"), Y: T.Buffer((1,), "int32")):
        Y[0] = 0
        for i in range(2147483640):
            Y[0] += T.int32(X[i])"""
    assert source_of(harness.script(tmp_path, text)).count("__global__") == 2


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(n):\n for j in range(8 // n):\n  Y[j] += X[i]",
        "for j in range(8):\n if n > 0:\n  L = T.alloc_buffer((8 // n,), 'int32')\n"
        "  for k in range(8 // n):\n   L[k] = X[0]\n  Y[j] = L[j % (8 // n)]",
    ],
    ids=["serial loop", "array"],
)
def test_an_extent_that_is_not_reached_divides_by_nothing(body, tmp_path):
    head = """def main(x: T.handle, Y: T.Buffer((8,), "int32")):
    n = T.int32()
    X = T.match_buffer(x, (n,), "int32")
    """
    path = harness.script(tmp_path, head + body.replace("\n", "\n    "))
    for n in 0, 1:
        given = {"X": np.full(n, 7, "int32"), "Y": np.zeros(8, "int32")}
        check(path, given, np.full(8, 7 * n))


def test_a_row_of_padding_divides_by_nothing(tmp_path):
    text = """
    def main(A: T.Buffer((13, 16), "float16"), B: T.Buffer((16, 16), "float16"),
             Y: T.Buffer((12, 16), "float32")):
        for i, j in T.grid(12, 16):
            Y[i, j] = T.float32(0)
            for k in range(16):
                Y[i, j] += T.float32(A[12 // (12 - i), k]) * T.float32(B[k, j])"""
    a, b = random("float16", 13, 16), random("float16", 16, 16)
    check(harness.script(tmp_path, text), [a, b], exact_product(a[12 // (12 - np.arange(12))], b))


STAGES = """
def main(X: T.Buffer((8, 32), "int32"), Y: T.Buffer((32,), "int32")):
    for t in T.thread_binding(32, thread="threadIdx.x"):
        Y[t] = 0
        for k in T.serial({span}, annotations={{"pipeline_stages": 4}}):
            S = T.alloc_buffer((64,), "int32", scope="shared")
            for r in range(2):
                S[{place}] = X[(T.int32(k) + r) % 8, t]
            T.tvm_storage_sync("shared")
            Y[t] += S[63 - t]
            T.tvm_storage_sync("shared")"""


@pytest.mark.parametrize(
    ("dtype", "start", "stop", "place", "is_async"),
    [
        ("uint32", 0, 2, "r * 32 + t", True),
        ("int8", -100, 100, "r * 32 + t", True),
        ("int32", 0, 7, "(r * 32 + t) // 3 * 3 + (r * 32 + t + 3) % 3", True),
        ("int32", 0, 7, "32 + t", False),
        ("int32", 0, 7, "32 + t * (r + 2) // (r + 2)", False),
    ],
)
def test_stages_for_any_counter_and_any_filling(dtype, start, stop, place, is_async, tmp_path):
    span = f"T.{dtype}({start}), T.{dtype}({stop})"
    path = harness.script(tmp_path, STAGES.format(span=span, place=place))
    x = random("int32", 8, 32)
    check(path, [x], x[(np.arange(start, stop) + 1) % 8, ::-1].sum(axis=0))
    assert ("tenon_cp_async" in source_of(path)) == is_async


def test_a_layer_for_a_gpu_keeps_the_map_that_a_host_fuses_into_it(tmp_path):
    text = """g (float[2, 8, 5, 4] x) => (float[2, 8, 3, 2] y) {
        c = Conv(x, w)
        y = Sigmoid(c)
    }"""
    path = onnx_models.write(tmp_path, text, w=floats(8, 8, 3, 3))
    flags = ["--set", "lower-nn.for_gpu=true"]
    onnx_models.check(path, {"x": floats(2, 8, 5, 4)}, *flags, pipeline="host")
