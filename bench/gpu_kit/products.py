"""Products of matrices, on tensor cores and in plain tiles, against NumPy."""

from pathlib import Path

import numpy as np

from .cases import Array, Case, Check, random, relax

SUMS = {"float16": "float32", "float32": "float32", "int8": "int32", "uint8": "int32"}


def exact_product(a: Array, b: Array) -> Array:
    """float64 holds these integers' sums exactly, and NumPy is far quicker in it."""
    result: Array = a.astype(np.float64) @ b.astype(np.float64)
    return result


def product(dtype: str, layout: str, m: int, n: int, k: int, setting: str = "") -> Check:
    """A letter of the layout is t where that factor is stored transposed."""

    def make(folder: Path) -> Case:
        a, b = random(dtype, m, k), random(dtype, k, n, seed=1)
        stored = [x.T.copy() if t == "t" else x for x, t in zip((a, b), layout, strict=True)]
        x, w = (
            f"R.permute_dims({v})" if t == "t" else v for v, t in zip("ab", layout, strict=True)
        )
        body = f"return R.matmul({x}, {w}, out_dtype='{SUMS[dtype]}')"
        program = relax(folder, body, a=stored[0], b=stored[1])
        expected = exact_product(a, b).astype(SUMS[dtype])
        tolerance = 1e-4 if expected.dtype.kind == "f" else 0
        return Case(program, stored, expected, tolerance, [f"--set={setting}"] if setting else [])

    name = f"products/{dtype}_{layout}_{m}x{n}x{k}_{setting.partition('=')[2]}".rstrip("_")
    return Check(name, make, is_small=m * n * k < 5_000_000)


def bfloat16(folder: Path) -> Case:
    """bfloat16 holds these values exactly, and float16 could not."""
    a, b = (random("int8", *shape).astype(np.float32) * 2**20 for shape in [(20, 72), (72, 24)])
    body = "return R.matmul(R.astype(a, 'bfloat16'), R.astype(b, 'bfloat16'), 'float32')"
    return Case(relax(folder, body, a=a, b=b), [a, b], exact_product(a, b).astype(np.float32), 1e-5)


def with_bias_and_activation(folder: Path) -> Case:
    x, w, bias = random("float16", 3, 15, 40), random("float16", 40, 56), random("float32", 56)
    body = "return R.astype(R.nn.relu(R.add(R.matmul(x, w, 'float32'), bias)), 'float16')"
    expected = np.maximum(exact_product(x, w) + bias, 0).astype(np.float16)
    return Case(relax(folder, body, x=x, w=w, bias=bias), [x, w, bias], expected, 2e-3)


def of_symbolic_shapes(folder: Path) -> Case:
    a, b = random("float16", 2, 9, 21), random("float16", 2, 21, 70)
    body = "return R.matmul(a, b, 'float32')"
    program = relax(folder, body, a=((2, "m", "k"), "float16"), b=((2, "k", "n"), "float16"))
    return Case(program, [a, b], exact_product(a, b).astype(np.float32), 1e-4, is_built_first=True)


CHECKS = [
    product("float16", "nt", 50, 44, 72, "tile-matmul.tile=64x64"),
    product("int8", "nt", 64, 64, 896, "tile-matmul.tile=64x64"),
    product("float32", "nn", 37, 45, 50),
    product("float16", "nn", 33, 17, 45, "tile-matmul.tile=64x64"),
    product("float16", "tn", 40, 24, 33, "tile-matmul.tile=64x64"),
    product("float16", "nn", 64, 128, 64, "tile-matmul.tile=64x128"),
    product("float16", "tt", 104, 90, 64, "tile-matmul.tile=128x128"),
    product("float16", "nn", 100, 200, 56, "tile-matmul.tile=128x256"),
    product("int8", "nn", 37, 50, 131),
    product("uint8", "nt", 9, 11, 16),
    product("float32", "tt", 70, 33, 19),
    product("float16", "nt", 50, 44, 72, "cuda.arch=sm_75"),
    product("int8", "nn", 37, 50, 131, "cuda.arch=sm_75"),
    Check("products/bfloat16", bfloat16),
    Check("products/bias_and_activation", with_bias_and_activation),
    Check("products/symbolic_shapes", of_symbolic_shapes),
    product("float16", "nt", 1100, 2056, 1040, "tile-matmul.tile=128x256"),
    product("int8", "nt", 1100, 2056, 1040, "tile-matmul.tile=128x256"),
    product("float16", "nn", 1031, 2053, 1009),
    product("int8", "nn", 1031, 2053, 1009),
    product("float32", "nt", 1031, 1025, 1009),
    product("float16", "nt", 16, 1024, 4096),
    product("float32", "nn", 16, 256, 8192),
]
