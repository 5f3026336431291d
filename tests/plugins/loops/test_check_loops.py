"""What a program claims of its loops, indices, outputs and shapes is checked, not believed."""
# ruff: noqa: E501

import textwrap

import harness
import numpy as np
import pytest

A = np.arange(64, dtype=np.float32) % 7 - 2
THREADS = ("--set", "parallelize.threads=3")
COMPILED = ["host", "mcu", "cuda-emulate"]
VECTORS = 'A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")'
MATRICES = 'A: T.Buffer((100, 100), "float32"), B: T.Buffer((100, 100), "float32")'
SYMBOLIC = 'A: T.Buffer(("n", "m"), "float32"), B: T.Buffer(("n", "m"), "float32")'


def program(folder, body, signature=VECTORS):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return harness.script(folder, f"def main({signature}):\n{lines}\n")


def histogram():
    return np.bincount((A + 2).astype(int), minlength=64)


@pytest.mark.parametrize("pipeline", COMPILED)
@pytest.mark.parametrize("mark", ["T.parallel", "T.vectorized"])
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("B[i] = B[T.max(i - 1, 0)] + A[i]", np.cumsum(A)),
        ('B[T.Cast("int32", A[i]) + 2] += 1', histogram()),
        ("B[0] += A[i]", [A.sum()] + [0] * 63),
        ("B[i // 4] += A[i]", [*A.reshape(16, 4).sum(1)] + [0] * 48),
        ("B[i // 16 * 4 + i % 4] += A[i]", [*A.reshape(4, 4, 4).sum(1).flat] + [0] * 48),
    ],
)
def test_a_wrong_mark_is_dropped(tmp_path, pipeline, mark, statement, expected):
    path = program(
        tmp_path, f"for i in range(64):\n  B[i] = 0\nfor i in {mark}(64):\n  {statement}"
    )
    warning = f"program.py:5:5: warning: the loop over 'i' is marked {mark[2:]}, but stays serial"
    (b,) = harness.run(path, [A], pipeline=pipeline, warns=warning)
    np.testing.assert_array_equal(b, expected)


def test_a_mark_is_checked_through_calls(tmp_path):
    source = f"""
        @I.ir_module
        class Module:
            @T.prim_func
            def step({VECTORS}, k: T.int32):
                B[k] = A[k] + B[k - SHIFT]

            @T.prim_func
            def main({VECTORS}):
                for i in T.parallel(1, 64):
                    Module.step(A, B, i)
    """
    path = harness.script(tmp_path, source.replace("SHIFT", "0"))
    assert "T.parallel" in harness.tenon("opt", path, "-p", "host").stdout
    path = harness.script(tmp_path, source.replace("SHIFT", "1"))
    assert "T.parallel" not in harness.tenon("opt", path, "-p", "host", warns="serial").stdout


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        (MATRICES, "for f in T.parallel(10000):\n  B[f % 100, f // 100] += A[0, 0]"),
        (MATRICES, "for f in T.parallel(1000):\n  for k in range(10):\n    B[f // 100 * 10 + f % 10, f % 100 // 10 * 10 + k] += 1"),
        (MATRICES, "for f in T.parallel(1250):\n  for k in range(8):\n    B[(f * 8 + k) % 100, (f * 8 + k) // 100] += 1"),
        (MATRICES, "for c in T.parallel(4):\n  for i, k in T.grid(100, 32):\n    if c * 32 + k < 100:\n      B[i, c * 32 + k] += 1"),
        (SYMBOLIC, "for j in T.parallel(m):\n  for i in range(n):\n    B[i, j] += A[i, j]"),
        (SYMBOLIC, "for f in T.parallel(n * m):\n  B[f // m, f % m] += 1"),
        (VECTORS, 'for i in T.parallel(64, annotations={"independent": True}):\n  B[T.Cast("int32", A[i])] += 1'),
    ],
    ids=["fused", "tiles", "split", "guarded", "columns", "symbolic", "insisted"],
)  # fmt: skip
def test_a_true_mark_stays(tmp_path, signature, body):
    assert (
        "T.parallel"
        in harness.tenon("opt", program(tmp_path, body, signature), "-p", "host").stdout
    )


SCRATCH = """
    row = T.alloc_buffer((100,), "float32")
    row[0] = 0
    for i in T.parallel(100):
        for j in range(100):
            with T.block("double"):
                vi, vj = T.axis.remap("SS", [i, j])
                row[vj] = A[vi, vj] * 2
        for j in range(100):
            B[i, j] = row[99 - j]
"""


@pytest.mark.parametrize("pipeline", COMPILED)
def test_each_iteration_gets_its_own_scratch(tmp_path, pipeline):
    a = np.arange(10000, dtype=np.float32).reshape(100, 100)
    path = program(tmp_path, SCRATCH.replace("    row[0] = 0\n", ""), MATRICES)
    np.testing.assert_array_equal(harness.run(path, [a], pipeline=pipeline)[0], a[:, ::-1] * 2)
    printed = harness.tenon("opt", path, "--pass", "check-loops").stdout
    assert printed.index("T.parallel") < printed.index("row = T.")


def test_scratch_that_carries_a_value_stays_shared(tmp_path):
    carried = SCRATCH.replace("    row[0] = 0\n", "").replace("A[vi, vj] * 2", "row[0]")
    for body in (SCRATCH, carried):
        path = program(tmp_path, body, MATRICES)
        printed = harness.tenon("opt", path, "--pass", "check-loops", warns="'row'").stdout
        assert "T.parallel" not in printed


@pytest.mark.parametrize("pipeline", COMPILED)
def test_a_call_outweighs_noalias(tmp_path, pipeline):
    source = f"""
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def step({VECTORS}):
                T.func_attr({{"tir.noalias": True}})
                for i in range(63):
                    B[i + 1] = A[i] + 1

            @T.prim_func
            def main({VECTORS}):
                B[0] = A[0]
                Module.step(B, B)
    """
    (b,) = harness.run(harness.script(tmp_path, source), [A], pipeline=pipeline)
    np.testing.assert_array_equal(b, A[0] + np.arange(64))


@pytest.mark.parametrize("pipeline", COMPILED)
@pytest.mark.parametrize("loop", ["range", "T.vectorized"])
def test_a_loop_that_starts_past_its_stop_does_nothing(tmp_path, pipeline, loop):
    body = f"for i in range(100):\n  for j in {loop}(i + 2, 100):\n    B[i, j] = A[i, j]"
    a = np.ones((100, 100), np.float32)
    (b,) = harness.run(program(tmp_path, body, MATRICES), [a], pipeline=pipeline)
    np.testing.assert_array_equal(b, np.triu(a, 2))


@pytest.mark.parametrize(
    ("signature", "body", "cause"),
    [
        (VECTORS, "for i in range(64):\n  B[i] = A[i - 1]", "4:14: error: out of bounds: the index -1 on axis 0 of 'A'"),
        (VECTORS, "for i in range(64):\n  B[i // 2 + 33] = 0", "the index 64 on axis 0 of 'B', whose extent is 64"),
        (VECTORS, "for i in range(65):\n  if i > 0:\n    B[i] = 0", "the index 64"),
        (VECTORS, "B[62:66] = A[0:4]", "the index 65"),
        (MATRICES, "for i in range(99):\n  for j in range(i + 1):\n    B[i, j + 2] = 0", "the index 100 on axis 1"),
        (SYMBOLIC, "for i, j in T.grid(n, m):\n  B[i, j] = A[i, j + 1]", "on axis 1 of 'A' goes past the end"),
        (VECTORS, 'for i in range(64):\n  with T.block("b"):\n    v = T.axis.spatial(64, i)\n    B[v + 1] = 0', "the index 64"),
    ],
)  # fmt: skip
def test_an_index_that_is_surely_out_of_bounds_is_refused(tmp_path, signature, body, cause):
    for pipeline in ("host", "cuda"):
        path = program(tmp_path, body, signature)
        assert cause in harness.tenon("opt", path, "-p", pipeline, status=1).stderr


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        (VECTORS, "for i in range(64):\n  B[i] = T.Select(i > 0, A[i - 1], 0.0)"),
        (VECTORS, "for i in range(70):\n  if i % 69 != 0 and i < 64:\n    B[i] = A[i - 1]"),
        (VECTORS, "for i in range(70):\n  if A[0] > 0:\n    B[i] = 0"),
        (VECTORS, "for i in range(70):\n  if i == 64:\n    return\n  B[i] = 0"),
        (VECTORS, "for i in range(70):\n  if i == 64:\n    break\n  B[i] = 0"),
        (VECTORS, "for i in range(64):\n  for j in range(i + 1, 64):\n    B[j] = A[i + 1]"),
        (SYMBOLIC, "for i in range(n):\n  for j in range(i + 1, T.min(n, i + 4)):\n    B[j, 0] = A[5, 7]"),
    ],
)  # fmt: skip
def test_an_index_that_may_be_in_bounds_is_not(tmp_path, signature, body):
    path = program(tmp_path, body, signature)
    assert harness.tenon("opt", path, "--pass", "check-loops").stdout.count("B[") == 1


PARTIAL = "for i in range(64):\n    if A[i] > 0:\n        B[i] = 1"
PARTIAL_IN_A_GRAPH = f"""
@I.ir_module
class Module:
    @T.prim_func
    def mask({VECTORS}):
{textwrap.indent(PARTIAL, " " * 8)}

    @R.function
    def main(x: R.Tensor((64,), "float32")):
        y = R.add(x, x)
        z = R.add(y, y)
        w = R.call_tir(Module.mask, (z,), R.Tensor((64,), "float32"))
        return R.reshape(w, (8, 8))
"""


@pytest.mark.parametrize("pipeline", ["host", "mcu"])
def test_nothing_shows_through_an_output_that_is_partly_written(tmp_path, pipeline):
    (b,) = harness.run(harness.script(tmp_path, PARTIAL_IN_A_GRAPH), [A], pipeline=pipeline)
    np.testing.assert_array_equal(b.ravel(), A > 0)
    path = program(tmp_path, PARTIAL)
    np.testing.assert_array_equal(harness.run(path, [A], pipeline=pipeline)[0], A > 0)
    (b,) = harness.run(path, {"A": A, "B": A - 9}, pipeline=pipeline)
    np.testing.assert_array_equal(b, np.where(A > 0, 1, A - 9))


@pytest.mark.parametrize(
    ("body", "is_whole"),
    [
        ("for i, j in T.grid(100, 100):\n  B[j, 99 - i] = 1", True),
        ("for f in range(10000):\n  B[f // 100, f % 100] = 1", True),
        ("for i in range(100):\n  B[i, 0:4] = A[i, 0:4]\n  for j in range(4, 100):\n    B[i, j] = 1", True),
        ("for i, j in T.grid(100, 100):\n  if A[i, j] > 0:\n    B[i, j] = 1\n  else:\n    B[i, j] = 0", True),
        ("for i, j in T.grid(100, 99):\n  B[i, j] = 1", False),
        ("for i, j in T.grid(100, 50):\n  B[i, j * 2] = 1", False),
        ("for i in range(100):\n  for j in range(i + 1):\n    B[i, j] = 1", False),
        ("for i, j in T.grid(100, 100):\n  B[i, i] = 1", False),
        ("for i, j, k in T.grid(100, 100, 0):\n  B[i, j] = 1", False),
        ("for i, j in T.grid(100, 100):\n  B[i, j] = 1\n  if A[i, j] > 0:\n    return", False),
    ],
)  # fmt: skip
def test_only_such_an_output_is_kept_apart(tmp_path, body, is_whole):
    printed = harness.tenon(
        "opt", program(tmp_path, body, MATRICES), "--pass", "check-loops"
    ).stdout
    assert ("partial" not in printed) == is_whole


TWO_LENGTHS = """
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def add(A: T.Buffer(("k",), "float32"), B: T.Buffer(("k",), "float32"), C: T.Buffer(("k",), "float32")):
            for i in range(k):
                C[i] = A[i] + B[i]

        @T.prim_func(private=True)
        def add_four(A: T.Buffer(("k",), "float32"), B: T.Buffer((4,), "float32"), C: T.Buffer(("k",), "float32")):
            for i in range(4):
                C[i] = A[i] + B[i]

        @T.prim_func(private=True)
        def windows(A: T.Buffer(("k",), "float32"), B: T.Buffer(("l",), "float32"), C: T.Buffer(("k",), "float32")):
            W = T.match_buffer(B[0:l], (k,), "float32")
            for i in range(k):
                C[i] = A[i] + W[i]

        @R.function(private=True)
        def inner(a: R.Tensor(("k",), "float32"), b: R.Tensor(("k",), "float32")):
            return a

        @R.function
        def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(("m",), "float32")):
            z = {}
            return z
"""


@pytest.mark.parametrize("pipeline", ["interpret", "host", "cuda-emulate"])
@pytest.mark.parametrize(
    "value",
    [
        *(
            f'R.call_tir(Module.{callee}, (x, y), R.Tensor((n,), "float32"))'
            for callee in ("add", "add_four", "windows")
        ),
        "R.add(x, R.reshape(y, (n,)))",
        "R.add(x, Module.inner(x, y))",
    ],
    ids=["call", "constant", "window", "reshape", "graph"],
)
def test_extents_that_must_agree_are_compared(tmp_path, pipeline, value):
    path = harness.script(tmp_path, TWO_LENGTHS.format(value))
    (z,) = harness.run(path, [A[:4], A[:4]], pipeline=pipeline)
    np.testing.assert_array_equal(z, A[:4] * 2)
    for length in (3, 5):
        flags = harness.input_flags([A[:4], A[:length]], tmp_path)
        assert "program.py:" in harness.tenon("run", path, "-p", pipeline, *flags, status=1).stderr
