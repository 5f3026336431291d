"""Sums and rescalings that outgrow 32 bits. TFLite Micro wraps there, so formulas decide."""

import harness
import numpy as np
import pytest
from tflite_models import RELU, TANH, VALID, ModelWriter, run_on_tflite_micro

pipelines = pytest.mark.parametrize("pipeline", ["interpret", "host", "mcu"])


def run(model, inputs, folder, pipeline):
    path = model.write(folder / "model.tflite")
    return harness.run(path, inputs, pipeline=pipeline, outputs=len(model.graph.outputs))


def append(model, name, inputs, *result, **options):
    model.graph.outputs.append(model.tensor(*result))
    model.operator(name, inputs, model.graph.outputs[-1:], **options)


def assert_near(result, real, scale, zero_point=0):
    limits = np.iinfo(result.dtype)
    expected = np.clip(np.asarray(real) / scale + zero_point, limits.min, limits.max)
    np.testing.assert_allclose(result, np.broadcast_to(expected, result.shape), 1e-8, 0.75)


def softmax_of(scores):
    model = ModelWriter()
    source = model.input(scores.shape, np.int8, 0.01)
    append(model, "SOFTMAX", [source], scores.shape, np.int16, 2**-16, -(2**15), beta=1.0)
    return model, source


@pipelines
@pytest.mark.parametrize("classes", [4095, 4096, 20000, 70000])
def test_softmax_of_long_rows(tmp_path, pipeline, classes):
    scores = np.zeros((3, classes), np.int8)
    scores[1] = np.random.RandomState(0).randint(-60, 0, classes)
    scores[2, 0] = 127
    model, source = softmax_of(scores)
    append(model, "LOG_SOFTMAX", [source], scores.shape, np.int8, 1 / 16, 127)
    shares, logarithms = run(model, [scores], tmp_path, pipeline)
    powers = np.exp(0.01 * scores)
    expected = powers / powers.sum(1, keepdims=True)
    assert_near(shares, expected, 2**-16, -(2**15))
    assert_near(logarithms, np.log(expected), 1 / 16, 127)


# Its sum has no sign, so it is right up to 8,192.
@pipelines
def test_softmax_equals_tflite_micro_where_that_is_right(tmp_path, pipeline):
    random = np.random.RandomState(0)
    scores = np.stack([random.randint(-span, 1, 8000) for span in (3, 60, 128)]).astype(np.int8)
    scores[2, 0] = 127
    [result] = run(softmax_of(scores)[0], [scores], tmp_path, pipeline)
    [expected] = run_on_tflite_micro(tmp_path / "model.tflite", [scores])
    np.testing.assert_array_equal(result, expected)


@pipelines
@pytest.mark.parametrize(("dtype", "depth"), [(np.int8, 140000), (np.int16, 1200)])
def test_deep_layers(tmp_path, pipeline, dtype, depth):
    """The last row is ordinary, and there the rounding is still TFLite Micro's."""
    random, limits = np.random.RandomState(0), np.iinfo(dtype)
    rows = np.stack([np.full(depth, limits.max), np.full(depth, limits.min)] + 2 * [np.ones(depth)])
    rows[-1] = random.randint(limits.min // 2, limits.max, depth)
    weights = np.stack([np.full(depth, 127), *random.randint(-100, 128, (7, depth))])
    model, scale = ModelWriter(), depth * 140.0
    source = model.input([1, 4, 1, depth], dtype, 1)
    bias = model.constant(np.arange(8, dtype=np.int32), 1)
    window = {"padding": VALID, "strideH": 1, "strideW": 1}
    for name, shape in ("FULLY_CONNECTED", [8, depth]), ("CONV_2D", [8, 1, 1, depth]):
        operands = [source, model.constant(weights.astype(np.int8).reshape(shape), 1), bias]
        options = window if name == "CONV_2D" else {"keepNumDims": True}
        append(model, name, operands, [1, 4, 1, 8], dtype, scale, **options)
    inputs = [rows.astype(dtype).reshape(1, 4, 1, depth)]
    results = run(model, inputs, tmp_path, pipeline)
    references = run_on_tflite_micro(tmp_path / "model.tflite", inputs, 2)
    for result, reference in zip(results, references, strict=True):
        assert_near(result[0, :, 0], rows @ weights.T + np.arange(8), scale)
        np.testing.assert_array_equal(result[0, -1], reference[0, -1])


@pipelines
def test_a_deep_product_of_activations(tmp_path, pipeline):
    model, depth = ModelWriter(), 40000
    operands = [model.input(shape, np.int8, 1, -128) for shape in ([1, depth], [depth, 1])]
    append(model, "BATCH_MATMUL", operands, [1, 1], np.int8, 3e7)
    inputs = [np.full(shape, 127, np.int8) for shape in ([1, depth], [depth, 1])]
    assert_near(run(model, inputs, tmp_path, pipeline)[0], 255 * 255 * depth, 3e7)


@pipelines
def test_results_far_past_their_range_saturate(tmp_path, pipeline):
    model = ModelWriter()
    x = np.array([-32768, -20000, -300, -1, 0, 1, 777, 32767] * 4, np.int16)
    source, real = model.input([32], np.int16, 1), x.astype(np.float64)
    append(model, "QUANTIZE", [source], [32], np.int16, 2.0**-20)
    append(model, "QUANTIZE", [source], [32], np.int32, 2.0**-17, 5)
    append(model, "MUL", [source, source], [32], np.int16, 0.1)
    append(model, "SUB", [source, model.constant(0 * x, 1)], [32], np.int16, 2.0**-20)
    for bias_type in np.int32, np.int64:
        weights = model.constant(np.full((1, 1), 127, np.int8), 1)
        operands = [source, weights, model.constant(np.zeros(1, bias_type), 1)]
        append(model, "FULLY_CONNECTED", operands, [32, 1], np.int16, 2.0**-12)
    append(model, "SUM", [source, model.constant(np.zeros(1, np.int32))], [], np.int16, 2.0**-14)
    expected = [real * 2**20, real * 2**17 + 5, real**2 * 10, real * 2**20]
    expected += [real[:, None] * 127 * 2**12] * 2 + [real.sum() * 2**14]
    for result, wanted in zip(run(model, [x], tmp_path, pipeline), expected, strict=True):
        assert_near(result, wanted, 1)


def test_an_int8_addition_that_would_wrap_is_refused(tmp_path):
    model = ModelWriter()
    source = model.input([4], np.int8, 1)
    append(model, "ADD", [source, source], [4], np.int8, 2.0**-24)
    path = model.write(tmp_path / "model.tflite")
    assert "too fine" in harness.tenon("opt", path, "--pass", "check-nn", status=1).stderr


def state(model, *description):
    index = model.tensor(*description)
    model.graph.tensors[index].isVariable = True
    return index


@pipelines
def test_an_svdf_with_a_full_state(tmp_path, pipeline):
    model, rank, scale = ModelWriter(), 4, 5e7
    operands = [
        model.input([1, 2], np.int8, 1),
        model.constant(np.full((rank, 2), 127, np.int8), 1),
        model.constant(np.full((rank, 1), 32767, np.int16), 1),
        model.constant(np.zeros(1, np.int32), 1),
        state(model, [1, rank], np.int16, 1),
    ]
    options = {"rank": rank, "fusedActivationFunction": RELU}
    append(model, "SVDF", operands, [1, 1], np.int8, scale, **options)
    [result] = run(model, [np.full((1, 2), 127, np.int8)], tmp_path, pipeline)
    assert_near(result, rank * 2 * 127 * 127 * 32767, scale)


@pipelines
def test_an_lstm_whose_gates_are_wide_open(tmp_path, pipeline):
    model, depth = ModelWriter(), 70000
    filters = [model.constant(np.full((1, n), 127, np.int8), 1e-4) for n in [depth] * 4 + [1] * 4]
    biases = [model.constant(np.zeros(1, np.int32), 1e-6) for _ in range(4)]
    states = [state(model, [1, 1], np.int8, 1 / 128), state(model, [1, 1], np.int16, 2**-12)]
    source = model.input([1, 1, depth], np.int8, 0.01, -128)
    operands = [source, *filters, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1]
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    append(model, name, operands, [1, 1, 1], np.int8, 1 / 128, fusedActivationFunction=TANH)
    [result] = run(model, [np.full((1, 1, depth), 127, np.int8)], tmp_path, pipeline)
    assert_near(result, np.tanh(1), 1 / 128)
