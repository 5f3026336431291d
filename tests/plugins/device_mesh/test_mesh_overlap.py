"""Collectives go on beside the steps that do not need them."""

import json

import harness
import numpy as np
import pytest
from mesh_tools import COMPILED, INTERPRETED, ON_FAR_DEVICE, ON_MPI, floats, module, run, tensor

SHAPE = (32, 32)
INPUTS = A, B, C = floats(SHAPE, SHAPE, SHAPE, scale=0.3)


def two_branches(gathered="S[1]"):
    """`a` must be moved, and the square of `b` does not need it."""
    placements = {"a": gathered, "b": "R", "c": "R"}
    lines = [
        "square = R.matmul(R.matmul(b, b), c)",
        'whole = R.dist.redistribute(a, "mesh[0]", "R")',
        "return R.matmul(square, whole)",
    ]
    params = {name: tensor(SHAPE, each, "float32") for name, each in placements.items()}
    return module([(2,)], [], params, lines)


@pytest.mark.parametrize("flags", [INTERPRETED, ON_FAR_DEVICE, ON_MPI])
@pytest.mark.parametrize("placement", ["S[1]", "P"])
def test_results_are_right(flags, placement):
    [y], metrics = run(two_branches(placement), INPUTS, flags)
    np.testing.assert_allclose(y, B @ B @ C @ A, atol=1e-4)
    assert metrics["mesh.overlapped_collectives"] == 1


def test_the_step_that_needs_a_collective_is_the_one_that_waits(tmp_path):
    folder = tmp_path / "out"
    harness.tenon("build", harness.script(tmp_path, two_branches("S[0]")), *COMPILED, "-o", folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    steps = manifest["mesh_schedule"]["steps"]
    [(start, move)] = [(index, step) for index, step in enumerate(steps) if "awaited_by" in step]
    assert "compute" in [step["do"] for step in steps[start : move["awaited_by"]]]
    assert steps[move["awaited_by"]]["do"] == "compute"
    np.testing.assert_allclose(run(folder, INPUTS, ())[0][0], B @ B @ C @ A, atol=1e-4)

    # One step later is too late.
    move["awaited_by"] += 1
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert np.isnan(run(folder, INPUTS, ())[0][0]).all()

    # Nor may a step write over a message meanwhile.
    move["awaited_by"] -= 1
    shards = manifest["mesh_schedule"]["shards"]
    beside = next(step for step in steps[start:] if step["do"] == "compute")
    shards[beside["shards"][0]]["offset"] = shards[move["shards"][1]]["offset"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    done = harness.tenon("run", folder, *harness.input_flags(INPUTS, tmp_path), status=1)
    assert "changed while its collective was under way" in done.stderr


def test_overlap_gives_way_to_a_memory_limit():
    _, overlapped = run(two_branches(), INPUTS)
    _, plain = run(two_branches(), INPUTS, (*INTERPRETED, "--set=shard.overlap=false"))
    assert plain["mesh.overlapped_collectives"] == 0
    assert plain["mesh.arena_bytes"] < overlapped["mesh.arena_bytes"]
    limit = f"--set=shard.memory={plain['mesh.arena_bytes']}"
    _, limited = run(two_branches(), INPUTS, (*INTERPRETED, limit))
    assert limited["mesh.arena_bytes"] == plain["mesh.arena_bytes"]
