"""Refusals of models, and LiteRT, which works out shapes where TFLite Micro trusts the file."""

import harness
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def error_of(model, folder, *arguments):
    path = model.write(folder / "model.tflite")
    message = harness.tenon("build", path, "-o", folder / "out", *arguments, status=1).stderr
    assert not (folder / "out").exists()
    assert "model.tflite" in message
    return message


def run_on_litert(model, inputs):
    """Gives the first output, from the reference kernels."""
    interpreter = Interpreter(
        model_content=model.serialize(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def check_against_litert(model, inputs, folder):
    path = model.write(folder / "model.tflite")
    [result] = harness.run(path, inputs, "--round-trip", pipeline="interpret")
    np.testing.assert_allclose(result, run_on_litert(model, inputs), 1e-5, 1e-5, strict=True)
