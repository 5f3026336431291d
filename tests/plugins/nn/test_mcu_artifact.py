"""Models built for a microcontroller: their workspace, and their C with nothing of tenon's."""

import json
import subprocess

import harness
import numpy as np
import pytest

# Under half of what TensorFlow Lite Micro takes.
WORKSPACE_BYTES = {"kws": 10000, "vww": 30000, "resnet8": 24000, "ad01": 1024}

# The pool is allocated at its exact size, so that ASan sees any access past it.
MAIN = """
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(void) {
  void* pool = malloc(WORKSPACE_BYTES);
  const model_memory memory = {pool};
  if (fread(model_input_0(&memory), MODEL_INPUT_0_BYTES, 1, stdin) != 1) return 1;
  if (model_run(&memory) != 0) return 2;
  if (fwrite(model_output_0(&memory), MODEL_OUTPUT_0_BYTES, 1, stdout) != 1) return 3;
  free(pool);
  return 0;
}
"""


def build(model, folder):
    """Gives the workspace's size."""
    harness.tenon("build", model, "-p", "mcu", "-o", folder)
    pools = json.loads((folder / "manifest.json").read_text())["pools"]
    return sum(pool["bytes"] for pool in pools if pool["kind"] == "workspace")


@pytest.mark.parametrize("name", WORKSPACE_BYTES)
def test_workspace_is_small(tmp_path, name):
    workspace = build(harness.data(f"models/{name}/model.tflite"), tmp_path / "artifact")
    assert 0 < workspace <= WORKSPACE_BYTES[name]


@pytest.mark.parametrize("name", [*WORKSPACE_BYTES, "resnet8_float"])
def test_artifact_stands_alone(tmp_path, name):
    data, folder = harness.data(f"models/{name}"), tmp_path / "artifact"
    workspace = build(data / "model.tflite", folder)
    (folder / "main.c").write_text(MAIN)
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    sanitized = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    sources = ["main.c", "model.c", f"-DWORKSPACE_BYTES={workspace}", "-lm"]
    subprocess.run(["cc", *strict, *sanitized, *sources, "-o", "main"], cwd=folder, check=True)
    for sample in range(2):
        tensor = np.load(data / f"input_{sample}.npy").tobytes()
        done = subprocess.run(folder / "main", input=tensor, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        expected = np.load(data / f"output_{sample}.npy").ravel()
        np.testing.assert_allclose(np.frombuffer(done.stdout, expected.dtype), expected, 0, 1e-4)
