"""Loops with no threads, and loops that ask for stages, as GPU kernels."""

import re

import harness
import numpy as np
import pytest
from scheduling import check, graph, kernels_in, random, softmax, source_of

SOFTMAX = """
def main(X: T.Buffer((ROWS, LENGTH), "float32"), Y: T.Buffer((ROWS, LENGTH), "float32")):
    Peak = T.alloc_buffer((ROWS,), "float32")
    Power = T.alloc_buffer((ROWS, LENGTH), "float32")
    Total = T.alloc_buffer((ROWS,), "float32")
    for i in range(ROWS):
        Peak[i] = T.min_value("float32")
        for j in range(LENGTH):
            Peak[i] = T.max(Peak[i], X[i, j])
    for i, j in T.grid(ROWS, LENGTH):
        Power[i, j] = T.exp(X[i, j] - Peak[i])
    for i in range(ROWS):
        Total[i] = T.float32(0)
        for j in range(LENGTH):
            Total[i] = Total[i] + Power[i, j]
    for i, j in T.grid(ROWS, LENGTH):
        Y[i, j] = Power[i, j] / Total[i]
"""


@pytest.mark.parametrize("shape", [(37, 6), (5, 101), (1, 64), (3, 1028), (2, 16388)])
def test_softmax_is_one_kernel(shape, tmp_path):
    text = SOFTMAX.replace("ROWS", str(shape[0])).replace("LENGTH", str(shape[1]))
    path, x = harness.script(tmp_path, text), random("float32", *shape)
    check(path, [x], softmax(x.astype(np.float64)), "--round-trip", tolerance=1e-6)
    source = source_of(path)
    assert source.count("__global__") == 1
    assert ("tenon_float32x4" in source) == (shape[1] % 4 == 0)


def test_softmax_of_a_graph_moves_each_row_once(tmp_path):
    x = random("float32", 6, 128)
    body = 'y: R.Tensor((6, 128), "float32") = R.nn.softmax(x)\nreturn y'
    path = graph(tmp_path, {"x": x}, body)
    check(path, [x], softmax(x.astype(np.float64)), tolerance=1e-6)
    source = source_of(path)
    assert "__shfl_xor" in source
    assert len(re.findall(r"x4\*\)&\w+\[(?!0\])", source)) == 2


@pytest.mark.parametrize(
    ("shape", "other", "vector"),
    [((7, 320), (320,), True), ((7, 301), (7, 301), True), ((7, 301), (7, 1), False)],
)
def test_elementwise_chain_is_one_kernel(shape, other, vector, tmp_path):
    a, b = random("float16", *shape), random("float16", *other, seed=1)
    path = graph(tmp_path, {"a": a, "b": b}, "return R.multiply(R.nn.relu(R.subtract(a, b)), a)")
    check(path, [a, b], np.maximum(a - b, 0) * a, tolerance=0)
    assert kernels_in(path) == 1
    assert ("tenon_float16x8" in source_of(path)) == vector


LOOPS = {
    "column_sums": (
        """
    for j in range(300):
        Y[0, j] = 0
    for i, j in T.grid(3, 300):
        Y[0, j] = Y[0, j] + X[i, j]
    for i, j in T.grid(2, 300):
        Y[i + 1, j] = Y[0, 299 - j]""",
        lambda x: np.stack([x.sum(0), x.sum(0)[::-1], x.sum(0)[::-1]]),
    ),
    "running_sums": (
        """
    for i in range(3):
        Y[i, 0] = X[i, 0]
        for j in range(299):
            Y[i, j + 1] = Y[i, j] + X[i, j + 1]""",
        lambda x: x.cumsum(1),
    ),
    "steps_in_time": (
        """
    for j in range(300):
        Y[0, j] = X[0, j]
    for i, j in T.grid(2, 300):
        Y[i + 1, j] = Y[i, 299 - j] + X[i + 1, j]""",
        lambda x: np.stack([x[0], x[0, ::-1] + x[1], x[0] + x[1, ::-1] + x[2]]),
    ),
    "partial_sum_is_read": (
        """
    S = T.alloc_buffer((3,), "int32")
    for i in range(3):
        S[i] = 0
        for j in range(300):
            S[i] = S[i] + X[i, j]
            Y[i, j] = S[i]""",
        lambda x: x.cumsum(1),
    ),
    "local_between_kernels": (
        """
    S = T.alloc_buffer((1,), "int32", scope="local")
    S[0] = 1000
    for j in range(300):
        S[0] = T.min(S[0], X[1, j])
    for i, j in T.grid(3, 300):
        Y[i, j] = X[i, j] - S[0]""",
        lambda x: x - x[1].min(),
    ),
    "histogram": (
        """
    for i, j in T.grid(3, 300):
        Y[i, j] = 0
    first: T.int32 = X[0, 0]
    for i, j in T.grid(3, 300):
        Y[i, X[i, j] + 128] = Y[i, X[i, j] + 128] + first""",
        lambda x: np.stack([np.bincount(row + 128, minlength=300) for row in x]) * x[0, 0],
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_dependences_are_kept(name, tmp_path):
    body, reference = LOOPS[name]
    head = 'def main(X: T.Buffer((3, 300), "int32"), Y: T.Buffer((3, 300), "int32")):'
    x = random("int32", 3, 300)
    check(harness.script(tmp_path, head + body), [x], reference(x))


SCRATCH = """
def main(x: T.handle, y: T.handle):
    n = T.int32()
    X = T.match_buffer(x, (5, LENGTH), "int32")
    Y = T.match_buffer(y, (5, LENGTH), "int32")
    for i in range(5):
        S = T.alloc_buffer((LENGTH,), "int32", scope="SCOPE")
        for j in range(LENGTH):
            S[j] = X[i, j] * 2
        for j in range(LENGTH):
            Y[i, j] = S[LENGTH - 1 - j]
"""


@pytest.mark.parametrize(
    ("length", "scope", "is_sliced"),
    [("40", "shared", False), ("n", "global", True), ("2000", "local", True)],
)
def test_each_iteration_keeps_its_own_scratch(length, scope, is_sliced, tmp_path):
    path = harness.script(tmp_path, SCRATCH.replace("LENGTH", length).replace("SCOPE", scope))
    x = random("int32", 5, int(length.replace("n", "33")))
    check(path, [x], 2 * x[:, ::-1])
    source = source_of(path)
    assert "__shared__" not in source
    assert ("(char*)workspace" in source) == is_sliced


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("block_softmax", [(3, 5, 37), (37,)]),
        ("cpu_two_stage", [(6, 10), (10, 24), (24,), (24, 7)]),
    ],
)
def test_examples_agree_with_the_interpreter(name, shapes):
    path, inputs = harness.PROGRAMS / f"{name}.py", [random("float32", *each) for each in shapes]
    results = [
        harness.run(path, inputs, pipeline=each)[0] for each in ("cuda-emulate", "interpret")
    ]
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-4)


STAGED = """
def main(X: T.Buffer((20, 128), "float32"), Y: T.Buffer((32,), "float32")):
    t = T.launch_thread("threadIdx.x", 32)
    Y[t] = T.float32(0)
    for step in T.serial(20, annotations={"pipeline_stages": 3}):
        Tile = T.alloc_buffer((4, 32), "float32", scope="shared.dyn")
        for v in T.vectorized(4):
            Tile[t // 8, t % 8 * 4 + v] = SOURCE
        Y[t] = Y[t] * T.float32(0.5) + Tile[t % 4, 31 - t]
"""


@pytest.mark.parametrize("reads_result", [False, True])
def test_a_marked_loop_gets_stages_if_that_is_safe(reads_result, tmp_path):
    value = "X[step, t * 4 + v]" + (" + Y[t] * T.float32(0)" if reads_result else "")
    path, x = harness.script(tmp_path, STAGED.replace("SOURCE", value)), random("float32", 20, 128)
    t = np.arange(32)
    warns = "not pipelined" if reads_result else None
    metrics = check(path, [x], 0.5 ** np.arange(20)[::-1] @ x[:, t % 4 * 32 + 31 - t], warns=warns)
    assert metrics["dyn_shared.bytes"] == 512 * (1 if reads_result else 3)
    assert ("cp.async" in source_of(path, warns=warns)) != reads_result


def test_a_loaded_scalar_does_not_hold_up_the_loops_after_it(tmp_path):
    text = """
    def main(X: T.Buffer((40, 50), "float32"), Y: T.Buffer((40, 50), "float32")):
        first: T.float32 = X[0, 0]
        scale: T.float32 = first * T.float32(2)
        for i, j in T.grid(40, 50):
            Y[i, j] = X[i, j] * scale + first"""
    x = random("float32", 40, 50)
    metrics = check(harness.script(tmp_path, text), [x], x * x[0, 0] * 2 + x[0, 0])
    assert (metrics["cuda.launches"], metrics["cuda.single_thread_launches"]) == (2, 1)
