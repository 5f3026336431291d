"""tile-products, outside a mesh: against NumPy, and with every access checked by --verify."""

import harness
import numpy as np
import pytest

PIPELINE = """
extends = "host"

[[pass]]
use = "tile-products"
before = "flatten"

[set]
select-target.isa = "avx2"
host.simde = true
"""
UPDATE = "C[i, j] = C[i, j] + A[i, k] * B[k, j]"


def write(folder, loops, update=UPDATE, shapes=("m, depth", "depth, n", "m, n"), before=""):
    a, b, c = shapes
    lines = [f"{'    ' * depth}{line}" for depth, line in enumerate([*loops, update])]
    nest = "\n    ".join(lines)
    source = f"""
def main(a: T.handle, b: T.handle, c: T.handle):
    m, n, depth = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, ({a}), "float32")
    B = T.match_buffer(b, ({b}), "float32")
    C = T.match_buffer(c, ({c}), "float32")
    for i, j in T.grid({c}):
        C[i, j] = 1
    {before}
    {nest}
"""
    (folder / "tiled.toml").write_text(PIPELINE)
    return harness.script(folder, source)


def remarks_on(program):
    return harness.tenon("opt", program, "-p", program.parent / "tiled.toml", "--remarks").stderr


def run(program, a, b):
    assert "runs in register tiles" in remarks_on(program)
    return harness.run(program, [a, b], "--verify", pipeline=program.parent / "tiled.toml")[0]


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize(("m", "n", "depth"), [(7, 19, 300), (1, 530, 3), (13, 1, 5), (2, 3, 0)])
def test_symbolic_extents(tmp_path, m, n, depth):
    a, b = whole_numbers(m, depth), whole_numbers(depth, n)
    program = write(tmp_path, ["for i, j, k in T.grid(m, n, depth):"])
    np.testing.assert_array_equal(run(program, a, b), 1 + a @ b)


def test_too_small_a_length_in_an_annotation_changes_no_result(tmp_path):
    a, b = whole_numbers(9, 70), whole_numbers(70, 64)
    loops = [
        'for i in T.serial(m, annotations={"most_iterations": 2}):',
        "for j, k in T.grid(64, depth):",
    ]
    program = write(tmp_path, loops, shapes=("m, depth", "depth, 64", "m, 64"))
    assert "packed" not in harness.tenon("opt", program, "-p", tmp_path / "tiled.toml").stdout
    np.testing.assert_array_equal(run(program, a, b), 1 + a @ b)


def test_fma_with_swapped_factors_and_loops_that_start_later(tmp_path):
    a, b = whole_numbers(20, 40), whole_numbers(33, 40)
    loops = ["for k in range(3, 40):", "for j in range(1, 33):", "for i in range(20):"]
    update = "C[i, j] = T.fma(B[j, k], A[i, k], C[i, j])"
    expected = 1 + a[:, 3:] @ b[:, 3:].T
    expected[:, 0] = 1
    program = write(tmp_path, loops, update, ("20, 40", "33, 40", "20, 33"))
    np.testing.assert_array_equal(run(program, a, b), expected)


def test_a_nest_with_no_rows_reads_nothing(tmp_path):
    loops = ["for i, j, k in T.grid(m - 2, n, depth * depth):"]
    result = run(write(tmp_path, loops), whole_numbers(2, 4), whole_numbers(4, 5))
    np.testing.assert_array_equal(result, np.ones((2, 5)))


def test_a_parallel_loop_stays_around_the_tiles(tmp_path):
    a, b = whole_numbers(3, 80), whole_numbers(80, 64)
    loops = ["for i in T.parallel(3):", "for j, k in T.grid(64, 80):"]
    program = write(tmp_path, loops, shapes=("3, 80", "80, 64", "3, 64"))
    assert "T.parallel" in harness.tenon("opt", program, "-p", tmp_path / "tiled.toml").stdout
    np.testing.assert_array_equal(run(program, a, b), 1 + a @ b)


@pytest.mark.parametrize(
    ("extent", "update", "cause"),
    [
        (8, UPDATE, "it is too small"),
        (32, "C[i, j] = C[i, j] + A[i, k] * D[k, j]", "'C' may overlap 'D'"),
        (32, "C[i, j] = C[i, j] + A[j, k] * B[k, j]", "it needs a loop that sums"),
    ],
)
def test_what_is_left_alone(tmp_path, extent, update, cause):
    program = write(
        tmp_path,
        [f"for i, j, k in T.grid({extent}, {extent}, {extent}):"],
        update,
        ["32, 32"] * 3,
        before='D = T.decl_buffer((32, 32), "float32", data=C.data)',
    )
    assert f"this product is not tiled: {cause}" in remarks_on(program)
