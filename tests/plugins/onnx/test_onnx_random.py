"""Random graphs agree with ONNX Runtime. TENON_SEEDS sets how many."""

import os

import harness
import onnx_models
import pytest
from random_onnx import RandomModel

SEEDS = range(int(os.environ.get("TENON_SEEDS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("pipeline", ["host", "mcu"])
def test_fixed_shapes(tmp_path, seed, pipeline):
    graph = RandomModel(seed * 2 + (pipeline == "mcu"))
    onnx_models.check(onnx_models.save(tmp_path, graph.grow(8)), graph.inputs, pipeline=pipeline)


@pytest.mark.parametrize("seed", SEEDS)
def test_one_folder_for_any_shape(tmp_path, seed):
    graph = RandomModel(1000 + seed, is_symbolic=True)
    path = onnx_models.save(tmp_path, graph.grow(6))
    harness.tenon("build", path, "-o", tmp_path / "built")
    for x in (graph.inputs["x"], onnx_models.floats(3, graph.stated[1], 11, 4)):
        onnx_models.check(path, {"x": x}, program=tmp_path / "built")


@pytest.mark.parametrize("pipeline", ["cuda-emulate", "cortex-m4", "rv32"])
def test_other_back_ends(tmp_path, pipeline):
    graph = RandomModel(2000)
    onnx_models.check(onnx_models.save(tmp_path, graph.grow(10)), graph.inputs, pipeline=pipeline)


@pytest.mark.parametrize("seed", range(3))
def test_each_stage_prints_and_means_the_same(tmp_path, seed):
    graph = RandomModel(3000 + seed)
    path = onnx_models.save(tmp_path, graph.grow(6))
    onnx_models.check(path, graph.inputs, "--verify", "--round-trip")
