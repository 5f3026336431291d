"""Sharding does not make a finite result overflow, and treats a NaN as one device does."""

import itertools

import harness
import numpy as np
import pytest
from mesh_tools import (
    COMPILED,
    HOST,
    INTERPRETED,
    MPI,
    ON_MPI,
    func,
    module,
    needs_mpi,
    needs_nccl,
    on_stand_in,
    run,
    tensor,
)

COLUMN_SUMS = """
s = T.alloc_buffer((8,), "float16")
t = T.alloc_buffer((8,), "float16")
for j in range(8):
    s[j] = T.float16(0)
    t[j] = T.float16(0)
for i, j in T.grid(4, 8):
    s[j] = s[j] + x[i, j]
for i, j in T.grid(4, 8):
    t[j] = t[j] + x[i, j]
y[0] = T.float16(0)
"""


# Each column adds up to 32, from shares near the largest float16. Each use makes the tensor
# smaller, so that reducing after it would save traffic.
@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("y[0] = s[0] * d[0]", 128),
        ("y[0] = s[0] * T.float16(2)", 64),
        ("y[0] = s[0] / (d[0] - T.float16(3.5))", 64),
        ("y[0] = s[0] / (d[0] - T.float16(4))", np.inf),
        ("y[0] = s[0] + t[1]", 64),
        ("for j in range(8):\n    y[0] = y[0] + s[j]", 256),
    ],
)
def test_shares_of_floats_are_added_before_any_arithmetic(use, expected):
    score = func("score", {"x": (4, 8), "d": (8,), "y": (1,)}, COLUMN_SUMS + use, "float16")
    params = {"x": tensor((4, 8), "S[0]", "float16"), "d": tensor((8,), "R", "float16")}
    line = f"return R.dist.call_tir(Module.score, (x, d), {tensor((1,), 'R', 'float16')})"
    x = np.repeat([[60000], [-59968], [0], [0]], 8, 1).astype(np.float16)
    [y], _ = run(module([(4,)], [score], params, [line]), [x, np.full(8, 4, np.float16)])
    assert y[0] == expected


def test_shares_of_floats_may_be_picked_before_they_are_added():
    pick = func(
        "pick", {"x": (40,), "y": (4,)}, "for i in range(4):\n    y[i] = x[10 * i]", "float32"
    )
    line = f"return R.call_tir(Module.pick, x, {tensor((4,), None, 'float32')})"
    x = np.arange(40, dtype=np.float32)
    [y], metrics = run(module([(4,)], [pick], {"x": tensor((40,), "P", "float32")}, [line]), [x])
    np.testing.assert_array_equal(y, x[::10])
    assert metrics["mesh.bytes_received"] == 2 * y.nbytes * 3 / 4


def test_a_product_of_floats_is_not_split():
    body = "y[0] = T.float32(1)\nfor i in range(8):\n    y[0] = y[0] * x[i]"
    product = func("product", {"x": (8,), "y": (1,)}, body, "float32")
    line = f"return R.call_tir(Module.product, x, {tensor((1,), None, 'float32')})"
    x = np.repeat(np.float32([0, 1e30]), 4)
    [y], _ = run(module([(2,)], [product], {"x": tensor((8,), "S[0]", "float32")}, [line]), [x])
    assert y[0] == 0


ROWS, COLUMNS = 5, 60
MEANINGS = {"min": lambda a, b: a if a < b else b, "max": lambda a, b: a if a > b else b}


def extremes(grid, placement, dtype):
    """A program of minimums and maximums over two axes, its inputs, and what one device gives."""
    random = np.random.RandomState(0)
    x = random.uniform(-9, 9, (ROWS, COLUMNS, 60)).astype(dtype)
    x[random.uniform(size=x.shape) < 0.005] = np.nan
    x[-1, -1, ::11] = x[1, -1, ::13] = np.nan  # the last of all, and the last on a device
    start = np.where(np.arange(60) % 7 == 0, np.nan, 3).astype(dtype)
    funcs, lines, expected = [], [], []
    for n, (name, is_first, result) in enumerate(
        itertools.product(MEANINGS, [True, False], ["R", "S[0]"])
    ):
        order = slice(None, None, 1 if is_first else -1)
        body = f"""
            for k in range(60):
                y[k] = start[k]
            for i, k, j in T.grid({ROWS}, 60, {COLUMNS}):
                y[k] = T.{name}({", ".join(["y[k]", "x[i, j, k]"][order])})
            """
        funcs.append(func(f"f{n}", {"x": x.shape, "start": (60,), "y": (60,)}, body, dtype))
        stated = tensor((60,), ", ".join([result] * len(grid)), dtype)
        lines.append(f"y{n} = R.dist.call_tir(Module.f{n}, (x, start), {stated})")
        wanted = start.copy()
        for (_, _, k), term in np.ndenumerate(x):
            wanted[k] = MEANINGS[name](*[wanted[k], term][order])
        expected.append(wanted)
    lines.append("return " + ", ".join(f"y{n}" for n in range(len(funcs))))
    params = {"x": tensor(x.shape, placement, dtype), "start": tensor((60,), None, dtype)}
    return module([grid], funcs, params, lines), [x, start], expected


def check_extremes(grid, placement, dtype, **options):
    source, inputs, expected = extremes(grid, placement, dtype)
    results, metrics = run(source, inputs, outputs=len(expected), has_nan=True, **options)
    np.testing.assert_array_equal(results, expected)
    if metrics.get("mesh.devices") and "S[0]" in placement:  # the devices did take turns
        assert metrics["mesh.bytes_received"] > 2 * metrics["mesh.bytes_predicted"]


@pytest.mark.parametrize("flags", [HOST, (*INTERPRETED, "--round-trip"), COMPILED, ON_MPI])
@pytest.mark.parametrize(
    ("grid", "placement", "dtype"),
    [
        ((4,), "S[0]", "float32"),  # the last device has no rows
        ((2,), "S[1]", "float64"),
        ((2, 2), "S[0], S[0]", "float16"),
        ((2, 2), "S[2], S[0]", "float32"),
    ],
)
def test_minimum_and_maximum_with_nan(grid, placement, dtype, flags):
    check_extremes(grid, placement, dtype, flags=flags)


@needs_mpi
@needs_nccl
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_minimum_and_maximum_with_nan_on_nccl(tmp_path, dtype):
    check_extremes((3,), "S[0]", dtype, **on_stand_in(tmp_path, 3))


@pytest.mark.parametrize("flags", [INTERPRETED, pytest.param(MPI, marks=needs_mpi)])
def test_a_stated_reduction_keeps_a_nan_from_any_device(flags):
    lines = ['return R.ccl.allreduce(R.ccl.scatter_from_worker0(x, 3), "max")']
    x = np.where(np.eye(3, 4), np.nan, np.arange(12).reshape(3, 4)).astype(np.float32)
    [y], _ = run(module([(3,)], [], {"x": tensor((3, 4), None, "float32")}, lines), [x], flags)
    np.testing.assert_array_equal(y, x.max(0, keepdims=True))


def test_a_built_folder_repeats_a_run_only_for_a_nan(tmp_path):
    source, (x, start), expected = extremes((4,), "S[0]", "float32")
    harness.tenon("build", harness.script(tmp_path, source), *COMPILED, "-o", tmp_path / "out")
    options = {"flags": COMPILED[2:], "outputs": len(expected)}
    results, repeated = run(tmp_path / "out", [x, start], has_nan=True, **options)
    np.testing.assert_array_equal(results, expected)
    _, once = run(tmp_path / "out", [np.nan_to_num(x), np.nan_to_num(start)], **options)
    assert repeated["mesh.bytes_received"] > 2 * once["mesh.bytes_received"] > 0
