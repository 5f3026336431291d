"""Seeded random integer expressions keep their values, as Python's integers compute them."""

import itertools
import operator
import random

import harness
import numpy as np
import pytest

DTYPES = ["int32"] * 5 + ["int64"] * 2 + ["int8", "uint8", "int16", "uint16", "uint32", "uint64"]
RANGES = {"i": range(-3, 4), "j": range(5), "k": range(4)}
DATA = [0, -7, 2**31 - 1, -(2**31)]  # x is DATA[k]
N = 5  # the stop of j, known only at run time
COUNT = 60


def wrap(value, dtype):
    limits = np.iinfo(dtype)
    return (value - limits.min) % 2**limits.bits + limits.min


def truncdiv(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BINARY = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "min": min,
    "max": max,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
DIVISIONS = {
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "truncdiv": truncdiv,
    "truncmod": lambda a, b: a - truncdiv(a, b) * b,
}
SHIFTS = {"shift_left": operator.lshift, "shift_right": operator.rshift}
COMPARISONS = {
    name: getattr(operator, name.lower()) for name in ["EQ", "NE", "LT", "LE", "GT", "GE"]
}


# An expression is its text, and a function from the variables to its value.
def constant(value, dtype):
    value = wrap(value, dtype)
    return f"T.{dtype}({value})", lambda env: value


def apply(name, function, dtype, *operands):
    text = f"T.{name}({', '.join(text for text, _ in operands)})"
    return text, lambda env: wrap(function(*(value(env) for _, value in operands)), dtype)


def cast(dtype, operand):
    return f'T.Cast("{dtype}", {operand[0]})', lambda env: wrap(operand[1](env), dtype)


def condition(rng, depth):
    if depth > 0 and rng.random() < 0.3:
        name, function = rng.choice([("And", operator.and_), ("Or", operator.or_)])
        return apply(name, function, "int32", condition(rng, depth - 1), condition(rng, depth - 1))
    if rng.random() < 0.15:
        return apply("Not", operator.not_, "int32", condition(rng, depth))
    dtype = rng.choice(DTYPES)
    name = rng.choice(list(COMPARISONS))
    sides = expression(rng, dtype, depth), expression(rng, dtype, rng.randrange(2))
    return apply(name, COMPARISONS[name], "int32", *sides)


def expression(rng, dtype, depth):
    def operand():
        return expression(rng, dtype, depth - 1)

    def binary(name, a, b):
        return apply(name, (BINARY | DIVISIONS | SHIFTS)[name], dtype, a, b)

    roll = rng.random()
    if depth == 0:
        if roll < 0.25:
            return constant(rng.choice([0, 1, 2, 3, 4, -1, -5, 16, 2**30, 2**31 - 1, 2**62]), dtype)
        name = rng.choice("iijjjkkxn")
        return cast(dtype, (name, lambda env: env[name]))
    if roll < 0.3:
        return binary(rng.choice(["Add", "Sub"]), operand(), operand())
    if roll < 0.45:
        factor = rng.choice([2, 4, 4, 8, 12, -1, -4, 2**29, 2**31, 2**61])
        return binary("Mul", operand(), constant(factor, dtype))
    if roll < 0.62:
        divisor = constant(rng.choice([1, 2, 3, 4, 4, 8, -1, -3]), dtype)
        return binary(rng.choice(list(DIVISIONS)), operand(), divisor)
    if roll < 0.66:
        whole, size = operand(), constant(rng.choice([2, 3, 4]), dtype)
        multiple = binary("Mul", binary("floordiv", whole, size), size)
        return binary("Add", multiple, binary("floormod", whole, size))
    if roll < 0.69:
        odd = binary("bitwise_or", operand(), constant(1, dtype))
        return binary(rng.choice(list(DIVISIONS)), operand(), odd)
    if roll < 0.73:
        count = binary("bitwise_and", operand(), constant(np.iinfo(dtype).bits - 1, dtype))
        return binary(rng.choice(list(SHIFTS)), operand(), count)
    if roll < 0.8:
        return cast(dtype, expression(rng, rng.choice(DTYPES), depth - 1))
    if roll < 0.88:
        name = rng.choice(["if_then_else", "if_then_else", "Select"])
        operands = condition(rng, depth - 1), operand(), operand()
        return apply(name, lambda test, a, b: a if test else b, dtype, *operands)
    return binary(rng.choice(list(BINARY)), operand(), operand())


def make_case(seed, folder):
    rng = random.Random(seed)
    lines, cases = [], []
    for index in range(COUNT):
        guard = condition(rng, rng.randrange(2))
        arms = [cast("int64", expression(rng, rng.choice(DTYPES), rng.randint(2, 4))) for _ in "ab"]
        target = f"Y[{index}, i + 3, j, k]"
        lines += [f"if {guard[0]}:", f"    {target} = {arms[0][0]}"]
        lines += ["else:", f"    {target} = {arms[1][0]}"]
        cases.append((guard[1], arms[0][1], arms[1][1]))
    body = "".join(f"                {line}\n" for line in lines)
    path = folder / "expressions.py"
    path.write_text(f"""@T.prim_func
def main(X: T.Buffer((4,), "int32"), w: T.handle, y: T.handle):
    n = T.int32()
    W = T.match_buffer(w, (n,), "int8")
    Y = T.match_buffer(y, ({COUNT}, 7, n, 4), "int64")
    for i in range(-3, 4):
        for j in range(n):
            for k in range(4):
                x: T.int32 = X[k]
{body}""")
    envs = [
        {"i": i, "j": j, "k": k, "x": DATA[k], "n": N}
        for i, j, k in itertools.product(*RANGES.values())
    ]
    values = [[(a if guard(env) else b)(env) for env in envs] for guard, a, b in cases]
    inputs = [np.array(DATA, np.int32), np.zeros(N, np.int8)]
    return path, inputs, np.array(values, np.int64).reshape(COUNT, 7, N, 4)


@pytest.mark.parametrize("seed", range(20))
def test_simplified_values_are_unchanged(seed, tmp_path):
    path, inputs, expected = make_case(seed, tmp_path)
    simplified = tmp_path / "simplified.py"
    simplified.write_text(harness.tenon("opt", path, "--pass", "simplify").stdout)
    assert len(simplified.read_text()) < len(harness.tenon("opt", path).stdout)
    np.testing.assert_array_equal(
        harness.run(simplified, inputs, pipeline="interpret")[0], expected
    )


@pytest.mark.parametrize("seed", range(100, 104))
def test_compiled_values_are_unchanged_and_never_undefined(seed, tmp_path):
    path, inputs, expected = make_case(seed, tmp_path)
    pipeline = tmp_path / "trapping.toml"
    pipeline.write_text(
        f'extends = "host"\nskip = {["simplify"] if seed % 2 else []}\n[set]\n"host.flags" = '
        '["-O0", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]\n'
    )
    np.testing.assert_array_equal(harness.run(path, inputs, pipeline=pipeline)[0], expected)
