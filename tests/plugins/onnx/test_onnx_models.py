"""Public models agree with ONNX Runtime."""

import json

import harness
import numpy as np
import onnx
import onnx_models
import pytest

STATE = {
    "silero_vad": {"stateN": "state"},
    "dtln_1": {"tf_op_layer_stack_2": "input_3"},
    "gtcrn_simple": {f"{name}_cache_out": f"{name}_cache" for name in ("conv", "tra", "inter")},
}


def model_and_inputs(name, seed=0):
    listed = json.loads(harness.data("onnx/models.json").read_text())
    (entry,) = [each for each in listed if each["name"] == name]
    rng = np.random.default_rng(seed)
    return harness.data(f"onnx/{entry['path']}"), {
        key: rng.uniform(*form["range"], form["shape"]).astype(form["dtype"])
        for key, form in entry["inputs"].items()
    }


@pytest.mark.parametrize("name", ["mnist", "yunet_n_320", "silero_vad"])
def test_floats(name):
    onnx_models.check(*model_and_inputs(name))


@pytest.mark.parametrize("name", STATE)
def test_fifty_steps_with_tied_state(tmp_path, name):
    path, carried = model_and_inputs(name)
    tied = STATE[name]
    signal = next(iter(carried))
    carried |= {key: np.zeros_like(carried[key]) for key in tied.values()}
    frames = np.stack([model_and_inputs(name, step)[1][signal] for step in range(50)])
    peer = onnx_models.session(path)
    expected = []
    for frame in frames:
        result, *states = peer.run([peer.get_outputs()[0].name, *tied], {**carried, signal: frame})
        carried |= dict(zip(tied.values(), states, strict=True))
        expected.append(result)

    settings = {
        "state": ",".join(f"{output}={key}" for output, key in tied.items()),
        "shapes": ",".join(
            f"{k}={'x'.join(map(str, x.shape))}" for k, x in carried.items() if x.ndim
        ),
        **({"values": "sr=16000"} if "sr" in carried else {}),
    }
    flags = [
        word for key, value in settings.items() for word in ("--set", f"specialize.{key}={value}")
    ]
    harness.tenon("build", path, "-p", "mcu", "-o", tmp_path / "built", *flags)
    actual = harness.run(tmp_path / "built", [frames], "--sequence")
    onnx_models.assert_close(actual, [np.stack(expected)], 1e-3)


@pytest.mark.parametrize(
    "name", ["tiny_kws", "tiny_resnet", "tiny_vww", "tiny_ad", "micro_kws_qoperator"]
)
def test_each_quantized_layer_is_within_one_step(tmp_path, name):
    """Each layer is fed the peer's integers, so that no earlier step counts against it."""
    path, inputs = model_and_inputs(name)
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    layers = [
        node
        for node in model.graph.node
        if node.op_type.startswith(("Quantize", "QLinear")) and node.input[0] not in weights
    ]
    names = [node.output[0] for node in layers]
    del model.graph.output[:]
    for each in names:
        onnx_models.with_output(model, each)
    expected = onnx_models.session(model.SerializeToString()).run(None, inputs)

    for node, value, output in zip(layers, expected, model.graph.output, strict=True):
        code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(output.name, code, value.shape))
        node.output[0] = output.name = f"{output.name}/own"
    inputs |= dict(zip(names, expected, strict=True))
    actual = harness.run(onnx_models.save(tmp_path, model), inputs, outputs=len(names))
    for layer, given, wanted in zip(names, actual, expected, strict=True):
        assert np.abs(given.astype(int) - wanted).max() <= 1, layer
