"""Emulated targets against TFLite Micro. TENON_SEEDS=N tries more seeds, and all models."""

import csv
import os
import zlib

import harness
import numpy as np
import pytest
from emulated import CORES, EXTREMES, TARGETS, WEIGHTED, arguments, compare
from nn.random_operators import OPERATORS
from nn.targets import assert_nests_are_for, interpreted_nests
from random_graphs import DTYPES, RandomGraph

SEEDS = range(int(os.environ.get("TENON_SEEDS", "1")))
WORKSPACE_BYTES = {"kws": 10000, "vww": 30000, "resnet8": 24000, "ad01": 1024}
MODELS = [*WORKSPACE_BYTES, "hello_world", "micro_speech", "person_detect", "strww"]
EVERY_LAYER = (
    [(target, name) for target in TARGETS for name in MODELS]
    if len(SEEDS) > 1
    else [
        (CORES[0], "micro_speech"),
        (CORES[1], "strww"),
        ("neon", "kws"),
        ("rv32", "strww"),
        ("rv32v", "kws"),
    ]
)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_layers(tmp_path, target, seed):
    names = OPERATORS + (WEIGHTED + EXTREMES) * (2 if target == "neon" else 6)
    compare(
        tmp_path, names, 10 * seed + TARGETS.index(target), "int8", *arguments(target, tmp_path)
    )


@pytest.mark.parametrize("target", TARGETS)
def test_float_layers(tmp_path, target):
    compare(tmp_path, OPERATORS, 3, "float32", *arguments(target, tmp_path))


# This runs the expanders, and finds reads outside buffers and of unwritten scratch.
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("isa", ["dsp", "helium", "neon", "rv32", "rv32v"])
def test_loop_nests_in_the_interpreter(tmp_path, isa, seed):
    flags = [*interpreted_nests(isa, tmp_path), "--round-trip"]
    model = compare(tmp_path, WEIGHTED * 2 + EXTREMES, 1000 + seed, "int8", *flags)
    assert_nests_are_for(isa, "int8", model, flags)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_graphs(tmp_path, target, seed):
    graph = RandomGraph(len(TARGETS) * seed + TARGETS.index(target), DTYPES[max(seed % 5 - 2, 0)])
    graph.grow(16).apply("CALL_ONCE").check(tmp_path, *arguments(target, tmp_path))


# Unless it is kept from looking into them, GCC 12 finds one of these layers to have no effect.
def test_no_call_is_dropped(tmp_path):
    RandomGraph(41, "int16").grow(16).apply("CALL_ONCE").check(
        tmp_path, *arguments("neon", tmp_path)
    )


# Large images, so that layers are fused and their tensors overlap.
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("core", CORES)
def test_random_chains(tmp_path, core, seed):
    names = ["CONV_2D", "DEPTHWISE_CONV_2D"] * 3 + ["ADD"]
    shape = (1, 20 + seed % 5, 9 + seed % 7, 3 + seed % 14)
    RandomGraph(len(CORES) * seed + CORES.index(core), "int8").grow(7, names, shape).check(
        tmp_path, "-p", core
    )


@pytest.mark.parametrize("name", WORKSPACE_BYTES)
@pytest.mark.parametrize("core", CORES)
def test_default_builds(tmp_path, core, name):
    folder, output = harness.data(f"models/{name}"), tmp_path / "output.npy"
    flags = ["-p", core, "--input", folder / "input_2.npy", "--output", output]
    metrics = harness.metrics("run", folder / "model.tflite", *flags)
    np.testing.assert_array_equal(np.load(output), np.load(folder / "output_2.npy"), strict=True)
    assert metrics["pools.workspace.bytes"] <= WORKSPACE_BYTES[name]
    assert metrics["run.stack_bytes"] < 1024


@pytest.mark.parametrize(("target", "name"), EVERY_LAYER)
def test_every_layer(tmp_path, target, name):
    folder = harness.data(f"models/{name}")
    with (folder / "layers.tsv").open() as table:
        layers = [row for row in csv.DictReader(table, delimiter="\t") if row["k"] == "1"]
    results = harness.run(
        folder / "model.tflite",
        [np.load(folder / "input_1.npy")],
        *arguments(target, tmp_path),
        outputs=[f"t{row['tensor']}" for row in layers],
    )
    assert [f"{zlib.crc32(values.tobytes()):08x}" for values in results] == [
        row["crc32"] for row in layers
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('core="arm7"', "no plugin gives the core 'arm7'"),
        ('core="dsp", pixels=2, input_pitch=4, output_pitch=2', "pixels is out of range"),
        ('core="helium", taps=[0, 2]', "one tap for each term"),
        ('core="rv32", pixels=2, input_pitch=4000, output_pitch=2', "pixels must be near"),
    ],
)
def test_a_malformed_intrinsic_is_refused(tmp_path, change, message):
    program = harness.script(
        tmp_path,
        f"""
        def main(x: T.Buffer((8,), "int8"), t: T.Buffer((64,), "int32"), y: T.Buffer((4,), "int8")):
            T.tile.convolve(T.address_of(y[0]), T.address_of(x[0]), T.address_of(t[0]), {change},
                            channels=2, terms=4, zero_point=0, low=-128, high=127)
        """,
    )
    done = harness.tenon("build", program, "-p", "cortex-m4", "-o", tmp_path / "out", status=1)
    assert message in done.stderr
    assert "program.py:3" in done.stderr
