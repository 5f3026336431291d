"""State that lasts between calls: in the C artifact, in pools, and on the command line."""

import json
import subprocess

import harness
import numpy as np
import pytest
from tflite_models import ModelWriter

START = np.array([1, 20, 300], np.float32)

MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

int main(void) {
  const model_memory memory = {.workspace = malloc(MODEL_POOL_WORKSPACE_BYTES),
                               .state = malloc(MODEL_POOL_STATE_BYTES)};
  for (int call = 0; call < 5; ++call) {
    if (call % 3 == 0) model_reset(&memory);
    memset(memory.workspace, 0x55, MODEL_POOL_WORKSPACE_BYTES); /* as another model would */
    for (int index = 0; index < 3; ++index) model_input_0(&memory)[index] = 2;
    if (model_run(&memory) != 0) return 1;
    printf("%g ", model_output_0(&memory)[2]);
  }
  free(memory.workspace);
  free(memory.state);
  return 0;
}
"""


def running_sum(initializer="ASSIGN_VARIABLE"):
    """Gives START plus all its inputs so far."""
    model = ModelWriter()
    main, model.graph = model.graph, model.subgraph()
    model.operator(initializer, [model.handle("sum"), model.constant(START)], [])
    model.graph = main
    model.operator("CALL_ONCE", [], [], initSubgraphIndex=1)
    handle, term = model.handle("sum"), model.input([3], np.float32)
    old, new = model.tensor([3], np.float32), model.tensor([3], np.float32)
    model.operator("READ_VARIABLE", [handle], [old])
    model.operator("ADD", [old, term], [new])
    model.operator("ASSIGN_VARIABLE", [handle, new], [])
    model.graph.outputs = [new]
    return model


@pytest.fixture
def path(tmp_path):
    return running_sum().write(tmp_path / "model.tflite")


def pools_of(path, folder, *arguments):
    harness.tenon("build", path, "-o", folder, *arguments)
    pools = json.loads((folder / "manifest.json").read_text())["pools"]
    return {pool["name"]: (pool["kind"], pool["bytes"]) for pool in pools if pool.get("persistent")}


@pytest.mark.parametrize("pipeline", ["interpret", "host", "mcu"])
def test_state_goes_on_through_sequences_and_repetitions(path, pipeline):
    terms = np.arange(12, dtype=np.float32).reshape(4, 3)
    checks = ["--round-trip", "--verify"]
    [sums] = harness.run(path, [terms], "--sequence", "--repeat", 2, *checks, pipeline=pipeline)
    np.testing.assert_array_equal(sums, START + terms.sum(0) + terms.cumsum(0), strict=True)
    [last] = harness.run(path, [terms[1]], "--repeat", 5, pipeline=pipeline)
    np.testing.assert_array_equal(last, START + 5 * terms[1])


def test_reset_and_a_shared_workspace(path, tmp_path):
    folder = tmp_path / "artifact"
    assert pools_of(path, folder, "-p", "mcu") == {"state": ("workspace", 12)}
    (folder / "main.c").write_text(MAIN)
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsanitize=address"]
    subprocess.run(["cc", *flags, "main.c", "model.c", "-o", "main"], cwd=folder, check=True)
    assert subprocess.check_output(folder / "main").split() == b"302 304 306 302 304".split()


def test_state_takes_only_a_persistent_pool(path, tmp_path):
    pipeline = tmp_path / "pools.toml"
    pipeline.write_text('extends = "mcu"\n[[info.pools]]\nname = "state"\n')
    assert list(pools_of(path, tmp_path / "a", "-p", pipeline)) == ["state_"]
    declared = 'extends = "mcu"\n[[info.pools]]\nname = "backup"\npersistent = true\nsize = '
    pipeline.write_text(declared + "64")
    assert pools_of(path, tmp_path / "b", "-p", pipeline) == {"backup": ("workspace", 12)}
    pipeline.write_text(declared + "8")
    message = harness.tenon("build", path, "-p", pipeline, "-o", tmp_path / "c", status=1).stderr
    assert "pool 'backup' has 8 bytes" in message


def test_state_that_was_not_planned_is_refused(path, tmp_path):
    pipeline = tmp_path / "unplanned.toml"
    pipeline.write_text('extends = "host"\nskip = ["plan-pools"]\n')
    message = harness.tenon("build", path, "-p", pipeline, "-o", tmp_path / "out", status=1).stderr
    assert "state must lie in a pool" in message


def test_an_initializer_that_computes_is_refused(tmp_path):
    path = running_sum("POW").write(tmp_path / "model.tflite")
    message = harness.tenon("run", path, status=1).stderr
    assert "CALL_ONCE with a subgraph that does more than assign constants" in message


@pytest.mark.parametrize(
    ("shapes", "status", "cause"),
    [
        ([], 2, "needs an --input"),
        ([()], 1, "at least one step"),
        ([(0, 3)], 1, "at least one step"),
        ([(2, 3), (4, 3)], 1, "it holds 4 steps, but the first input 2"),
    ],
)
def test_sequences_of_the_wrong_shape(path, tmp_path, shapes, status, cause):
    flags = harness.input_flags([np.zeros(shape, np.float32) for shape in shapes], tmp_path)
    assert cause in harness.tenon("run", path, "--sequence", *flags, status=status).stderr
