"""Seeded programs on integers, which must equal the same program without any placement."""

import math
import operator
import os
import random
import textwrap

import harness
import numpy as np
import pytest
from mesh_tools import (
    COMPILED,
    EMULATED,
    INTERPRETED,
    MPI,
    ON_FAR_DEVICE,
    func,
    integers,
    module,
    needs_mpi,
    run,
    tensor,
)

SEEDS = int(os.environ.get("TENON_SEEDS", 300))
GRIDS = [(1,), (2,), (3,), (4,), (5,), (2, 2), (2, 3), (3, 1), (2, 2, 2)]


class Formula(str):
    """An extent as text, which knows its value in this run."""

    def __new__(cls, text, value):
        formula = super().__new__(cls, text)
        formula.value = value
        return formula

    def joined(self, sign, operation, other):
        return Formula(f"({self} {sign} {other})", operation(self.value, value_of(other)))

    def __add__(self, other):
        return self.joined("+", operator.add, other)

    def __sub__(self, other):
        return self.joined("-", operator.sub, other)

    def __mul__(self, other):
        return self.joined("*", operator.mul, other)

    def __floordiv__(self, other):
        return self.joined("//", operator.floordiv, other)

    __radd__, __rmul__ = __add__, __mul__


def value_of(extent):
    return getattr(extent, "value", extent)


def chunks(extent, size):
    return (extent + (size - 1)) // size


def bare(shape):
    return f"({shape[0]}, {shape[1]})"


def symbolic_func(name, shapes, body):
    handles = "".join(f"{key}_: T.handle, " for key in shapes)
    lines = [
        f'{key} = T.match_buffer({key}_, {bare(each)}, "int32")' for key, each in shapes.items()
    ]
    statements = textwrap.indent("\n".join([*lines, textwrap.dedent(body).strip("\n")]), "    ")
    return (
        f"@T.prim_func(private=True)\ndef {name}({handles}m: T.int64, n: T.int64):\n{statements}\n"
    )


def each(m, n, value):
    return f"for i, j in T.grid({m}, {n}):\n    out[i, j] = {value}"


def reduction(loops, axes, init, update, where=""):
    return f"""
        for {loops}:
            with T.block("reduce"):
                {axes}
                {where}
                with T.init():
                    out[vi, vj] = {init}
                out[vi, vj] = {update}
        """


def operations(rng, m, n):
    """Each takes `a`, which is m by n: the shape of `b`, the shape of `out`, and the body."""
    k, s, c = rng.randint(1, 7), rng.randint(1, 3), rng.randint(-3, 3)
    same = (m, n)
    ssr = 'vi, vj, vr = T.axis.remap("SSR", [i, j, r])'
    term = "a[vi, vr] * b[vr, vj]"
    fold = rng.choice(
        [
            f"out[vi, vj] + {term}",
            f"T.max({term}, out[vi, vj])",
            f"T.min(out[vi, vj], {term})",
            f"out[vi, vj] * ({term} + 1)",
            f"out[vi, vj] * 2 + {term}",
        ]
    )
    order = rng.choice([f"i, j, r in T.grid({m}, {k}, {n})", f"r, i, j in T.grid({n}, {m}, {k})"])
    tiled = (
        f"vi = T.axis.spatial({m}, io * 2 + ii); vj = T.axis.spatial({k}, j); "
        f"vr = T.axis.reduce({n}, ro * 3 + ri)"
    )
    return [
        (same, same, each(m, n, "a[i, j] + b[i, j]")),
        (same, same, each(m, n, "a[i, j] * b[i, j] - a[i, j] * 2")),
        ((1, n), same, each(m, n, "T.max(a[i, j] + b[0, j], 0)")),
        ((n, m), same, each(m, n, "a[i, j] - b[j, i]")),
        ((n, n), (n, n), each(n, n, "b[i, j] + b[j, i] * a[0, i]")),
        (
            same,
            same,
            each(m, n, "T.if_then_else(j <= i, a[i, j], b[i, j] + T.Cast('int32', i * 10 + j))"),
        ),
        (
            same,
            same,
            each(
                m, n, f"T.if_then_else(i >= {s}, a[i - {s}, j], 1) + b[i, T.min(j + {s}, {n - 1})]"
            ),
        ),
        (same, same, each(m, n, f"a[{m - 1} - i, (j + {s}) % {n}] + b[T.max(i - {s}, 0), j]")),
        (same, (m * s, n), each(m * s, n, f"a[i // {s}, j] + b[i % {m}, j]")),
        (same, (chunks(m, s), n), each(chunks(m, s), n, f"a[i * {s}, j]")),
        ((k, n), (k, n), each(k, n, f"a[b[i, j] % {m}, j]")),
        ((k, n), (m + k, n), each(m + k, n, f"T.if_then_else(i < {m}, a[i, j], b[i - {m}, j])")),
        (
            (k, n),
            (m + k, n),
            each(m, n, "a[i, j]")
            + f"\nfor i, j in T.grid({k}, {n}):\n    out[{m + k - 1} - i, j] = b[i, j]",
        ),
        (
            same,
            same,
            f"for f in range({m * n}):"
            f"\n    out[f // {n}, f % {n}] = a[f // {n}, f % {n}] + T.Cast('int32', f)",
        ),
        (
            same,
            (m * 2, n),
            f"for i, j in T.grid({m}, {n}):\n    out[2 * i, j] = a[i, j]"
            f"\n    out[2 * i + 1, j] = b[i, j]",
        ),
        (same, (1, m * n), f"for i, j in T.grid({m}, {n}):\n    out[0, i * {n} + j] = a[i, j]"),
        (
            same,
            same,
            each(m, n, "b[i, j]") + f"\nfor i in range(1, {m - 1}):\n    for j in range({n}):"
            f"\n        out[i, j] = a[i - 1, j] + a[i + 1, j]",
        ),
        (same, same, each(m, n, "a[i, j] + T.if_then_else(i > 0, out[i - 1, j], 0)")),
        (
            same,
            (k, n),
            each(k, n, c) + f"\nfor i, j in T.grid({m}, {n}):"
            f"\n    out[b[i, j] % {k}, j] = out[b[i, j] % {k}, j] + a[i, j]",
        ),
        (
            (s, n),
            (m + s - 1, n),
            each(m + s - 1, n, 0) + f"\nfor i, r, j in T.grid({m}, {s}, {n}):"
            f"\n    out[i + r, j] = out[i + r, j] + a[i, j] * b[r, j]",
        ),
        (
            (m + k - 1, n),
            (k, n),
            reduction(
                f"i, j, r in T.grid({k}, {n}, {m})",
                ssr,
                0,
                "out[vi, vj] + a[vr, vj] * b[vi + vr, vj]",
            ),
        ),
        ((n, k), (m, k), reduction(order, ssr, 0, f"out[vi, vj] + {term}")),
        (
            (n, k),
            (m, k),
            reduction(order, ssr, rng.choice([0, 1, c, "a[vi, 0] + T.Cast('int32', vj)"]), fold),
        ),
        (
            (n, k),
            (m, k),
            reduction(
                f"io, ro, j, ii, ri in T.grid({chunks(m, 2)}, {chunks(n, 3)}, {k}, 2, 3)",
                tiled,
                c,
                fold,
                f"T.where(io * 2 + ii < {m} and ro * 3 + ri < {n})",
            ),
        ),
        (
            (n, k),
            (m, k),
            f"""
            for i, j in T.grid({m}, {k}):
                out[i, j] = {c}
                for r in range({n}):
                    out[i, j] = out[i, j] + a[i, r] * b[r, j]
                out[i, j] = out[i, j] + b[0, j]
            """,
        ),
        (
            same,
            same,
            f"""
            peak = T.alloc_buffer(({n},), "int32")
            mass = T.alloc_buffer((), "int32")
            mass[()] = 7
            for j in range({n}):
                peak[j] = T.min_value("int32")
                for i in range({m}):
                    peak[j] = T.max(peak[j], a[i, j])
            for i, j in T.grid({m}, {n}):
                mass[()] = mass[()] + (a[i, j] - peak[j])
            for i, j in T.grid({m}, {n}):
                out[i, j] = b[i, j] * mass[()] - peak[j]
            """,
        ),
        (
            same,
            same,
            f"""
            flat = T.decl_buffer(({m * n},), "int32", data=a.data)
            for i, j in T.grid({m}, {n}):
                out[i, j] = flat[j * {m} + i]
            """,
        ),
    ]


def program(seed, is_placed, is_symbolic):
    rng = random.Random(seed)
    grids = [rng.choice(GRIDS) for _ in range(rng.choice([1, 1, 2]))]
    meshes = [(grid, rng.sample(range(8), math.prod(grid))) for grid in grids]

    def kind(shape, chance):
        mesh = rng.randrange(len(grids))
        placement = ", ".join(rng.choice(["R", "P", *["S[0]", "S[1]"] * 3]) for _ in grids[mesh])
        return tensor(shape, placement if rng.random() < chance and is_placed else None, mesh=mesh)

    shapes, params, funcs, lines = {}, {}, [], []

    def operand(shape):
        known = [name for name in shapes if shapes[name] == shape]
        if known and rng.random() < 0.6:
            return rng.choice(known)
        name = f"x{len(params)}"
        params[name], shapes[name] = kind(shape, 0.85), shape
        return name

    first = (rng.randint(1, 9), rng.randint(1, 9))
    last = operand(tuple(map(Formula, "mn", first)) if is_symbolic else first)
    for n in range(rng.randint(2, 6)):
        a = last if rng.random() < 0.8 else rng.choice(list(shapes))
        last, (rows, columns) = f"v{n}", shapes[a]
        if rng.random() < 0.1:
            shapes[last] = rng.choice([(columns, rows), (rows * columns, 1)])
            lines.append(f"{last} = R.reshape({a}, {bare(shapes[last])})")
            continue
        b_shape, shape, body = rng.choice(operations(rng, rows, columns))
        buffers = {"a": shapes[a], "b": b_shape, "out": shape}
        funcs.append((symbolic_func if is_symbolic else func)(f"f{n}", buffers, body))
        scalars = ", tir_vars=[m, n]" if is_symbolic else ""
        callee = "R.dist.call_tir" if is_placed else "R.call_tir"
        arguments = f"Module.f{n}, ({a}, {operand(b_shape)}), {kind(shape, 0.5)}{scalars}"
        lines.append(f"{last} = {callee}({arguments})")
        shapes[last] = shape
    lines.append(f"return {last}, v0")
    if is_symbolic:
        lines[:0] = ["m = T.int64()", "n = T.int64()"]
    return module(meshes if is_placed else [], funcs, params, lines), [
        tuple(map(value_of, shapes[name])) for name in params
    ]


def check(seed, *flags, is_symbolic=False):
    whole, shapes = program(seed, False, is_symbolic)
    inputs = integers(*shapes)
    expected, metrics = run(whole, inputs, outputs=2)
    assert "mesh.devices" not in metrics
    # Some seeds place no tensor, and these programs are too small for a split to pay.
    unsplit = harness.maybe("every device does all the work")
    results, metrics = run(
        program(seed, True, is_symbolic)[0], inputs, *flags, outputs=2, warns=unsplit
    )
    assert "mesh.devices" in metrics
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, f"seed {seed}")


@pytest.mark.parametrize("first", range(10))
def test_interpreted(first):
    for seed in range(first, SEEDS, 10):
        check(seed)


@pytest.mark.parametrize("seed", range(SEEDS // 30))
def test_compiled_with_every_stage_checked(seed):
    check(seed, (*COMPILED, "--verify", "--round-trip"))


def test_symbolic():
    for seed in range(SEEDS // 6):
        typical = f"--set=shard.typical=m={[1, 4, 128][seed % 3]},n={[1, 6][seed % 2]}"
        check(seed, (*INTERPRETED, typical), is_symbolic=True)


@pytest.mark.parametrize("flags", [EMULATED, ON_FAR_DEVICE], ids=["emulated", "far"])
def test_on_devices(flags):
    for seed in range(SEEDS // 30):
        check(2000 + seed, flags, is_symbolic=seed % 2 == 1)


@needs_mpi
@pytest.mark.parametrize("seed", range(SEEDS // 100))
def test_on_mpi(seed):
    check(1000 + seed, MPI)
