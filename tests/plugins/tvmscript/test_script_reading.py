"""What spellings mean. Expectations follow TVM's documented rules, or come from Python itself."""

import harness
import numpy as np
import pytest
from script_tools import PLUGINS, function, printed, printed_body, refusal, save

SCALARS = "i: T.int32, w: T.int64, b: T.int8, u: T.uint32, h: T.float16, f: T.float32, d: T.float64"
EXPRESSIONS = {
    "b + 1": 'T.int32 = T.Cast("int32", b) + 1',
    "h * 0.5": 'T.float32 = T.Cast("float32", h) * T.float32(0.5)',
    "i + w": 'T.int64 = T.Cast("int64", i) + w',
    "i + u": 'T.uint32 = T.Cast("uint32", i) + u',
    "w * h": 'T.float16 = T.Cast("float16", w) * h',
    "d * 0.1": "T.float64 = d * T.float64(0.1)",
    "T.max(d, 0.1)": "T.float64 = T.max(d, T.float64(0.1))",
    "b < 3": "T.bool = b < T.int8(3)",
    "b < 300": 'T.bool = T.Cast("int32", b) < 300',
    "0 <= i < 4": "T.bool = 0 <= i and i < 4",
    "not i": "T.bool = not i != 0",
    "f * (1 / 2)": "T.float32 = f * T.float32(0.5)",
    "i + -7 // 2 + -7 % 2": "T.int32 = i + -4 + 1",
    "i + (2**10 | 1 << 2) - 0x1_0": "T.int32 = i + 1028 - 16",
    "i + 3000000000": 'T.int64 = T.Cast("int64", i) + T.int64(3000000000)',
    "i - (i - 1) * -i": "T.int32 = i - (i - 1) * (i * -1)",
    "i >> 1 & 3": "T.int32 = T.bitwise_and(T.shift_right(i, 1), 3)",
    "f if i > 0 else 1": "T.float32 = T.if_then_else(i > 0, f, T.float32(1.0))",
    "T.floor(w)": "T.int64 = w",
    "T.ceildiv(i, 4)": "T.int32 = (i + 3) // 4",
    'T.cast(i, "float16")': 'T.float16 = T.Cast("float16", i)',
    'f.astype("int8")': 'T.int8 = T.Cast("int8", f)',
    'T.exp(f, dtype="float32")': "T.float32 = T.exp(f)",
    'T.min_value("float16")': "T.float16 = T.float16(-65504.0)",
    'T.min_value("int8")': "T.int8 = T.int8(-128)",
    'T.max_value("uint64")': "T.uint64 = T.uint64(18446744073709551615)",
    'T.float32(float("-inf"))': 'T.float32 = T.float32("-inf")',
    "T.ramp(i, 2, 4) + 1": "T.int32x4 = T.Ramp(i, 2, 4) + T.Broadcast(1, 4)",
    'T.reinterpret(f, dtype="int32")': 'T.int32 = T.reinterpret("int32", f)',
    'T.call_extern("g", i, dtype="int8")': 'T.int8 = T.call_extern("int8", "g", i)',
}


@pytest.mark.parametrize("written", EXPRESSIONS)
def test_expression(tmp_path, written):
    body = printed_body(tmp_path, function(f"x = {written}", SCALARS))
    assert body == [f"x: {EXPRESSIONS[written]}"]


STATEMENTS = {
    "store_casts": (
        "F[0] = 1\nA[1] += F[0]",
        'F[0] = T.float32(1.0)\nA[1] = T.Cast("int32", T.Cast("float32", A[1]) + F[0])',
    ),
    "slices": ("A[n * 4 : 4 * (n + 1)] = A[0:8:2]", "A[n * 4:n * 4 + 4] = A[T.Ramp(0, 2, 4)]"),
    "vload": ('A.vstore([0], A.vload([4], "int32x4"))', "A[0:4] = A[4:8]"),
    "shadowing": (
        "x = A[0]\nx = x + 1\nA[0] = x",
        "x: T.int32 = A[0]\nx_1: T.int32 = x + 1\nA[0] = x_1",
    ),
    "meta_var": ("x = T.meta_var(A[0])\nA[0] = 1\nA[1] = x", "A[0] = 1\nA[1] = A[0]"),
    "let_stmt": ("with T.LetStmt(n + 1) as x:\n    A[0] = x", "x: T.int32 = n + 1\nA[0] = x"),
    "old_let": ('x = T.var("int32")\nwith T.let(x, n):\n    A[0] = x', "x: T.int32 = n\nA[0] = x"),
    "shapes": (
        "for i in T.grid(*A.shape):\n    A[i] = len(A.shape)",
        "for i in range(8):\n    A[i] = 1",
    ),
    "flat_attr": ('T.attr(0, "k", 1)\nA[0] = 0', 'with T.attr(0, "k", 1):\n    A[0] = 0'),
    "indexed_allocation": (
        'p = T.allocate([4], "int32", "global")\nA[0] = p[1]',
        'p = T.alloc_buffer((4,), "int32")\nA[0] = p[1]',
    ),
    "thread_launched_twice": (
        't = T.env_thread("threadIdx.x")\nwith T.launch_thread(t, 8):\n    A[t] = 0\n'
        "T.launch_thread(t, 4)\nA[t] = 1",
        'with T.launch_thread("threadIdx.x", 8) as t:\n    A[t] = 0\n'
        't = T.launch_thread("threadIdx.x", 4)\nA[t] = 1',
    ),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statement(tmp_path, name):
    written, expected = STATEMENTS[name]
    assert printed_body(tmp_path, function(written)) == expected.splitlines()


# Each of these is also plain Python, which gives the expected result.
PYTHON = {
    "jumps": """
        for i in range(8):
            if X[i] % 3 == 0:
                continue
            for j in range(8):
                if j > i:
                    break
                Y[i] += j
            if i == 5:
                break
            Y[i] += 100
    """,
    "while": """
        k = 0
        while k < 100:
            k += 1
            if k == 2:
                continue
            elif k == 7:
                break
            Y[k] = X[k] * k
    """,
    "steps": """
        for i in range(1, 8, 3):
            Y[i] = X[i]
        for i in range(7, 0, -2):
            Y[i] += i
        for i in range(5, 2, 2):
            Y[i] = 99
    """,
    "mutable_scalars": """
        a, b = X[0], X[1]
        for i in range(8):
            a, b = b, a + b
            Y[i] = a
    """,
    "rounding_down": """
        for i in range(8):
            Y[i] = X[i] // 3 * 100 + X[i] % -4 + (X[i] >> 1) * (1 if -2 < X[i] <= 4 else -1)
    """,
}


@pytest.mark.parametrize("name", PYTHON)
def test_agrees_with_python(tmp_path, name):
    signature = 'X: T.Buffer((8,), "int32"), Y: T.Buffer((8,), "int32")'
    body = "\n        for z in range(8):\n            Y[z] = 0" + PYTHON[name]
    x = [-7, 3, 4, -2, 9, 5, 1, 8]
    expected, scope = [0] * 8, {}
    exec(function(body, "X, Y").partition("\n")[2], scope)
    scope["main"](x, expected)
    path = save(tmp_path, function(body, signature))
    dialect = "--set=tvmscript.dialect=v0.26"
    (y,) = harness.run(path, [np.array(x, np.int32)], dialect, pipeline="interpret")
    assert y.tolist() == expected


def test_q_multiply_shift(tmp_path):
    x = np.array([0, 1, -1, 3, -3, 1000, -123456, 2**20], np.int32)
    signature = 'X: T.Buffer((8,), "int32"), Y: T.Buffer((2, 8), "int32")'
    body = """
        for i in range(8):
            Y[0, i] = T.q_multiply_shift(X[i], 1518500250, 31, -2)
            Y[1, i] = T.q_multiply_shift(X[i], 1 << 30, 31, i - 4)
    """
    (y,) = harness.run(save(tmp_path, function(body, signature)), [x], pipeline="interpret")
    assert (y[0] == np.floor(x * 1518500250.0 / 2**33 + 0.5)).all()
    assert (y[1] == np.floor(x * 2.0 ** (np.arange(8) - 5) + 0.5)).all()


def test_listed_constants_are_encoded_as_numpy_does(tmp_path):
    values = [0.1, -2.5, 65504.0, 1e-7]
    body = f"""
        H = T.decl_buffer((4,), "float16", data=T.allocate_const({values}, "float16", [4]))
        for i in range(4):
            Y[i] = H[i]
    """
    path = save(tmp_path, function(body, 'Y: T.Buffer((4,), "float32")'))
    (y,) = harness.run(path, [], pipeline="interpret")
    assert (y == np.array(values, np.float16)).all()


COUNTER = "k = A[0]\nfor i in range(4):\n    k = k + 1\nA[1] = k"


def test_reassignment_follows_the_dialect(tmp_path):
    old = "from tvm.script import tir as T\n" + function(COUNTER)
    hidden = printed_body(tmp_path, old, warns="never read")
    assert hidden[2:] == ["    k_1: T.int32 = k + 1", "A[1] = k"]
    changed = printed_body(tmp_path, "from tvm.script import tirx as T\n" + function(COUNTER))
    assert changed[3:] == ["    k[0] = k[0] + 1", "A[1] = k[0]"]
    assert refusal(tmp_path, function(COUNTER)).startswith("5:9: error: since TVM v0.26")


def test_division_follows_the_dialect(tmp_path):
    source = function("A[0] = n / 2")
    assert "'/' on integers is ambiguous" in refusal(tmp_path, source)
    assert printed_body(tmp_path, source, "--set=tvmscript.dialect=v0.10") == ["A[0] = T.Div(n, 2)"]
    old = function("A[0] = n / 2", 'A: T.Buffer[(8,), "int32"], n: T.int32')
    assert printed_body(tmp_path, old) == ["A[0] = T.Div(n, 2)"]


def test_printed_text_keeps_its_meaning_under_another_dialect(tmp_path):
    source, new = function("F[0] = T.round(F[1])"), "--set=tvmscript.dialect=v0.26"
    assert printed_body(tmp_path, source, new) == ["F[0] = T.nearbyint(F[1])"]
    text = printed(tmp_path, source, "--set=tvmscript.dialect=v0.18")
    assert printed_body(tmp_path, text, new) == ["F[0] = T.round(F[1])"]


CLEAN = function('for größe in range(8):\n    A[größe] = 2\nassert n > 0, "a b"')
DRESSED = '''#!/usr/bin/env python3
"""A docstring with a \'quote\', # and a backslash \\\\."""
from __future__ import annotations
import numpy as np, os.path
import tvm
from tvm.script import (
    tir as Tir,  # another name
)

SIZE: int = 2 ** 3
ROW, DTYPE = (SIZE,), "int" "32"

def helper(x):
    try:
        return [f"{y!r}" for y in x]
    finally:
        pass

@Tir.prim_func
def main(A: Tir.Buffer(ROW, DTYPE), F: Tir.Buffer(SIZE), n: Tir.int32,) -> None:
    \'\'\'Another.\'\'\'
    for größe in range(
        SIZE
    ): A[größe] = \\
        2; pass
  # a stray comment
    assert (n > 0), 'a\\x20b'

if __name__ == "__main__":
    print(main.script())'''
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("    ", "\t"),
    "bom": "\ufeff" + CLEAN,
    "no_final_newline": CLEAN.rstrip(),
    "indented": "".join("    " + line for line in CLEAN.splitlines(keepends=True)),
    "latin1_comment": "# größe\n".encode("latin-1") + CLEAN.encode(),
    "dressed": DRESSED,
    "shown": CLEAN + "print(main.script())\nmain.show()\n",
    "with_tests": CLEAN + "@pytest.mark.skip\n@other\ndef test_it():\n    assert [x for x in y]\n",
    "computed": 'M = N = 2\nN *= max(M, int(4.5))\nassert N == 8\nSIZES = {"n": N}\n'
    + CLEAN.replace("8", 'SIZES["n"]'),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    assert printed(tmp_path, SAVED[name]) == printed(tmp_path, CLEAN)


def test_nodes_know_their_place(tmp_path):
    path = save(tmp_path, function("for größe in range(8):\n    A[größe] = T.max(n, A[0] * n)"))
    remarks = harness.tenon("opt", path, "--pass", "locate", "--remarks", *PLUGINS).stderr
    places = {line.split()[-2]: line.split(":")[1:3] for line in remarks.splitlines()}
    expected = {"func": "2 1", "for": "3 5", "store": "4 9", "max": "4 20", "mul": "4 34"}
    assert {kind: " ".join(places[kind]) for kind in expected} == expected
    assert all(line.startswith(f"{path}:") for line in remarks.splitlines())
