"""Generated programs mean the same in every pipeline as in the interpreter, and there as in TVM.

TENON_SEEDS=3000, or TENON_SEEDS=100:200, chooses which are tried.
"""

import os
import sys

import harness
import numpy as np
import pytest
from loop_programs import SIZE, make_program

sys.path.append(str(harness.ROOT / "bench"))
import tvm_peer

SEEDS = range(*map(int, os.environ.get("TENON_SEEDS", "40").split(":")))
THREADS = ("--set", "parallelize.min_work=0", "--set", "parallelize.threads=3")
# The second is a guess. A race that happens is an error of the emulator.
WARNINGS = harness.maybe("but stays serial", "threads may race")


def assert_same(actual, expected, outputs, what):
    for name, got, wanted in zip(outputs, actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, err_msg=f"{name} in {what}")


@pytest.mark.parametrize("seed", SEEDS)
def test_pipelines_agree_with_the_interpreter(seed, tmp_path):
    text, inputs, outputs = make_program(seed)
    path = harness.script(tmp_path, text)
    expected = harness.run(path, inputs, outputs=list(outputs), pipeline="interpret")
    for pipeline, flags in {"host": THREADS, "mcu": (), "cuda-emulate": ()}.items():
        actual = harness.run(
            path, inputs, *flags, outputs=list(outputs), pipeline=pipeline, warns=WARNINGS
        )
        assert_same(actual, expected, outputs, f"{pipeline} of\n{text}")


@pytest.mark.parametrize("seed", SEEDS)
def test_syntax_means_what_it_does_in_tvm(seed, tmp_path):
    text, inputs, outputs = make_program(seed, is_plain=True)
    zeros = [np.zeros(SIZE, dtype) for dtype in outputs.values()]
    try:
        expected = tvm_peer.run(text, "main", [*inputs.values(), *zeros])[len(inputs) :]
    except RuntimeError as error:
        if "cannot make uint from negative value" not in str(error):
            raise
        pytest.skip("TVM's own analysis fails on a cast to uint8")
    path = harness.script(tmp_path, text)
    actual = harness.run(path, inputs, outputs=list(outputs), pipeline="interpret")
    assert_same(actual, expected, outputs, text)
