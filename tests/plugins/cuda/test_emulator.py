"""What the interpreter reports about GPU threads, on programs as they are written."""

import textwrap

import harness
import numpy as np
import pytest

HEAD = """\
def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "int32")):
    t = T.launch_thread("threadIdx.x", 64)
    S = T.decl_buffer((64,), "int32", scope="shared.dyn")
"""
SYNC = 'T.tvm_storage_sync("shared")'
COPY = 'T.ptx_cp_async("int32", S.data, t, X.data, t, 4)'
LANDED = f"{COPY}\nT.ptx_commit_group()\nT.ptx_wait_group(0)"
X = np.arange(64, dtype=np.int32)

# The body starts on line 5.
FAULTS = {
    "read_after_write": (
        "S[t] = X[t]\nY[t] = S[63 - t]",
        "race on byte 128 of 'S': thread (31, 0, 0) of block (0, 0, 0) at line 6 reads it and "
        "thread (32, 0, 0) of block (0, 0, 0) at line 5 writes it",
    ),
    "write_after_read": (f"S[t] = 1\n{SYNC}\nY[t] = S[0]\nif t == 63:\n    S[0] = 2", "race on"),
    "write_after_write": ("S[t // 2] = t\nY[t] = 0", "writes it and thread (1, 0, 0)"),
    "other_warp": ('S[t] = 1\nT.tvm_storage_sync("warp")\nY[t] = S[63 - t]', "race on"),
    "divergent": (f"if t < 9:\n    {SYNC}\nY[t] = 0", "divergent barrier"),
    "two_barriers": (f"if t < 9:\n    {SYNC}\nelse:\n    {SYNC}\nY[t] = 0", "waits at line 8"),
    "divergent_shuffle": (
        "if t < 9:\n    Y[t] = T.tvm_warp_shuffle(-1, t, 0, 32, 32)",
        "divergent warp operation",
    ),
    "vector": ("if t == 0:\n    Y[0:4] = X[1:5]", "misaligned access: byte 4 of 'X'"),
    "copy": (
        'if t == 0:\n    T.ptx_cp_async("int32", S.data, 1, X.data, 0, 8)\nY[t] = 0',
        "misaligned access: byte 4 of 'S'",
    ),
    "pending": (f"{COPY}\nT.ptx_commit_group()\n{SYNC}\nY[t] = S[t]", "pending copy"),
    "uncommitted": (f"{COPY}\nT.ptx_wait_group(0)\nY[t] = S[t]", "pending copy"),
    "barrier_before_wait": (
        f"{COPY}\nT.ptx_commit_group()\n{SYNC}\nT.ptx_wait_group(0)\nY[t] = S[t // 2]",
        "race on",
    ),
    "unwritten": ("Y[t] = S[t]", "uninitialised read"),
}


def program(folder, body):
    return harness.script(folder, HEAD + textwrap.indent(body, "    "))


@pytest.mark.parametrize("name", FAULTS)
def test_reports(name, tmp_path):
    body, message = FAULTS[name]
    flags = [*harness.input_flags({"X": X}, tmp_path), "--output", f"Y={tmp_path}/y.npy"]
    done = harness.tenon("run", program(tmp_path, body), "-p", "interpret", *flags, status=1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"S[t] = X[t]\n{SYNC}\nY[t] = S[63 - t]", X[::-1]),
        ('S[t] = X[t]\nT.tvm_storage_sync("warp")\nY[t] = S[t ^ 1]', X ^ 1),
        (f"{LANDED}\nY[t] = S[t]", X),
        (LANDED.replace("4)", "4, t < 9)") + "\nY[t] = S[t]", np.where(X < 9, X, 0)),
    ],
)
def test_accepts(body, expected, tmp_path):
    (result,) = harness.run(program(tmp_path, body), [X], pipeline="interpret")
    np.testing.assert_array_equal(result, expected)


def test_pipeline_splits_a_vector_that_may_be_misaligned(tmp_path):
    path = program(
        tmp_path,
        "for v in T.vectorized(4):\n    if t < 15:\n        Y[t * 4 + v] = X[t * 4 + v + 1]",
    )
    (result,) = harness.run(path, [X], pipeline="cuda-emulate")
    np.testing.assert_array_equal(result[:60], X[1:61])


# A pass serves 32 lanes of 4 bytes, 16 of 8 or 8 of 16, and one word serves any number of lanes.
@pytest.mark.parametrize(
    ("words", "index", "passes", "conflicts"),
    [
        (1, "t", 1, 0),
        (1, "2 * t", 1, 1),
        (1, "32 * t", 1, 31),
        (1, "33 * t", 1, 0),
        (2, "2 * t", 2, 0),
        (2, "4 * t", 2, 2),
        (4, "4 * t", 4, 0),
        (4, "32 * t", 4, 4 * 7),
    ],
)
def test_counts_bank_conflicts(words, index, passes, conflicts, tmp_path):
    text = f"""
    def main(Y: T.Buffer((32,), "int32")):
        t = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer((1056,), "int32", scope="shared")
        for v in T.vectorized({words}):
            S[{index} + v] = t + 7
        Y[t] = S[0]"""
    flags = ["-p", "cuda-emulate", "--output", tmp_path / "y.npy"]
    metrics = harness.metrics("run", harness.script(tmp_path, text), *flags)
    assert metrics["interpreter.shared_passes"] == passes + 1
    assert metrics["interpreter.bank_conflicts"] == conflicts
