"""The kit for a GPU's machine: it is whole, and it reports what goes wrong.

TENON_WHOLE_KIT=1 rehearses and emulates all of its steps, which takes several minutes.
"""

import os
import shutil
import subprocess
import sys

import harness
import numpy as np
import pytest
from cuda.test_launch import needs_toolkit


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    env = {**os.environ, "TENON_BUILD": str(harness.BUILD), "PYTHON": sys.executable}
    subprocess.run([harness.ROOT / "scripts/gpu-kit", folder / "made"], env=env, check=True)
    return (folder / "made").rename(folder / "moved away")


def verdicts(kit, *flags, only=(), status=0):
    """By step, from the results' file, with all that follows the name."""
    command = [sys.executable, kit, *flags, *(f"--only={name}" for name in only)]
    done = subprocess.run(command, cwd=kit.parent, env={"PATH": os.environ["PATH"]})
    results = (kit.parent / "results.txt").read_text()
    assert done.returncode == status, results
    rows = [line for line in results.splitlines() if line[4:8] == " s  "]
    return {row[20:].split()[0]: (row[8:20].strip(), row[20:].split(None, 1)[1:]) for row in rows}


def test_it_is_small_and_links_to_nothing_outside(kit):
    files = [path for path in kit.rglob("*") if not path.is_dir()]
    assert sum(path.lstat().st_size for path in files) < 40 << 20
    assert all(path.resolve().is_relative_to(kit) for path in files)


def test_a_wrong_value_is_reported_and_the_rest_goes_on(kit):
    cases = kit / "recorded/shared"
    wrong = shutil.copytree(cases / "shuffles", cases / "a_wrong_one") / "arrays.npz"
    arrays = dict(np.load(wrong))
    arrays["expected"][2, 7] += 0.01
    np.savez(wrong, **arrays)
    names = ["shared/a_wrong_one", "layers/convolution_quantized", "models/state", "torch/example"]
    found = verdicts(kit, "--emulate", only=names, status=1)
    shutil.rmtree(wrong.parent)
    assert [found[name][0] for name in names] == ["FAILED", "passed", "passed", "left out"]
    assert "1 of 256 values differ, within [2, 7] to [2, 7]" in found[names[0]][1][0]


def test_a_step_is_stopped_when_its_time_is_spent(kit):
    slow = shutil.copytree(kit / "recorded/shared/shuffles", kit / "recorded/shared/slow")
    (slow / "program.py").unlink()
    os.mkfifo(slow / "program.py")  # which nobody writes
    names = ["shared/slow", "layers/elementwise"]
    found = verdicts(kit, "--emulate", "--budget=8", only=names, status=1)
    shutil.rmtree(slow)
    assert [found[name][0] for name in names] == ["OUT OF TIME", "passed"]


@needs_toolkit
def test_a_rehearsal_runs_against_the_stand_ins(kit):
    found = verdicts(kit, "--rehearse", only=["*shared/dyn_mixed", "nccl/*"])
    assert found["shared/dyn_mixed"][0] == found["sanitizer/shared/dyn_mixed"][0] == "rehearsed"


@needs_toolkit
@pytest.mark.skipif(os.environ.get("TENON_WHOLE_KIT") != "1", reason="needs TENON_WHOLE_KIT=1")
@pytest.mark.parametrize("mode", ["--rehearse", "--emulate"])
def test_every_step(kit, mode):
    assert len(verdicts(kit, mode, "--budget=3000")) > 150
