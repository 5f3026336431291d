"""The nine public models against TensorFlow Lite Micro's recorded outputs, layer by layer."""

import csv
import zlib

import harness
import numpy as np
import pytest
import targets

MODELS = [
    "ad01",
    "hello_world",
    "kws",
    "micro_speech",
    "person_detect",
    "resnet8",
    "resnet8_float",
    "strww",
    "vww",
]


def check_layer(values, row):
    where = f"operator {row['op']} ({row['name']}) on input {row['k']}"
    assert "x".join(map(str, values.shape)) == row["shape"], where
    if "crc32" in row:
        assert f"{zlib.crc32(values.tobytes()):08x}" == row["crc32"], where
        return
    magnitude = np.abs(values).sum(dtype=np.float64)
    assert abs(values.sum(dtype=np.float64) - float(row["sum"])) <= 1e-4 * magnitude, where
    assert values.max() == pytest.approx(float(row["max"]), rel=1e-4), where


@pytest.mark.parametrize("target", targets.TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_every_layer(name, target):
    if targets.is_emulated(target) and name not in ("hello_world", "micro_speech"):
        pytest.skip("this CPU lacks the instructions, and SIMDe takes minutes to compile the model")
    folder = harness.data(f"models/{name}")
    with (folder / "layers.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for sample in range(4):
        layers = [row for row in rows if int(row["k"]) == sample]
        results = harness.run(
            folder / "model.tflite",
            [np.load(folder / f"input_{sample}.npy")],
            *targets.arguments(target),
            outputs=[f"t{row['tensor']}" for row in layers],
        )
        for values, row in zip(results, layers, strict=True):
            check_layer(values, row)
        expected = np.load(folder / f"output_{sample}.npy")
        np.testing.assert_allclose(results[-1], expected, rtol=0, atol=1e-4, strict=True)


# Asking for every layer keeps them all alive; here they share planned memory.
@pytest.mark.parametrize("name", ["kws", "resnet8"])
def test_default_pipeline(name):
    folder = harness.data(f"models/{name}")
    [result] = harness.run(folder / "model.tflite", [np.load(folder / "input_1.npy")])
    np.testing.assert_array_equal(result, np.load(folder / "output_1.npy"), strict=True)
