"""The core kinds against NumPy, and each error that the interpreter reports."""

import harness
import numpy as np
import pytest


def interpret(tmp_path, source, inputs, **options):
    return harness.run(harness.script(tmp_path, source), inputs, pipeline="interpret", **options)


def elementwise(tmp_path, expressions, a, b):
    """One row of results for each expression of `a` and `b`."""
    dtype, count = a.dtype.name, len(a)
    vector = f'T.Buffer(({count},), "{dtype}")'
    lines = [
        f'def main(A: {vector}, B: {vector}, Y: T.Buffer({len(expressions), count}, "{dtype}")):'
    ]
    lines += [f"  for i in range({count}):", "    a = A[i]", "    b = B[i]"]
    lines += [f"    Y[{row}, i] = {text}" for row, text in enumerate(expressions)]
    return interpret(tmp_path, "\n".join(lines), [a, b])[0]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integers(tmp_path, dtype):
    info = np.iinfo(dtype)
    edges = [info.min, info.min + 1, 1, 2, 7, info.max] + ([-1, -7] if info.min else [])
    pairs = [(x, y) for x in [*edges, 0] for y in edges if y != 0]
    three = f"T.{dtype}(3)"
    meanings = {
        "a + b": lambda x, y: x + y,
        "a - b": lambda x, y: x - y,
        "a * b": lambda x, y: x * y,
        "a // b": lambda x, y: x // y,
        "a % b": lambda x, y: x % y,
        "T.truncdiv(a, b)": lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1),
        "T.truncmod(a, b)": lambda x, y: abs(x) % abs(y) * (-1 if x < 0 else 1),
        "T.min(a, b)": min,
        "T.Select(a >= b, a, b)": max,
        "~a ^ b": lambda x, y: ~x ^ y,
        f"a >> {three}": lambda x, y: x >> 3,
        f"a << {three}": lambda x, y: x << 3,
        "T.popcount(a)": lambda x, y: (x % 2**info.bits).bit_count(),
        "T.clz(a)": lambda x, y: info.bits - (x % 2**info.bits).bit_length(),
    }
    a, b = (np.array(column, dtype) for column in zip(*pairs, strict=True))
    rows = elementwise(tmp_path, list(meanings), a, b)
    for (text, meaning), row in zip(meanings.items(), rows, strict=True):
        expected = [(meaning(x, y) - info.min) % 2**info.bits + info.min for x, y in pairs]
        assert row.tolist() == expected, text


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_round_after_each_operation(tmp_path, dtype):
    a, b = np.random.default_rng(0).uniform(0.1, 9, (2, 200)).astype(dtype)
    exact = {
        "a * b + a": a * b + a,
        "a / b": a / b,
        "T.sqrt(a)": np.sqrt(a),
        "T.floor(a)": np.floor(a),
    }
    close = {
        "T.exp(a)": np.exp(a),
        "T.tanh(a - b)": np.tanh(a - b),
        "T.pow(b, T.log(a))": b ** np.log(a),
    }
    rows = elementwise(tmp_path, [*exact, *close], a, b)
    np.testing.assert_array_equal(rows[: len(exact)], list(exact.values()))
    np.testing.assert_allclose(
        rows[len(exact) :], list(close.values()), rtol=8 * np.finfo(dtype).eps
    )


def test_vectors_windows_and_guarded_loads(tmp_path):
    source = """
        def main(X: T.Buffer((4, 6), "int32"), Y: T.Buffer((2, 4), "int32"),
                 Z: T.Buffer((7,), "int32")):
            for i in range(2):
                with T.block("window"):
                    W = T.match_buffer(X[i + 1, 2:6], (4,), "int32")
                    Y[i, T.ramp(0, 1, 4)] = W[T.ramp(3, -1, 4)] + T.broadcast(i, 4)
            for j in range(7):
                Z[j] = T.if_then_else(j < 6 and X[0, j] > 1, X[3, j], -1)
        """
    x = np.arange(24, dtype=np.int32).reshape(4, 6)
    y, z = interpret(tmp_path, source, [x], outputs=2)
    np.testing.assert_array_equal(y, x[1:3, :1:-1] + [[0], [1]])
    np.testing.assert_array_equal(z, [-1, -1, *x[3, 2:], -1])


def test_recursion_and_while(tmp_path):
    source = """
        @I.ir_module
        class Module:
            @T.prim_func
            def fibonacci(n: T.int32) -> T.int32:
                if n < 2:
                    return n
                return Module.fibonacci(n - 1) + Module.fibonacci(n - 2)

            @T.prim_func
            def main(Y: T.Buffer((1,), "int32")):
                Y[0] = 0
                while Module.fibonacci(Y[0]) < 100:
                    Y[0] = Y[0] + 1
        """
    assert interpret(tmp_path, source, []) == [[12]]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("Y[0] = X[0, 3]", "out of bounds: the index 3 on axis 1 of 'X'"),
        ("Y[X[0, 0] - 1] = 1", "out of bounds: the index -1"),
        ("Y[0] = Wide[7]", "out of bounds: this reads bytes 28 to 31 of 'X'"),
        ("Y[0] = Scratch[1]", "uninitialised read: nothing has written byte 4 of 'Scratch'"),
        ("Y[0] = 0; Y[0] = Y[1]", "uninitialised read"),
        ("Y[0] = 1 // X[0, 0]", "division by zero"),
        ("Y[0] = 1 << (X[0, 0] + 32)", "shift by 32"),
        ('Y[0] = T.Cast("int32", T.Cast("float32", X[0, 1]) * T.float32(1e20))', "does not fit"),
        ('assert X[0, 0] > 0, "too small"', "assertion failed: too small"),
        ('Y[0] = T.call_extern("int32", "rand")', "cannot run the C function 'rand'"),
    ],
)
def test_errors_have_their_source_line(tmp_path, statement, cause):
    source = f"""
        def main(X: T.Buffer((2, 3), "int32"), Y: T.Buffer((2,), "int32")):
            Scratch = T.alloc_buffer((2,), "int32")
            Wide = T.decl_buffer((9,), "int32", data=X.data)
            Scratch[0] = 1
            {statement}
            Y[1] = 0
        """
    flags = harness.input_flags([np.arange(6, dtype=np.int32).reshape(2, 3)], tmp_path)
    program = harness.script(tmp_path, source)
    message = harness.tenon("run", program, "-p", "interpret", *flags, status=1).stderr
    assert "program.py:6:" in message and cause in message


def test_a_plan_that_overlaps_live_buffers_is_caught(tmp_path):
    source = """
        @I.ir_module
        class Module:
            I.module_global_infos({"pools": [I.pool(name="p", used=12)]})

            @T.prim_func
            def main(Y: T.Buffer((1,), "int32")):
                a = T.allocate([2], "int32", "global.p", offset=0)
                b = T.allocate([2], "int32", "global.p", offset=4)
                A = T.decl_buffer((2,), "int32", data=a, scope="global.p")
                B = T.decl_buffer((2,), "int32", data=b, scope="global.p")
                A[1] = 1
                B[0] = 2
                Y[0] = A[1]
        """
    done = harness.tenon("run", harness.script(tmp_path, source), "-p", "interpret", status=1)
    assert "'a' is read after 'b' overwrote it" in done.stderr
