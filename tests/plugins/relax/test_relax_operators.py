"""The operators of Relax, against NumPy."""

import math

import harness
import numpy as np
import pytest

HEAD = """@R.function
def main(a: R.Tensor((2, "m", 4), "float32"), b: R.Tensor((5, 4), "float32")):
"""
ERF = np.vectorize(math.erf)
CALLS = {
    'R.matmul(a, R.permute_dims(b, axes=None), out_dtype="void")': lambda a, b: a @ b.T,
    "R.matmul(b, R.permute_dims(a, [0, -1, 1]))": lambda a, b: b @ a.transpose(0, 2, 1),
    "R.permute_dims(a, axes=[1, 2, 0])": lambda a, b: a.transpose(1, 2, 0),
    'R.subtract(R.const(1.5, "float32"), R.add(b, b))': lambda a, b: 1.5 - 2 * b,
    "R.multiply(x1=R.nn.relu(a), x2=a)": lambda a, b: np.maximum(a, 0) * a,
    "R.nn.gelu(a)": lambda a, b: a * (1 + ERF(a / math.sqrt(2))) / 2,
    "R.nn.silu(a)": lambda a, b: a / (1 + np.exp(-a)),
    'R.astype(a, "int8")': lambda a, b: a.astype(np.int8),
}


@pytest.mark.parametrize("pipeline", ["interpret", "host"])
def test_operators_match_numpy(pipeline, tmp_path):
    rng = np.random.default_rng(0)
    inputs = [rng.uniform(-3, 3, shape).astype(np.float32) for shape in [(2, 3, 4), (5, 4)]]
    path = harness.script(tmp_path, f"{HEAD}    return ({', '.join(CALLS)})\n")
    results = harness.run(path, inputs, "--round-trip", outputs=len(CALLS), pipeline=pipeline)
    for result, (call, reference) in zip(results, CALLS.items(), strict=True):
        expected = reference(*inputs)
        assert result.shape == expected.shape, call
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, err_msg=call)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.matmul(b, b)", "as many as the rows"),
        ("R.add(b, R.permute_dims(b))", "do not broadcast"),
        ("R.add(b, R.astype(b, 'int8'))", "use R.astype"),
        ("R.permute_dims(b, axes=[0, 0])", "each axis"),
        ("R.astype(b, 'float7')", "not the dtype"),
        ("R.astype(b)", "needs a dtype"),
        ("R.nn.relu(b, alpha=1)", "does not take"),
        ("R.add(b)", "2 plain tensors"),
    ],
)
def test_bad_operands_are_refused(call, message, tmp_path):
    path = harness.script(tmp_path, f"{HEAD}    return {call}\n")
    error = harness.tenon("opt", path, status=1).stderr
    assert message in error and "program.py:3" in error
