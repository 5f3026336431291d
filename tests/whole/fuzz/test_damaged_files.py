"""Each reader takes its seeds, and seeded damage to them, with no crash, hang or fault.

This is worth most in a build with sanitizers, which `.ci/run` makes.
"""

import os
import random
import subprocess

import harness
import pytest
import seeds

READERS = ["tvmscript", "pipeline", "tflite", "onnx", "vela", "launch", "csv", "npy", "manifest"]
COUNT = int(os.environ.get("TENON_SEEDS", "400"))
EXTREMES = [b"\0", b"\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"-1", b"9" * 20, b"\n", b'"']


def damaged(rng, contents):
    at = rng.randrange(len(contents) + 1)
    match rng.randrange(4):
        case 0:
            return contents[:at]
        case 1:
            return contents[:at] + contents[at + rng.randint(1, 8) :]
        case 2:
            patch = rng.choice(EXTREMES)
        case _:
            patch = rng.randbytes(1)
    return contents[:at] + patch + contents[at + len(patch) :]


@pytest.mark.parametrize("reader", READERS)
def test_reader_survives_damage(tmp_path, reader):
    rng = random.Random(0)
    sound = sorted(getattr(seeds, reader)(tmp_path))
    inputs = rng.sample(sound, min(len(sound), COUNT // 4))
    inputs += [damaged(rng, rng.choice(sound)) for _ in range(COUNT - len(inputs))]
    for index, contents in enumerate(inputs):
        (tmp_path / f"input{index}").write_bytes(contents)
    done = subprocess.run(
        [harness.BUILD / "tests/whole/fuzz/replay_findings", *(f"input{k}" for k in range(COUNT))],
        cwd=tmp_path,
        env={**os.environ, "TENON_FUZZ_READER": reader},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert done.stderr.count("input") >= COUNT
