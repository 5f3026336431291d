"""Every layout to every other, against a model that only counts elements."""

import itertools
import math

import numpy as np
import pytest
from mesh_tools import (
    COMPILED,
    INTERPRETED,
    MPI,
    ON_MPI,
    all_pairs,
    func,
    integers,
    module,
    needs_mpi,
    run,
    tensor,
)

GRIDS = [(1,), (3,), (2, 2), (2, 3)]
EVEN, UNEVEN = (12, 24), (5, 2)


def pairs_of(grid, items):
    return list(itertools.product(itertools.product(items, repeat=len(grid)), repeat=2))


def held(grid, placement, shape, position):
    """The numbers of the elements that a device holds."""
    part = np.arange(math.prod(shape)).reshape(shape)
    for extent, item, at in zip(grid, placement, np.unravel_index(position, grid), strict=True):
        if item.startswith("S"):
            dim = int(item[2])
            size = -(-part.shape[dim] // extent)
            part = np.split(part, [at * size, (at + 1) * size], dim)[1]
    return set(part.flat)


def moved(meshes, shape, source, target):
    line = f'y = R.dist.redistribute(x, "mesh[{len(meshes) - 1}]", "{", ".join(target)}")'
    return module(meshes, [], {"x": tensor(shape, ", ".join(source))}, [line, "return y"])


@pytest.mark.parametrize("shape", [EVEN, UNEVEN])
@pytest.mark.parametrize("grid", GRIDS)
def test_a_device_receives_just_what_it_lacks(grid, shape):
    [x] = integers(shape)
    for source, target in pairs_of(grid, ["R", "S[0]", "S[1]"]):
        [y], metrics = run(moved([grid], shape, source, target), [x])
        lacks = [
            held(grid, target, shape, at) - held(grid, source, shape, at)
            for at in range(math.prod(grid))
        ]
        assert metrics["mesh.bytes_received"] == 4 * max(map(len, lacks)), (source, target)
        np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    "flags", [INTERPRETED, pytest.param((*MPI, "--set", "host.flags=-O0"), marks=needs_mpi)]
)
@pytest.mark.parametrize("shape", [EVEN, UNEVEN])
@pytest.mark.parametrize("grid", GRIDS)
def test_every_pair_with_partial_values(grid, shape, flags):
    pairs = pairs_of(grid, ["R", "S[0]", "S[1]", "P"])
    [x] = integers((6, *shape))
    results, _ = run(all_pairs(grid, shape, pairs), [x], flags, outputs=len(pairs))
    for pair, y in zip(pairs, results, strict=True):
        np.testing.assert_array_equal(y, x.sum(0), str(pair))


@pytest.mark.parametrize(
    "source, target, share",
    [
        ("P", "R", 2 * 2 / 3),
        ("P", "S[1]", 2 / 3),
        ("S[0]", "P", 0),
        ("R", "P", 0),
        ("S[0]", "S[1]", 2 / 9),
    ],
)
def test_prices(source, target, share):
    _, metrics = run(moved([(3,)], EVEN, [source], [target]), integers(EVEN))
    assert metrics["mesh.bytes_received"] == pytest.approx(4 * math.prod(EVEN) * share)


def test_across_meshes_that_overlap():
    first, second, shape = ((2, 2), [4, 1, 0, 6]), ((3,), [1, 2, 4]), (7, 5)
    [x] = integers(shape)
    items = ["R", "S[0]", "S[1]", "P"]
    for source, target in itertools.product(itertools.product(items, repeat=2), items):
        [y], metrics = run(moved([first, second], shape, source, [target]), [x])
        np.testing.assert_array_equal(y, x)
        if "P" in (*source, target):
            continue
        owned = {device: held(first[0], source, shape, at) for at, device in enumerate(first[1])}
        lacks = [
            held(second[0], [target], shape, at) - owned.get(device, set())
            for at, device in enumerate(second[1])
        ]
        assert metrics["mesh.bytes_received"] == 4 * max(map(len, lacks))


@pytest.mark.parametrize("flags", [COMPILED, ON_MPI])
def test_reductions_of_narrow_types_and_empty_shards(flags):
    """int8 sums wrap, and a device with no rows must not disturb a minimum or maximum."""
    cases = [
        ("int8", "sum"),
        ("uint16", "max"),
        ("int64", "min"),
        ("float16", "max"),
        ("float64", "prod"),
    ]
    updates = {"sum": "out[j] + x[i, j]", "prod": "out[j] * x[i, j]"}
    funcs, params, lines, inputs = [], {}, [], []
    for n, (dtype, name) in enumerate(cases):
        body = f"""
            for j in range(70):
                out[j] = x[0, j]
                for i in range(1, 3):
                    out[j] = {updates.get(name, f"T.{name}(out[j], x[i, j])")}
            """
        funcs.append(func(f"f{n}", {"x": (3, 70), "out": (70,)}, body, dtype))
        params[f"x{n}"] = tensor((3, 70), "S[0]", dtype)
        lines.append(
            f"y{n} = R.dist.call_tir(Module.f{n}, x{n}, {tensor((70,), f'P({name})', dtype)})"
        )
        inputs.append((integers((3, 70))[0] * 3 - 90).astype(dtype))
    results, _ = run(
        module([(4,)], funcs, params, [*lines, "return y0, y1, y2, y3, y4"]), inputs, flags, 5
    )
    for (dtype, name), x, y in zip(cases, inputs, results, strict=True):
        np.testing.assert_array_equal(y, getattr(x, name)(0).astype(dtype))


def test_a_diagonal_is_no_source_for_the_rest():
    diagonal = func("diagonal", {"a": (6, 6), "b": (6,)}, "for i in range(6):\n    b[i] = a[i, i]")
    lines = [
        f"d = R.dist.call_tir(Module.diagonal, x, {tensor((6,), 'S[0]')})",
        'y = R.dist.redistribute(x, "mesh[0]", "S[0]")',
        'z = R.dist.redistribute(x, "mesh[1]", "R")',
        "return d, y, z",
    ]
    source = module([(2,), ((2,), (2, 3))], [diagonal], {"x": tensor((6, 6), "R", mesh=1)}, lines)
    [x] = integers((6, 6))
    (d, y, _), _ = run(source, [x], outputs=3)
    np.testing.assert_array_equal(d, x.diagonal())
    np.testing.assert_array_equal(y, x)
