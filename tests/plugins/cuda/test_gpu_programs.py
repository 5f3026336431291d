"""The example kernels under the emulator. scripts/gpu-kit takes the same ones to a GPU."""

import subprocess

import gpu_programs
import harness
import numpy as np
import pytest

PIPELINE = "cuda-emulate"


@pytest.mark.parametrize("has_barriers", [True, False], ids=["as_written", "barriers_deleted"])
@pytest.mark.parametrize("case", gpu_programs.ALL, ids=lambda case: case.__name__)
def test_matches_numpy(case, has_barriers, tmp_path):
    text = gpu_programs.path_of(case).read_text()
    path = harness.script(tmp_path, text if has_barriers else gpu_programs.without_barriers(text))
    inputs, expected = case(np.random.default_rng(0))
    (result,) = harness.run(path, inputs, "--round-trip", pipeline=PIPELINE)
    gpu_programs.assert_matches(result, expected)


@pytest.mark.parametrize("has_barriers", [True, False])
def test_size_grows_in_one_process(has_barriers, tmp_path):
    text = (harness.PROGRAMS / "dyn_reduce.py").read_text()
    path = harness.script(tmp_path, text if has_barriers else gpu_programs.without_barriers(text))
    command = [harness.BUILD / "bin/reduce_rows", path, PIPELINE, "100", "20000"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = [np.arange(n) % 5 - 1 for n in (100, 20000)]
    assert [float(word) for word in printed.split()] == [row @ row[::-1] for row in rows]
