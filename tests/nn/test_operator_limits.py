"""The corners that random operators seldom reach."""

import json

import harness
import numpy as np
import pytest
import targets
from tflite_models import NONE, RELU, SAME, ModelWriter, run_on_tflite_micro

BYTES = np.arange(-128, 128, dtype=np.int8)


def check(model, inputs, folder, *arguments):
    count = len(model.graph.outputs)
    path = model.write(folder / "model.tflite")
    results = harness.run(path, inputs, *arguments, outputs=count)
    for result, expected in zip(results, run_on_tflite_micro(path, inputs, count), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
    return path


def append(model, name, inputs, shape, scale, zero_point, **options):
    model.graph.outputs.append(model.tensor(shape, np.int8, scale, zero_point))
    model.operator(name, inputs, model.graph.outputs[-1:], **options)
    return model.graph.outputs[-1]


@pytest.mark.parametrize("isa", targets.ISAS)
def test_additions_of_all_pairs(tmp_path, isa):
    model, inputs = ModelWriter(), []
    # Halves make ties on both sides of zero, which no linear form follows.
    scales = [(0.5, 0.5, 1), (0.25, 0.75, 1), (0.039, 0.104, 0.051), (1, 1e-6, 0.7), (3, 2, 0.004)]
    for a_scale, b_scale, scale in scales:
        for activation, zero_point in (NONE, 9), (RELU, -128):
            a = model.input([256, 1], np.int8, a_scale, -128)
            b = model.input([256], np.int8, b_scale, 77)
            inputs += [BYTES.reshape(256, 1), BYTES]
            options = {"fusedActivationFunction": activation}
            append(model, "ADD", [a, b], [256, 256], scale, zero_point, **options)
    path = check(model, inputs, tmp_path, *targets.arguments(isa))
    remarks = harness.tenon("opt", path, "--pass", "lower-nn", "--remarks").stderr
    assert "became one linear form" in remarks
    assert "rescales three times" in remarks


@pytest.mark.parametrize("target", targets.TARGETS)
def test_every_shift_with_extreme_sums(tmp_path, target):
    model = ModelWriter()
    source = model.input([256, 1], np.int8, 1.0)
    for shifts in np.arange(-3, 35), np.arange(2, 35):
        shifts = shifts.repeat(4)
        scales = np.tile([0.5, 0.5, 0.99999994, 0.7], len(shifts) // 4) * 2.0**-shifts
        # Sums around ties, or as large as sums get.
        bias = np.clip(np.tile([3, -3, 40, -40], len(shifts) // 4) * 2.0**shifts, -2e9, 2e9)
        weights = model.constant(np.ones((len(shifts), 1), np.int8), scales)
        operands = [source, weights, model.constant(bias.astype(np.int32), scales)]
        for activation in NONE, RELU:
            options = {"fusedActivationFunction": activation}
            append(model, "FULLY_CONNECTED", operands, [256, len(shifts)], 1.0, -3, **options)
    check(model, [BYTES.reshape(256, 1)], tmp_path, *targets.arguments(target))


def test_padding_that_dwarfs_the_image_takes_no_scratch(tmp_path):
    random = np.random.RandomState(0)
    model = ModelWriter()
    image = model.input([1, 4, 4, 3], np.int8, 0.1, 5)
    filters = model.constant(random.randint(-127, 128, (5, 3, 3, 3)).astype(np.int8), 0.01)
    window = {"strideH": 1, "strideW": 1, "dilationHFactor": 9000, "dilationWFactor": 9000}
    append(model, "CONV_2D", [image, filters], [1, 4, 4, 5], 0.2, 0, padding=SAME, **window)
    path = check(model, [random.randint(-128, 128, (1, 4, 4, 3)).astype(np.int8)], tmp_path)
    harness.tenon("build", path, "-o", tmp_path / "out")
    pools = json.loads((tmp_path / "out/manifest.json").read_text())["pools"]
    assert 0 < sum(pool["bytes"] for pool in pools) < 4096


# Each share is 256 / classes steps. TensorFlow Lite Micro aborts from 512 classes on.
@pytest.mark.parametrize("pipeline", ["host", "interpret"])
@pytest.mark.parametrize(("classes", "expected"), [(300, -127), (600, -128), (5000, -128)])
def test_softmax_over_many_equal_classes(tmp_path, pipeline, classes, expected):
    model = ModelWriter()
    scores = model.input([1, classes], np.int8, 0.1)
    append(model, "SOFTMAX", [scores], [1, classes], 1 / 256, -128, beta=1.0)
    path = model.write(tmp_path / "model.tflite")
    [result] = harness.run(path, [np.zeros((1, classes), np.int8)], pipeline=pipeline)
    assert (result == expected).all()


def test_large_layers_on_two_threads(tmp_path):
    random = np.random.RandomState(0)
    model = ModelWriter()
    last = model.input([1, 112, 112, 3], np.int8, 0.02, -1)
    for name, filter_shape, axis in [
        ("CONV_2D", (24, 3, 3, 3), 0),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 24), 3),
        ("CONV_2D", (72, 1, 1, 24), 0),
    ]:
        channels = filter_shape[axis]
        values = random.randint(-127, 128, filter_shape).astype(np.int8)
        filters = model.constant(values, random.uniform(0.002, 0.004, channels), axis=axis)
        options = {"padding": SAME, "strideH": 1, "strideW": 1}
        if axis == 3:
            options["depthMultiplier"] = 1
        last = append(model, name, [last, filters], [1, 112, 112, channels], 0.02, 4, **options)
    image = random.randint(-128, 128, (1, 112, 112, 3)).astype(np.int8)
    threads = ["--set", "parallelize.threads=2", "--set", "parallelize.min_work=1000"]
    check(model, [image], tmp_path, *threads)


# In float32 the scales give a ratio of 1/2 exactly, so odd inputs lie on ties,
# which go up. In float64 it is a little less, and takes a shift that rounds away from zero.
@pytest.mark.parametrize("pipeline", ["host", "interpret"])
def test_both_roundings_of_a_fully_connected_scale(tmp_path, pipeline):
    scale = np.float32(0.1)
    assert float(scale * scale) > float(scale) * float(scale)
    model = ModelWriter()
    operands = [
        model.input([4, 1], np.int8, scale),
        model.constant(np.ones((1, 1), np.int8), scale),
    ]
    append(model, "FULLY_CONNECTED", operands, [4, 1], 2 * scale * scale, 0)
    inputs = [np.array([[-1], [-3], [-5], [-7]], np.int8)]
    path = model.write(tmp_path / "model.tflite")
    [newer] = harness.run(path, inputs, pipeline=pipeline)
    [older] = harness.run(path, inputs, "--set", "tflite.float32_product=true", pipeline=pipeline)
    np.testing.assert_array_equal(newer, run_on_tflite_micro(path, inputs)[0])
    assert older.ravel().tolist() == [0, -1, -2, -3] != newer.ravel().tolist()
