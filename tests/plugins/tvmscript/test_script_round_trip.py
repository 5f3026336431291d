"""Whatever is printed reads back equal, prints the same again, and is Python."""

import ast
import base64
import json
import random

import harness
import numpy as np
import pytest
from script_tools import PLUGINS, function, printed, save


def check_stable(folder, path, *args):
    text = harness.tenon("opt", path, "--round-trip", *args).stdout
    assert printed(folder, text, *args) == text
    ast.parse(text)
    return text


@pytest.mark.parametrize("path", sorted(harness.PROGRAMS.glob("*.py")), ids=lambda path: path.stem)
def test_example(tmp_path, path):
    check_stable(tmp_path, path)


def test_imported_model(tmp_path):
    assert "R.nn.conv2d(" in check_stable(tmp_path, harness.ROOT / "examples/model/model.tflite")


@pytest.mark.parametrize("seed", range(40))
def test_random_module(tmp_path, seed):
    path = tmp_path / "module.seed"
    path.write_text(str(seed))
    text = check_stable(tmp_path, path, *PLUGINS)
    assert text.count("    def ") == 24


FOREIGN = """\
# dialect: v0.18
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tir as T


@I.ir_module
class Module:
    I.module_global_infos({"grid": [I.acme.grid(shape=[2, 2], ids=[0, 1, 2, 3])]})

    @T.prim_func
    def kernel(A: T.Buffer((8,), "float32")):
        T.call_extern("handle", "acme_copy", A[0], 4, A.data, wait=True)
        turn = T.int32()
        with acme.repeat(turn, 4):
            with T.acme.span(2, last=5):
                A[turn] = T.acme.mix(A[0], T.acme.peek(A.data, "x", dtype="float32"), mode="slow")

    @R.function
    def main(x: R.acme.Spread((4,), "int8", grid="grid[0]")) -> R.Tensor((4,), "int8"):
        y: R.Tensor((4,), "int8") = R.acme.blur(x, radius=[2, 2])
        return y
"""


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("", ""),
        ("T.acme.mix", "T.acme_mix"),
        ('mode="slow"', '0.5, "slow"'),
        ('peek(A.data, "x", dtype="float32")', 'peek("float32", A, "x")'),
        ("shape=[2, 2], ids=[0, 1, 2, 3]", "(2, 2), I.Range(0, 4)"),
        (
            'T.call_extern("handle", "acme_copy", A[0], 4, A.data, wait=True)',
            'T.evaluate(T.call_extern("acme_copy", A[0], 4, A.data, 1, dtype="handle"))',
        ),
        ("acme.repeat(turn, 4)", 'T.node("acme.repeat", turn, count=4)'),
        (
            ': R.Tensor((4,), "int8") = R.acme.blur(x, ',
            ' = R.acme.blur(x, None, R.Tensor([4], "int8"), ',
        ),
    ],
)
def test_kinds_of_a_plugin(tmp_path, usual, other):
    assert usual in FOREIGN
    assert printed(tmp_path, FOREIGN.replace(usual, other), *PLUGINS) == FOREIGN


def test_strings_mean_the_same_to_python(tmp_path):
    words = ['"""', "\\", "a\nb\r\t\0", "größe\u2028\U0001f600", "'); import os #", b"\xff\x00a"]
    text = printed(tmp_path, function(f'T.func_attr({{"words": {words!r}}})'))
    (entries,) = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Dict)]
    assert ast.literal_eval(entries) == {"words": words}


def test_large_constant(tmp_path):
    size = 8_000_001
    encoded = base64.b64encode(random.Random(1).randbytes(size)).decode()
    body = f"""
        W = T.decl_buffer(({size},), "uint8", data=T.allocate_const("{encoded}", "uint8", [{size}]))
        for i in range(5):
            Y[i] = W[i * 2000000]
    """
    source = function(body, 'Y: T.Buffer((5,), "uint8")')
    assert encoded in printed(tmp_path, source)
    (y,) = harness.run(save(tmp_path, source), [], pipeline="interpret")
    assert (y == np.frombuffer(base64.b64decode(encoded), np.uint8)[::2000000]).all()


def test_long_function_with_one_name(tmp_path):
    text = printed(tmp_path, function("x = A[0]\n" + "x = x + 1\n" * 50_000))
    assert text.endswith("x_50000: T.int32 = x_49999 + 1\n")


def test_table_of_constants_indexed_often(tmp_path):
    table = f"TABLE = {list(range(5000))}\n"
    body = "".join(f"A[0] = TABLE[{index}]\n" for index in range(5000))
    assert printed(tmp_path, table + function(body)).endswith("A[0] = 4999\n")


def test_artifact_holds_the_module(tmp_path):
    program = harness.PROGRAMS / "block_softmax.py"
    harness.tenon("build", program, "-p", "interpret", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out/manifest.json").read_text())["module"] == "module.py"
    text = harness.tenon("opt", program, "-p", "interpret").stdout
    assert (tmp_path / "out/module.py").read_text() == text
