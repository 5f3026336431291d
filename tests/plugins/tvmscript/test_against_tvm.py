"""Seeded programs give in tenon what they give in apache-tvm. TENON_SEEDS sets their number."""

import os
import random
import subprocess
import sys
import textwrap

import harness
import numpy as np
import pytest
from script_tools import function, save

sys.path.append(str(harness.ROOT / "bench"))
import tvm_peer

SEEDS = int(os.environ.get("TENON_SEEDS", "6"))
ROWS, COLUMNS, NESTS = 21, 37, 8
INPUTS = {"F": "float32", "D": "float64", "I": "int32", "L": "int64", "B": "int8", "U": "uint8"}
AS_V26 = ("--set", "tvmscript.print_as=v0.26")


def term(rng, depth, is_float):
    """Mixes dtypes, so that promotion is compared too. Floats stay exact, and nothing overflows."""
    if depth == 0:
        index = rng.choice(["a, b", "a, b", "a, 3", "0, b", f"a, {COLUMNS - 1} - b"])
        return f"{rng.choice('FFDIB' if is_float else 'ILBU')}[{index}]"
    x, y = term(rng, depth - 1, is_float), term(rng, depth - 1, is_float)
    small = rng.choice([2, 3, -5, 8])
    forms = [
        f"({x} + 0 + {y})",
        f"({x} * {small} - {y})",
        f"T.{rng.choice(['min', 'max'])}({x}, {y})",
        f"T.Select({x} < {y}, {x} + 1 + {y}, {x} + 0 - {y})",
        f"T.if_then_else(1 <= b and b < {COLUMNS - 2}, {x} + 0, {small})",
    ]
    if is_float:
        forms += [f"T.{rng.choice(['floor', 'ceil', 'round', 'abs'])}({x} * 0.5)"]
    else:
        wide = f'T.Cast("int32", {x})'
        forms += [f"({wide} {sign} {small})" for sign in ("//", "%", "&", "^")]
        forms += [f"T.{name}({wide}, {small})" for name in ("truncdiv", "truncmod")]
        forms += [f"({wide} >> 1)"]
    return rng.choice(forms)


def nest(rng, output, dtype):
    value = f'T.Cast("{dtype}", {term(rng, rng.randint(1, 2), dtype.startswith("float"))})'
    roles = rng.choice(["SS", "SR", "RS"])
    factor = rng.choice([1, 1, 4, 16])
    mode = "T.vectorized" if roles[1] == "S" and factor > 1 else "range"
    kinds = [{"S": "spatial", "R": "reduce"}[role] for role in roles]
    target = output + {"SS": "[a, b]", "SR": "[a, 0]", "RS": "[0, b]"}[roles]
    lines = [
        f"a = T.axis.{kinds[0]}({ROWS}, i)",
        f"b = T.axis.{kinds[1]}({COLUMNS}, j * {factor} + k)",
        f"T.where(j * {factor} + k < {COLUMNS})",
    ]
    if roles != "SS":
        lines += ["with T.init():", f"    {target} = {rng.randint(0, 3)}"]
        value = rng.choice([f"{target} + {value}", f"T.max({value}, {target})"])
    loops = [f"for i in range({ROWS}):", f"for j in range({-(-COLUMNS // factor)}):"]
    heads = loops[:: rng.choice([1, -1])] + [f"for k in {mode}({factor}):", "with T.sblock():"]
    body = [" " * 16 + line for line in [*lines, f"{target} = {value}"]]
    return ["    " * depth + head for depth, head in enumerate(heads)] + body


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_program(tmp_path, seed):
    rng, data = random.Random(seed), np.random.default_rng(seed)
    outputs = {f"Y{index}": rng.choice(["float32", "int32", "int64"]) for index in range(NESTS)}
    dtypes = INPUTS | outputs
    signature = ", ".join(f'{n}: T.Buffer(({ROWS}, {COLUMNS}), "{t}")' for n, t in dtypes.items())
    body = "\n".join(line for name, dtype in outputs.items() for line in nest(rng, name, dtype))
    source = function(body, signature).replace("prim_func", "prim_func(s_tir=True)")
    arrays = {
        name: data.integers(0 if dtype == "uint8" else -50, 50, (ROWS, COLUMNS)).astype(dtype)
        for name, dtype in dtypes.items()
    }
    path = save(tmp_path, source)
    expected = tvm_peer.run(source, "main", list(arrays.values()))[len(INPUTS) :]
    printed = harness.tenon("opt", path, *AS_V26).stdout
    results = {"printed": tvm_peer.run(printed, "main", list(arrays.values()))[len(INPUTS) :]}
    for pipeline in ("interpret", "host"):
        results[pipeline] = harness.run(path, arrays, outputs=list(outputs), pipeline=pipeline)
    for way, actual in results.items():
        for name, got, wanted in zip(outputs, actual, expected, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg=f"{way}, {name} of\n{source}")


OLD_SPELLINGS = """
@I.ir_module
class Module:
    @T.prim_func
    def scale(X: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32"), k: T.int64):
        T.func_attr({"tir.noalias": True})
        table = T.allocate_const([1.5, 2, 3, 4], "float32", [4])
        W = T.decl_buffer((4,), "float32", data=table)
        T.evaluate(0)
        Y[0:4] = X[0:4] * W[0:4] + T.Cast("float32", k)
        Y[0] = T.max(T.atan(Y[0]), T.min_value("float32"))

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        y = R.call_tir(Module.scale, (x,), R.Tensor((4,), "float32"), tir_vars=R.shape([7]))
        return y
"""


def test_old_spellings_are_printed_for_the_package(tmp_path):
    x = np.arange(4, dtype=np.float32)
    expected = x * [1.5, 2, 3, 4] + 7
    expected[0] = np.arctan(expected[0])
    printed = harness.tenon("opt", save(tmp_path, OLD_SPELLINGS), *AS_V26).stdout
    np.testing.assert_allclose(tvm_peer.run(printed, "main", [x])[1], expected, 1e-6)


def test_reducer_is_printed_for_the_package():
    path = harness.ROOT / "tests/plugins/cuda/programs/reductions.py"
    assert "T.comm_reducer" in tvm_peer.parse(harness.tenon("opt", path, *AS_V26).stdout).script()


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ('T.func_attr({"target": T.target("cuda", host="llvm -opt-level=0")})', '"llvm"'),
        ('T.func_attr({"target": T.target("nvidia/nvidia-a100", host="llvm")})', "sm_80"),
        ('p: T.handle("int8") = T.address_of(A[2])', 'T.handle("int8"'),
        ('p: T.handle("int8") = T.call_extern("handle", "f")', 'T.handle("int8"'),
        (
            'with T.block("b"):\n  S = T.alloc_buffer((2, 2), strides=(3, 1))\n  S[1, 1] = 0',
            "(3, 1)",
        ),
    ],
    ids=["host_options", "tag", "address", "extern", "strided"],
)
def test_what_the_package_spells_otherwise(tmp_path, body, kept):
    path = save(tmp_path, function(body + "\nA[0] = 1"))
    warns = "are dropped" if "-opt-level" in body else None
    printed = harness.tenon("opt", path, *AS_V26, warns=warns).stdout
    assert kept in tvm_peer.parse(printed).script()
    harness.tenon("opt", save(tmp_path, printed))


def test_distributed_tensors_are_printed_for_the_package(tmp_path):
    tensor = 'R.DTensor((8,), "float32", device_mesh="mesh[0]", placement="S[0]")'
    source = textwrap.dedent(f"""
        @I.ir_module
        class Module:
            I.module_global_infos({{"mesh": [R.device_mesh((2,), [0, 1])]}})

            @T.prim_func
            def copy(X: T.Buffer((8,), "float32"), Y: T.Buffer((8,), "float32")):
                Y[0:8] = X[0:8]

            @R.function
            def main(x: {tensor}):
                y = R.dist.call_tir(Module.copy, (x,), {tensor})
                return y
    """)
    printed = harness.tenon("opt", save(tmp_path, source), *AS_V26).stdout
    assert "R.dist.call_tir" in tvm_peer.parse(printed).script()


def test_conformance_runner_tells_outcomes_apart(tmp_path):
    bodies = {"good": "A[1] = A[0] + n", "bad": "A[8] = 0", "opaque": 'T.call_packed("f")'}
    for name, body in bodies.items():
        (tmp_path / f"{name}.py").write_text(function(body))
    script = harness.ROOT / "bench" / "conformance.py"
    line = [sys.executable, script, "--programs", tmp_path, "--tenon", harness.TENON]
    report = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    for fact in ("2  66.7%  ok", "1  50.0%  ok in host interpreter tvm", "refused: out of bounds"):
        assert fact in report
