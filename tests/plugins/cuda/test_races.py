"""Races that no barrier cures: what a build warns of, and what the emulator finds."""

import textwrap

import harness
import numpy as np
import pytest

HEAD = """\
def main(X: T.Buffer((128,), "int32"), Y: T.Buffer((128,), "int32")):
    b = T.launch_thread("blockIdx.x", 2)
    t = T.launch_thread("threadIdx.x", 64)
    i = b * 64 + t
"""
SHARED = 'S = T.decl_buffer((64,), "int32", scope="shared.dyn")\nS[t] = 0\n'
SYNC = 'T.tvm_storage_sync("shared")'
WARP = 'T.tvm_storage_sync("warp")'
X = np.arange(128, dtype=np.int32)


def program(folder, body):
    """The body starts on line 6."""
    return harness.script(folder, HEAD + textwrap.indent(body, "    "))


def build(folder, body, warns=None):
    flags = ["-p", "cuda", "-o", folder / "out"]
    return harness.tenon("build", program(folder, body), *flags, warns=warns).stderr


@pytest.mark.parametrize(
    ("body", "line", "buffer"),
    [
        (SHARED + "S[X[i]] = S[X[i]] + 1\nY[i] = S[t]", 8, "S"),
        (SHARED + f"{WARP}\nS[X[i]] = t\nY[i] = S[t]", 9, "S"),
        ("Y[X[i]] = Y[X[i]] + 1", 6, "Y"),
        ("if i < 100:\n    Y[0] = Y[0] + X[i]", 7, "Y"),
        ("Y[t] = Y[t] + 1", 6, "Y"),
        ("Y[b] = X[i]", 6, "Y"),
    ],
)
def test_a_build_warns(tmp_path, body, line, buffer):
    [warning] = build(tmp_path, body, warns=f"may race on '{buffer}'").splitlines()
    assert f"program.py:{line}:" in warning


@pytest.mark.parametrize(
    ("body", "parts"),
    [
        ("Y[b] = Y[b] + X[i]", ["thread (0, 0, 0) of block (0, 0, 0) at line 6 writes", "reads"]),
        (
            "Y[i // 2] = X[i]",
            ["writes it and thread (1, 0, 0) of block (0, 0, 0) at line 6 writes"],
        ),
        (f"if t == 0:\n    Y[0] = X[b]\n{SYNC}", ["of block (1, 0, 0)", "orders two blocks"]),
        (f"v = Y[t]\n{SYNC}\nif b == 1:\n    Y[t] = v + 1", ["block (0, 0, 0) at line 6 reads"]),
        ("Y[i] = Y[(i + 1) % 128] + 1", ["race on byte 4 of 'Y'"]),
        (f"Y[i] = 7\n{WARP}\nif t == 63:\n    Y[i] = Y[i - 63]", ["at line 9 reads"]),
        ("if i == 0:\n    Y[0:4] = X[4:8]\nif i == 1:\n    Y[3] = 0", ["race on byte 12 of 'Y'"]),
    ],
)
def test_the_emulator_reports_global_memory(tmp_path, body, parts):
    flags = harness.input_flags({"X": X, "Y": X}, tmp_path)
    flags += ["-p", "cuda-emulate"]
    done = harness.tenon(
        "run", program(tmp_path, body), *flags, status=1, warns=harness.maybe("may race")
    )
    assert all(part in done.stderr for part in ["error: race on byte", *parts]), done.stderr


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Y[i] = Y[i] + X[i]", 2 * X),
        ("Y[b] = X[b] + 5", np.where(X < 2, X + 5, X)),  # all threads store one value
        ("if t == 0:\n    Y[b] = Y[b] + 5", np.where(X < 2, X + 5, X)),
        ("for k in range(i, i + 1):\n    Y[k] = Y[k] + 1", X + 1),
        (f"Y[i] = 3 * i\n{SYNC}\nv = Y[i ^ 63]\n{SYNC}\nY[i] = v", 3 * (X ^ 63)),
        (f"Y[i] = 3 * i\n{WARP}\nv = Y[i ^ 1]\n{WARP}\nY[i] = v", 3 * (X ^ 1)),
    ],
)
def test_neither_objects(tmp_path, body, expected):
    assert build(tmp_path, body) == ""
    path = program(tmp_path, body)
    [y] = harness.run(path, {"X": X, "Y": X}, pipeline="cuda-emulate", outputs=["Y"])
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("name", ["dyn_mixed", "dyn_reduce", "spmm_csr", "wmma_gemm", "int8_gemm"])
def test_the_examples_build_in_silence(tmp_path, name):
    flags = ["-p", "cuda", "-o", tmp_path / "out"]
    assert harness.tenon("build", harness.PROGRAMS / f"{name}.py", *flags).stderr == ""


SLOTS = 'S = T.decl_buffer((2,), "int32", scope="shared")\n'
OWN = SLOTS + 'L = T.decl_buffer((1,), "int32", scope="local")\n'
READ = "\nY[i] = S[1 - t // 32]"


@pytest.mark.parametrize(
    ("body", "warns"),
    [
        (SLOTS + "S[t // 32] = X[b * 64 + t // 32]", None),
        (SLOTS + "w = t // 32\nv = X[b * 64 + w]\nS[w] = v", None),
        (OWN + "L[0] = X[b * 64 + t // 32]\nS[t // 32] = L[0]", "only if they have one value"),
    ],
)
def test_threads_may_store_one_value_to_a_shared_element(tmp_path, body, warns):
    path = program(tmp_path, body + READ)
    [y] = harness.run(path, [X], pipeline="cuda-emulate", warns=warns)
    np.testing.assert_array_equal(y, np.repeat([1, 0, 65, 64], 32))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (SLOTS + "S[t // 32] = X[t // 16]", "error: threads race on 'S'"),
        (SLOTS + "for k in range(t, t + 1):\n    S[t // 32] = k", "error: threads race on 'S'"),
        (OWN + "L[0] = X[t // 16]\nS[t // 32] = L[0]", "error: race on byte 0 of 'S'"),
    ],
)
def test_different_values_in_one_shared_element_are_a_race(tmp_path, body, message):
    flags = [*harness.input_flags([X], tmp_path), "-p", "cuda-emulate"]
    path = program(tmp_path, body + READ)
    assert (
        message in harness.tenon("run", path, *flags, status=1, warns=harness.maybe("race")).stderr
    )
