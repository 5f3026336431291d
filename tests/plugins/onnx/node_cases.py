"""Runs the node tests that the `onnx` package generates. As a script, it prints the docs' table.

PYTHONPATH=tests/helpers python tests/plugins/onnx/node_cases.py host
"""

import collections
import functools
import os
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import numpy as np
import onnx
from onnx.backend.test.case import node
from onnx.reference import ReferenceEvaluator

ENDS = PASSED, AS_SPELT, REFUSED, FAILED = "Passed", "As spelt", "Refused", "Failed"
LACKS = "the model needs what is not supported:"
# The tests allow one part in a thousand, which is a single step of these.
STEP = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return node.collect_testcases(None)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_ordinary(value):
    is_tensor = isinstance(value, np.ndarray | np.generic)
    return is_tensor and re.fullmatch("bool|u?int(8|16|32|64)|b?float(16|32|64)", value.dtype.name)


def check(actual, expected, case):
    if expected.dtype.name == "bfloat16":
        actual = actual.view(expected.dtype)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}"
    )
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = max(case.rtol, 4 * STEP.get(expected.dtype.name, 0))
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)


def difference(actual, expected, case):
    try:
        for given, value in zip(actual, expected, strict=True):
            check(given, np.asarray(value), case)
    except AssertionError as fault:
        return str(fault)
    return ""


def outcome(case, pipeline):
    """How a case ends, and what was said."""
    inputs, expected = ([as_array(each) for each in side] for side in case.data_sets[0])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        paths = [folder / f"output{index}.npy" for index in range(len(expected))]
        command = [harness.TENON, "run", folder / "model.onnx", "-p", pipeline]
        if all(map(is_ordinary, inputs)):
            command += harness.input_flags(inputs, folder)
        for path in paths:
            command += ["--output", path]
        environment = {**os.environ, "TENON_CACHE": str(folder / "cache")}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
        if done.returncode != 0:
            return (
                REFUSED if done.returncode == 1 and LACKS in done.stderr else FAILED
            ), done.stderr
        actual = [np.load(path) for path in paths]
    fault = difference(actual, expected, case)
    # An expansion is given its operator's result, which its own operators may round away.
    if fault and "_expanded" in case.name:
        named = {each.name: x for each, x in zip(case.model.graph.input, inputs, strict=True)}
        if not difference(actual, ReferenceEvaluator(case.model).run(None, named), case):
            return AS_SPELT, fault
    return (FAILED if fault else PASSED), fault


def outcomes(cases, pipeline):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        ends = pool.map(lambda case: outcome(case, pipeline), cases)
        return {case.name: end for case, end in zip(cases, ends, strict=True)}


def operator_of(case):
    return "(expanded)" if "_expanded" in case.name else case.model.graph.node[-1].op_type


def table(ends):
    """Operators whose cases all pass share one row."""
    counts = collections.defaultdict(collections.Counter)
    for case in all_cases():
        counts[operator_of(case)][ends[case.name][0]] += 1
    whole = sorted(name for name, count in counts.items() if set(count) == {PASSED})
    rows = {"**All**": sum(counts.values(), collections.Counter())}
    rows[", ".join(whole)] = sum((counts.pop(name) for name in whole), collections.Counter())
    lacking = sorted(name for name, count in counts.items() if set(count) == {REFUSED})
    refused = sum((counts.pop(name) for name in lacking), collections.Counter())
    rows |= {**dict(sorted(counts.items())), ", ".join(lacking): refused}
    lines = [["Operator", *ENDS], ["---"] * (len(ENDS) + 1)]
    lines += [[name, *(str(count[end]) for end in ENDS)] for name, count in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table(outcomes(all_cases(), sys.argv[1])))
