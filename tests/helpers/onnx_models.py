"""ONNX models from text, and what ONNX Runtime makes of them."""

import harness
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=20, **weights):
    """A graph in ONNX's own syntax, and maybe functions after it."""
    domains = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{domains}]>\n{text}")
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def save(folder, model):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def write(folder, text, opset=20, **weights):
    return save(folder, parse(text, opset, **weights))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype("float32")


def session(path):
    """Runs each operator as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def assert_close(actual, expected, tolerance=1e-4):
    """Floats may differ by a part of the output's norm."""
    for given, wanted in zip(actual, expected, strict=True):
        assert (given.dtype, given.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            assert np.linalg.norm(given - wanted) <= tolerance * np.linalg.norm(wanted) + 1e-6
        else:
            np.testing.assert_array_equal(given, wanted)


def check(path, inputs, *args, program=None, tolerance=1e-4, **options):
    """tenon agrees with ONNX Runtime. `program` is what tenon runs, if that is not the model."""
    expected = session(path).run(None, inputs)
    actual = harness.run(program or path, inputs, *args, outputs=len(expected), **options)
    assert_close(actual, expected, tolerance)


def with_output(model, name):
    model.graph.output.append(onnx.ValueInfoProto(name=name))
    return model
