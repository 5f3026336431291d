"""Blocks whose reduce axis is bound to threads."""

import harness
import numpy as np
import pytest

PROGRAM = """
@T.prim_func
def add_one(x: T.int32) -> T.int32:
    return x + 1

@T.prim_func
def main(X: T.Buffer((3, 2, 150), "int32"), Y: T.Buffer((3,), "int32"), Z: T.Buffer((3,), "int32")):
    for i in T.thread_binding(3, thread="blockIdx.x"):
        for {loops[0]}:
            for {loops[1]}:
                for {loops[2]}:
                    with T.block("b"):
                        a, r = T.axis.remap("SR", [i, row])
                        c = T.axis.reduce(150, k * {threads} + t)
                        T.where(k * {threads} + t < 150)
                        with T.init():
                            Y[a] = 5
                            Z[a] = -1000
                        {update}
"""
SUM = "Y[a] += X[a, r, c]; Z[a] = T.max(X[a, r, c], Z[a])"
ARGMAX = (
    "y = T.Select(Z[a] >= X[a, r, c], Y[a], r * 150 + c); "
    "z = T.Select(Z[a] >= X[a, r, c], Z[a], X[a, r, c]); Y[a] = y; Z[a] = z"
)
X = (np.random.default_rng(1).permutation(900) - 950).astype(np.int32).reshape(3, 2, 150)


def write(folder, threads, order, update, tag="threadIdx.x"):
    loops = {
        "r": "row in range(2)",
        "k": f"k in range({-(-150 // threads)})",
        "t": f't in T.thread_binding({threads}, thread="{tag}")',
    }
    path = folder / "reduce.py"
    path.write_text(PROGRAM.format(loops=[loops[x] for x in order], threads=threads, update=update))
    return path


@pytest.mark.parametrize("pipeline", ["interpret", "cuda-emulate"])
@pytest.mark.parametrize(("threads", "order"), [(32, "rkt"), (96, "trk"), (7, "ktr")])
def test_sum_maximum_and_argmax(tmp_path, pipeline, threads, order):
    rows = X.reshape(3, -1)
    for update, first in ((SUM, rows.sum(1) + 5), (ARGMAX, rows.argmax(1))):
        path = write(tmp_path, threads, order, update)
        y, z = harness.run(path, [X], "--round-trip", outputs=2, pipeline=pipeline)
        np.testing.assert_array_equal([y, z], [first, rows.max(1)])


def test_a_func_that_returns_a_value_is_inlined(tmp_path):
    path = write(tmp_path, 32, "rkt", "Y[a] += add_one(X[a, r, c])")
    [y, _] = harness.run(path, [X], outputs=2, pipeline="cuda-emulate")
    np.testing.assert_array_equal(y, X.sum((1, 2)) + 305)


@pytest.mark.parametrize(
    ("update", "tag", "cause"),
    [
        ("Y[a] = Y[a] - X[a, r, c]", "threadIdx.x", "each store must add to"),
        ("Y[a] += Y[a] * X[a, r, c]", "threadIdx.x", "reads what is being reduced"),
        ("Y[c % 3] += X[a, r, c]", "threadIdx.x", "moves along a reduce axis"),
        (SUM, "blockIdx.y", "only to threadIdx"),
    ],
)
def test_what_threads_would_race_for_is_refused(tmp_path, update, tag, cause):
    path = write(tmp_path, 32, "rkt", update, tag)
    assert cause in harness.tenon("opt", path, "-p", "cuda", status=1).stderr
