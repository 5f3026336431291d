"""The example kernels and a few more, each with inputs and what NumPy makes of them."""

import re

import harness
import numpy as np

OWN = harness.ROOT / "tests/plugins/cuda/programs"


def halves(rng, *shape):
    return rng.standard_normal(shape).astype(np.float16)


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def small(rng, *shape, dtype=np.int8):
    return rng.integers(-128, 128, shape).astype(dtype)


def dyn_mixed(rng):
    a, q, i = halves(rng, 4, 37), small(rng, 4, 101), np.arange(53)
    f = a.astype(np.float32)[:, i % 37] * q[:, (2 * i + 1) % 101]
    return [a, q], (f + f[:, ::-1])[:, i % 19] - f + q[:, 100 - i]


def dyn_reduce(rng, n=100):
    x = floats(rng, 3, n)
    return [x], (x.astype(np.float64) * x[:, ::-1]).sum(axis=1).astype(np.float32)


def spmm_csr(rng):
    ptr = np.cumsum([0, 3, 0, 100, 45, 46]).astype(np.int32)
    col = rng.integers(0, 7, ptr[-1]).astype(np.int32)
    val, x = floats(rng, ptr[-1]), floats(rng, 7, 64)
    rows = [val[a:b] @ x[col[a:b]] for a, b in zip(ptr, ptr[1:], strict=False)]
    return [ptr, col, val, x], np.stack(rows)


def wmma_gemm(rng):
    a, b = halves(rng, 64, 128), halves(rng, 128, 96)
    return [a, b], a.astype(np.float32) @ b.astype(np.float32)


def int8_gemm(rng):
    a, b = small(rng, 32, 128), small(rng, 16, 128)
    return [a, b], a.astype(np.int32) @ b.astype(np.int32).T


def half_mma(rng):
    a, b = halves(rng, 16, 16), halves(rng, 16, 8)
    return [a, b], a.astype(np.float32) @ b.astype(np.float32)


def reductions(rng):
    x = small(rng, 4, 96, dtype=np.int32)
    sums = [x.sum(axis=1, keepdims=True), x.max(axis=0, keepdims=True), x.argmax(axis=1)[:, None]]
    return [x], np.stack([np.broadcast_to(each, x.shape) for each in sums]).astype(np.int32)


def shuffles(rng):
    x, i = floats(rng, 64), np.arange(64)
    sources = [i // 16 * 16 + 3, np.where(i % 16 >= 2, i - 2, i), np.where(i % 8 < 5, i + 3, i)]
    return [x], x[np.stack([*sources, i ^ 5])]


def two_kernels(rng):
    x = halves(rng, 3, 40)
    bits = (x * np.float16(3)).astype(np.float32).view(np.uint32)
    brain = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    return [x], brain[:, ::-1] + np.float32(1)


EXAMPLES = [dyn_mixed, dyn_reduce, spmm_csr, wmma_gemm, int8_gemm]
ALL = [*EXAMPLES, half_mma, reductions, shuffles, two_kernels]


def path_of(case):
    return (harness.PROGRAMS if case in EXAMPLES else OWN) / f"{case.__name__}.py"


def without_barriers(text):
    return re.sub(r"T\.tvm_storage_sync\(.*\)", "pass", text)


def assert_matches(result, expected):
    assert result.dtype == expected.dtype
    if expected.dtype.kind == "i":
        np.testing.assert_array_equal(result, expected)
    else:
        np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3)
