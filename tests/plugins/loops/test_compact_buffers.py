"""Buffers that a schedule left at the whole tensor's size shrink to a tile, where that is safe."""

import harness
import numpy as np
import pytest

MATMUL = """
def main(A: T.Buffer((16, 512), "int32"), B: T.Buffer((512, 16), "int32"), C: T.Buffer((16, 16), "int32")):
    As = T.alloc_buffer((16, 512), "int32", scope="shared")
    Cl = T.alloc_buffer((16, 16), "int32", scope="local")
    for block in T.thread_binding(4, thread="blockIdx.x"):
        for thread in T.thread_binding(8, thread="threadIdx.x"):
            for j in range(8):
                Cl[block // 2 * 8 + thread, block % 2 * 8 + j] = 0
            for outer in range(32):
                for n in range(16):
                    As[block // 2 * 8 + (n * 8 + thread) // 16, outer * 16 + (n * 8 + thread) % 16] = A[block // 2 * 8 + (n * 8 + thread) // 16, outer * 16 + (n * 8 + thread) % 16]
                for k, j in T.grid(16, 8):
                    Cl[block // 2 * 8 + thread, block % 2 * 8 + j] += As[block // 2 * 8 + thread, outer * 16 + k] * B[outer * 16 + k, block % 2 * 8 + j]
            for j in range(8):
                C[block // 2 * 8 + thread, block % 2 * 8 + j] = Cl[block // 2 * 8 + thread, block % 2 * 8 + j]
"""  # noqa: E501


def test_a_tiled_matmul_keeps_one_tile_of_each(tmp_path):
    program = harness.script(tmp_path, MATMUL)
    a, b = (
        np.random.default_rng(0).integers(-9, 9, shape, np.int32)
        for shape in [(16, 512), (512, 16)]
    )
    (c,) = harness.run(program, [a, b], pipeline="cuda-emulate")
    np.testing.assert_array_equal(c, a @ b)
    flags = ["-p", "cuda-emulate", "--dump-after", "compact-buffers"]
    compacted = harness.tenon("opt", program, *flags).stderr
    assert '(8, 16), "int32", scope="shared"' in compacted
    assert '(1, 8), "int32", scope="local"' in compacted


@pytest.mark.parametrize(
    ("body", "expected", "size"),
    [
        ("for i in range(200): L[i] = X[i]; Y[i] = L[i]", lambda x: x, 1),
        (
            "for i in range(200): L[i] = X[i]; Y[i] = L[T.max(i - 1, 0)]",
            lambda x: np.r_[x[0], x[:-1]],
            200,
        ),
        (
            "for r, i in T.grid(2, 200): "
            "L[i] = T.if_then_else(r == 0, X[i], L[i] * 2); Y[i] = L[i]",
            lambda x: 2 * x,
            200,
        ),
        (
            "for i in range(200): L[i % 10 * 20 + i // 10] = X[i]; Y[i] = L[i % 10 * 20 + i // 10]",
            lambda x: x,
            1,
        ),
        (
            "for i in range(200): "
            "L[i % 2] = T.if_then_else(i < 2, 0, L[i % 2]) + X[i]; Y[i] = L[i % 2]",
            lambda x: x.reshape(100, 2).cumsum(0).ravel(),
            200,
        ),
    ],
    ids=["each its own", "reads the tile before", "comes back to a tile", "fused", "takes turns"],
)
def test_a_tile_that_is_needed_later_is_kept(tmp_path, body, expected, size):
    head = 'def main(X: T.Buffer((200,), "int32"), Y: T.Buffer((200,), "int32")):\n'
    loop, statements = body.split(": ")
    lines = ['L = T.alloc_buffer((200,), "int32", scope="local")', f"{loop}:"]
    lines += [f"    {statement}" for statement in statements.split("; ")]
    program = harness.script(tmp_path, head + "".join(f"    {line}\n" for line in lines))
    printed = harness.tenon(
        "opt", program, "--pass", "lower-blocks", "--pass", "compact-buffers"
    ).stdout
    assert f'({size},), "int32", scope="local"' in printed
    x = np.arange(200, dtype=np.int32) * 3
    (y,) = harness.run(harness.script(tmp_path, printed), [x], pipeline="interpret")
    np.testing.assert_array_equal(y, expected(x))
