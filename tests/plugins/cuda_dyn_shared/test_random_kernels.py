"""TENON_SEEDS sets the number of kernels."""

import os
import subprocess

import harness
import numpy as np
import pytest
from random_kernels import EXTENTS, Kernel

SEEDS = range(int(os.environ.get("TENON_SEEDS", "20")))

# One of its barriers serves only if a loop runs and the next, which has the same bounds, does not.
CONSERVATIVE = {224: 1}


def reports_race(path, inputs, folder):
    flags = [*harness.input_flags(inputs, folder), "--output", folder / "out.npy"]
    command = [harness.TENON, "run", path, "-p", "interpret", *flags]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    return "race on byte" in errors or "pending copy" in errors


@pytest.mark.parametrize("seed", SEEDS)
def test_results_stay_and_every_barrier_is_needed(seed, tmp_path):
    kernel = Kernel(seed)
    safe = harness.script(tmp_path, kernel.safe_text, "safe.py")
    text = harness.tenon("opt", harness.script(tmp_path, kernel.text), "-p", "cuda-emulate").stdout
    merged = harness.script(tmp_path, text, "merged.py")
    for n in EXTENTS:
        (before,) = harness.run(safe, kernel.inputs(n), pipeline="interpret")
        (after,) = harness.run(merged, kernel.inputs(n), pipeline="interpret")
        np.testing.assert_array_equal(after, before)
    tight = ["--set", "merge-shared.add_barriers=true"]
    (after,) = harness.run(
        tmp_path / "program.py", kernel.inputs(n), *tight, pipeline="cuda-emulate"
    )
    np.testing.assert_array_equal(after, before)

    lines = text.splitlines()
    needless = []
    for index, line in enumerate(lines):
        if "tvm_storage_sync" in line:
            fewer = [*lines[:index], line[: line.index("T.")] + "pass", *lines[index + 1 :]]
            merged.write_text("\n".join(fewer))
            races = (reports_race(merged, kernel.inputs(n), tmp_path) for n in reversed(EXTENTS))
            if not any(races):
                needless.append(index + 1)
    assert len(needless) == CONSERVATIVE.get(seed, 0), f"not needed at lines {needless}"
