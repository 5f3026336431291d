"""Seeded random operators against the tflite-micro package. NN_SEEDS=N tries more of them."""

import os

import harness
import numpy as np
import pytest
import targets
from random_operators import OPERATORS, RandomOperators
from tflite_models import ModelWriter, run_on_tflite_micro

SEEDS = range(int(os.environ.get("NN_SEEDS", "1")))
DTYPES = ["int8", "float32"]


def compare(folder, names, seed, dtype, *arguments):
    """Runs one model of independent operators, which spares a run of the C compiler for each."""
    model = ModelWriter()
    operators = RandomOperators(model, seed, dtype)
    for name in names:
        getattr(operators, name)()
    path = model.write(folder / "model.tflite")
    expected = run_on_tflite_micro(path, operators.inputs, len(names))
    results = harness.run(path, operators.inputs, *arguments, outputs=len(names))
    tolerance = 0 if dtype == "int8" else 1e-4
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        message = f"operator {index} ({names[index]}) with seed {seed}"
        np.testing.assert_allclose(result, wanted, 0, tolerance, err_msg=message, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OPERATORS)
def test_single_operators_in_the_interpreter(tmp_path, name, dtype):
    for seed in range(8 * len(SEEDS)):
        compare(tmp_path, [name], seed, dtype, "-p", "interpret")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("isa", targets.ISAS)
def test_compiled_operators(tmp_path, isa, dtype, seed):
    # SIMDe is slow to compile.
    names = (OPERATORS + ["conv2d", "depthwise_conv2d"] * 2) * (
        1 if targets.is_emulated(isa) else 3
    )
    seed = 100 * seed + targets.ISAS.index(isa)
    compare(tmp_path, names, seed, dtype, *targets.arguments(isa))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("isa", targets.ISAS[1:])
def test_large_images_in_bands_on_threads(tmp_path, isa, dtype, seed):
    names = ["large_conv2d", "large_pointwise_conv2d", "large_depthwise_conv2d"]
    threads = "--set=parallelize.threads=3"
    compare(tmp_path, names, 2 * seed + (isa == "avx2"), dtype, *targets.arguments(isa), threads)
    flags = [f"--set=select-target.isa={isa}", threads]
    remarks = harness.tenon("opt", tmp_path / "model.tflite", "-p", "host", *flags, "--remarks")
    assert "the loop over 'band' gets threads" in remarks.stderr or seed > 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("isa", targets.ISAS[1:])
def test_through_simde(tmp_path, isa, dtype):
    compare(tmp_path, OPERATORS, 7, dtype, *targets.arguments(isa, simde=True))


# This runs the expanders, and finds reads outside buffers and of unwritten scratch.
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("isa", targets.ISAS)
def test_loop_nests_in_the_interpreter(tmp_path, isa, dtype, seed):
    arguments = targets.interpreted_nests(isa, tmp_path)
    compare(tmp_path, OPERATORS * 2, 1000 + seed, dtype, *arguments)
    targets.assert_nests_are_for(isa, dtype, tmp_path / "model.tflite", arguments)
