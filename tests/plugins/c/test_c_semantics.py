"""The emitted C means what the IR does, at the edges of every dtype, on scalars and on vectors."""
# ruff: noqa: E501

import c_tools
import harness
import numpy as np
import pytest
from c_tools import PROBE, write

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
ISAS = ["portable", "avx2", "avx512-vnni"]
COUNT = 192


def wrap(values, dtype):
    return np.array([int(value) % 2**64 for value in values], np.uint64).astype(dtype)


def truncdiv(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def edge_pairs(dtype):
    top = np.iinfo(dtype)
    edges = [top.min, top.min + 1, -7, -1, 0, 1, 2, 7, top.max // 2, top.max - 1, top.max, 100]
    a, b = zip(*[(a, b) for a in edges for b in edges if b != 0], strict=True)
    return np.resize(wrap(a, dtype), COUNT), np.resize(wrap(b, dtype), COUNT)


def integer_operations(dtype):
    bits = np.iinfo(dtype).bits
    shift = f"T.bitwise_and({{b}}, T.{dtype}({bits - 1}))"
    return {
        "T.Add({a}, {b})": lambda a, b: a + b,
        "T.Sub({a}, {b})": lambda a, b: a - b,
        "T.Mul({a}, {b})": lambda a, b: a * b,
        "T.floordiv({a}, {b})": lambda a, b: a // b,
        "T.floormod({a}, {b})": lambda a, b: a % b,
        "T.truncdiv({a}, {b})": truncdiv,
        "T.truncmod({a}, {b})": lambda a, b: a - truncdiv(a, b) * b,
        "T.min({a}, {b})": min,
        "T.max({a}, {b})": max,
        "T.abs({a})": lambda a, b: abs(a),
        "T.bitwise_not({a})": lambda a, b: ~a,
        "T.clz({a})": lambda a, b: bits - (a % 2**bits).bit_length(),
        "T.popcount({a})": lambda a, b: (a % 2**bits).bit_count(),
        f"T.shift_left({{a}}, {shift})": lambda a, b: a << b % bits,
        f"T.shift_right({{a}}, {shift})": lambda a, b: a >> b % bits,
        "T.Select({a} < {b}, {b}, {a})": max,
        "T.Select(T.And({a} <= {b}, T.Not({a} == {b})), {a}, {b})": min,
    }


def integer_program(lanes_of):
    """One output row per operation, then one output per narrowing or widening."""
    params, outputs, lines, inputs, expected = [], [], [], [], []
    for dtype in INTEGERS:
        lanes = lanes_of(dtype)
        at = "i" if lanes == 1 else f"T.Ramp(i * {lanes}, 1, {lanes})"
        suffix = "" if lanes == 1 else f"x{lanes}"
        a, b = edge_pairs(dtype)
        inputs += [a, b]
        operations = integer_operations(dtype)
        params += [f'{name}_{dtype}: T.Buffer(({COUNT},), "{dtype}")' for name in "ab"]
        outputs.append(f'y_{dtype}: T.Buffer(({len(operations)}, {COUNT}), "{dtype}")')
        outputs.append(f'z_{dtype}: T.Buffer((4, {COUNT}), "int64")')
        lines.append(f"for i in range({COUNT // lanes}):")
        for row, text in enumerate(operations):
            value = text.format(a=f"a_{dtype}[{at}]", b=f"b_{dtype}[{at}]")
            lines.append(f"    y_{dtype}[{row}, {at}] = {value}")
        for row, to in enumerate(INTEGERS[::2]):
            value = f'T.Cast("int64{suffix}", T.Cast("{to}{suffix}", a_{dtype}[{at}]))'
            lines.append(f"    z_{dtype}[{row}, {at}] = {value}")
        pairs = list(zip(a.tolist(), b.tolist(), strict=True))
        expected.append([wrap([each(*p) for p in pairs], dtype) for each in operations.values()])
        expected.append([a.astype(to).astype(np.int64) for to in INTEGERS[::2]])
    body = "".join(f"    {line}\n" for line in lines)
    return f"@T.prim_func\ndef main({', '.join(params + outputs)}):\n{body}", inputs, expected


def trapping_pipeline(folder):
    flags = '["-O0", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]'
    return write(folder, f'extends = "host"\n[set]\n"host.flags" = {flags}\n', "trapping.toml")


@pytest.mark.parametrize(
    ("isa", "vector_bytes"),
    [("portable", 0), ("portable", 16), ("avx2", 32), ("avx512-vnni", 64), ("avx512-vnni", 16)],
)
def test_integer_operations(tmp_path, isa, vector_bytes):
    text, inputs, expected = integer_program(
        lambda dtype: max(1, vector_bytes // np.dtype(dtype).itemsize)
    )
    path, flags = write(tmp_path, text), c_tools.isa_flags(isa)
    c_tools.build_strictly(path, tmp_path / "out", *flags, level="-fsyntax-only")
    pipeline = trapping_pipeline(tmp_path)
    outputs = harness.run(path, inputs, *flags, outputs=len(expected), pipeline=pipeline)
    for got, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(got, np.array(wanted))


@pytest.mark.parametrize("isa", ISAS)
def test_odd_vectors_shuffles_gathers_and_nans(tmp_path, isa):
    path = write(
        tmp_path,
        """
        @T.prim_func
        def main(A: T.Buffer((32,), "float32"), K: T.Buffer((8,), "int32"), Y: T.Buffer((7, 8), "float32")):
            Y[0, 0:3] = A[1:4] * A[4:7]
            Y[0, 3:8] = T.Cast("float32x5", T.Cast("float16x5", A[8:13]) + T.Cast("float16x5", A[9:14]))
            Y[1, 0:8] = A[K[0:8]]
            Y[2, T.Ramp(7, -1, 8)] = A[T.Ramp(2, 3, 8)]
            Y[3, 0:8] = T.if_then_else(K[1] == 0, T.Shuffle([A[0:8], A[8:16]], [15, 0, 1, 9, 9, 2, 3, 4]), A[0:8])
            Y[4, 0:8] = T.max(A[16:24], A[24:32])
            Y[5, 0:8] = T.reinterpret("float32x8", T.reinterpret("uint8x32", A[0:8]))
            Pairs = T.decl_buffer((16,), "float32x2", data=A.data)
            Y[6, 0:8] = Pairs[T.Ramp(1, 2, 4)]
        """,
    )
    a = np.random.default_rng(0).normal(size=32).astype(np.float32)
    a[[16, 25]] = np.nan
    k = np.array([5, 0, 31, 2, 2, 9, 8, 1], np.int32)
    halves = a.astype(np.float16)
    expected = [
        np.append(a[1:4] * a[4:7], halves[8:13] + halves[9:14]),
        a[k],
        a[2:26:3][::-1],
        a[[15, 0, 1, 9, 9, 2, 3, 4]],
        np.where(a[16:24] > a[24:32], a[16:24], a[24:32]),
        a[:8],
        a.reshape(16, 2)[1:9:2].ravel(),
    ]
    flags = c_tools.isa_flags(isa)
    source = c_tools.build_strictly(path, tmp_path / "out", *flags)
    assert ("vector_size" in source) == (isa != "portable")
    np.testing.assert_array_equal(harness.run(path, [a, k], *flags)[0], expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_16_bit_float(tmp_path):
    path = write(
        tmp_path,
        """
        @T.prim_func
        def main(H: T.Buffer((65536,), "float16"), D: T.Buffer((65536,), "float64"), F: T.Buffer((65536,), "float32"),
                 Wide: T.Buffer((65536,), "float32"), Y: T.Buffer((2, 65536), "float16"), Brain: T.Buffer((65536,), "uint16")):
            for i in range(65536):
                Wide[i] = T.Cast("float32", H[i])
                Y[0, i] = T.Cast("float16", D[i])
                Y[1, i] = H[i] * H[i * 77 % 65536] + T.float16(0.1)
                Brain[i] = T.reinterpret("uint16", T.Cast("bfloat16", F[i]))
        """,
    )
    index = np.arange(65536)
    h = index.astype(np.uint16).view(np.float16)
    # Halfway between neighbours, and a hair to either side, which rounding twice would miss.
    d = (h.astype(np.float64) + np.roll(h, -1)) / 2 * (1 + (index % 3 - 1) * 2.0**-40)
    d[[0x7BFF, 0x7C01, 0x7C02]] = 65520, 1e300, 1e-300
    bits = (index.astype(np.uint32) << 16) + np.uint32(0x7FFF) + (index % 3).astype(np.uint32)
    bits[np.isnan(bits.view(np.float32))] = 0
    wide, y, brain = harness.run(path, [h, d, bits.view(np.float32)], outputs=3)
    np.testing.assert_array_equal(wide, h.astype(np.float32))
    np.testing.assert_array_equal(y, [d.astype(np.float16), h * h[index * 77 % 65536] + 0.1])
    np.testing.assert_array_equal(brain, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def test_math_functions(tmp_path):
    functions = {
        name: getattr(np, name) for name in ["exp", "exp2", "sin", "cos", "tanh", "floor", "ceil"]
    }
    functions |= {
        "trunc": np.trunc,
        "nearbyint": np.rint,
        "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    }
    positive = {"log": np.log, "log2": np.log2, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5}
    values = [f"T.{name}(A[i])" for name in functions]
    values += [f"T.{name}(T.abs(A[i]))" for name in positive]
    values += ["T.pow(T.float32(2), A[i])", "T.fma(A[i], A[i], A[i])", "T.fmod(A[i], T.float32(2))"]
    body = "".join(f"        Y[{row}, i] = {value}\n" for row, value in enumerate(values))
    head = f'A: T.Buffer((21,), "float32"), Y: T.Buffer(({len(values)}, 21), "float32")'
    path = write(tmp_path, f"@T.prim_func\ndef main({head}):\n    for i in range(21):\n{body}")
    a = np.delete(np.arange(-11, 11) / 2, 11)
    expected = [each(a) for each in functions.values()]
    expected += [each(abs(a)) for each in positive.values()] + [2**a, a * a + a, np.fmod(a, 2)]
    (y,) = harness.run(path, [a.astype(np.float32)], "--set", "tvmscript.dialect=v0.18")
    np.testing.assert_allclose(y, expected, 1e-6, 1e-7)


FAILING = """
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def share(x: T.int32) -> T.int32:
            assert x != 5, "five is */ \\"%s\\" ??/"
            return 1000 // x + T.shift_left(1, x)

        @T.prim_func
        def main(a: T.handle, b: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,), "int32")
            B = T.match_buffer(b, (n,), "int32")
            for i in {loop}(n):
                S = T.decl_buffer((A[i] + 1,), "int32")
                S[0] = Module.share(A[i])
                B[i] = S[0]
"""


@pytest.mark.parametrize("loop", ["range", "T.parallel"])
def test_failures_are_errors_with_their_line(tmp_path, loop):
    path = write(tmp_path, FAILING.format(loop=loop))
    c_tools.build_strictly(path, tmp_path / "out")
    good = np.array([1, 2, 30], np.int32)
    np.testing.assert_array_equal(harness.run(path, [good])[0], 1000 // good + (1 << good))
    for value, message in [
        (5, 'program.py:6: five is */ "%s" ??/'),
        (0, "program.py:7: division by zero"),
        (32, "program.py:7: shift past the width"),
        (-9, "program.py:15: there is no memory for 'S"),
    ]:
        inputs = harness.input_flags([np.array([1, value, 2], np.int32)], tmp_path)
        done = harness.tenon("run", path, *inputs, "--output", tmp_path / "y.npy", status=1)
        assert message in done.stderr
        assert not (tmp_path / "y.npy").exists()


def test_recursion_while_and_scalar_parameters(tmp_path):
    path = write(
        tmp_path,
        """
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def factorial(x: T.int64) -> T.int64:
                if x < 2:
                    return T.int64(1)
                return x * Module.factorial(x - T.int64(1))

            @T.prim_func
            def main(x: T.int64, Y: T.Buffer((2,), "int64")):
                Y[0] = Module.factorial(x)
                Y[1] = T.int64(2)
                for i in range(Y[1]):
                    Y[1] = Y[1] + T.int64(1)
                while Y[1] < x:
                    Y[1] = Y[1] * T.int64(3)
        """,
    )
    c_tools.build_strictly(path, tmp_path / "out")
    assert harness.run(path, [np.int64(20)])[0].tolist() == [2432902008176640000, 36]


def test_calls_and_loads_go_left_to_right(tmp_path):
    path = write(
        tmp_path,
        """
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def bump(p: T.handle("int32")) -> T.int32:
                P = T.decl_buffer((1,), "int32", data=p)
                P[0] = P[0] * 10
                return P[0]

            @T.prim_func
            def main(Y: T.Buffer((2,), "int32")):
                Y[0] = 1
                Y[1] = T.min(Y[0], 5) - Module.bump(Y.data) - Y[0] + Module.bump(Y.data)
        """,
    )
    for pipeline in ["interpret", "host"]:
        assert harness.run(path, [], pipeline=pipeline)[0].tolist() == [100, 1 - 10 - 10 + 100]


def test_plugin_kinds_go_by_isa_then_language_then_expander(tmp_path):
    doubled = "T.probe.twice(" * 30 + "A[0]" + ")" * 30
    path = write(
        tmp_path,
        f"""
        @T.prim_func
        def main(A: T.Buffer((1,), "int32"), Y: T.Buffer((5,), "int32")):
            Y[0] = T.probe.way(A[0], 0) * 2
            Y[1] = T.probe.way(A[0], 1) * 2
            Y[2] = T.probe.way(A[0], 2) * 2
            Y[3] = T.probe.way(A[0], 0)
            Y[4] = {doubled}
        """,
    )
    (y,) = harness.run(path, [np.ones(1, np.int32)], *PROBE, pipeline="mcu")
    assert y.tolist() == [202, 402, 602, 101, 2**30]


def test_a_kind_with_no_meaning_survives_the_passes_and_is_then_named(tmp_path):
    path = write(
        tmp_path,
        """
        @T.prim_func
        def main(Y: T.Buffer((8, 64), "int32")):
            for i, j in T.grid(8, 64):
                Y[i, j] = j
                T.probe.mute(T.address_of(Y[i, 0]), **{"mine": 7})
        """,
    )
    text = harness.tenon(
        "opt", path, "-p", "host", "--set", "parallelize.min_work=0", *PROBE
    ).stdout
    assert "T.probe.mute" in text and "mine" in text
    assert "T.parallel" not in text and "Ramp" not in text
    done = harness.tenon("build", path, "-o", tmp_path / "out", *PROBE, status=1)
    assert "program.py:6:" in done.stderr and "'probe.mute' has no emitter" in done.stderr
