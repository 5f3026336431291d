"""Models that carry tenon's plan, run by TensorFlow Lite Micro itself."""

import re

import harness
import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime
from tflite_models import ModelWriter

MODELS = "ad01 hello_world kws micro_speech person_detect resnet8 resnet8_float strww vww"


def run_and_measure(path, capfd):
    """The output for a seeded input, and the bytes of the arena's head and of all of it."""
    interpreter = runtime.Interpreter.from_bytes(path.read_bytes(), arena_size=1 << 22)
    details = interpreter.get_input_details(0)
    values = np.random.default_rng(0).uniform(-100, 100, details["shape"])
    interpreter.set_input(values.astype(details["dtype"]), 0)
    interpreter.invoke()
    interpreter.print_allocations()
    printed = "".join(capfd.readouterr())
    head, total = (
        int(re.search(rf"allocation {part} (\d+)", printed)[1]) for part in ("head", "total")
    )
    return np.array(interpreter.get_output(0)), head, total


@pytest.mark.parametrize("name", MODELS.split())
def test_outputs_are_equal_and_the_arena_is_no_larger(tmp_path, capfd, name):
    (original,) = harness.data(f"models/{name}").glob("*.tflite")
    metrics = harness.metrics("build", original, "-p", "pack", "-o", tmp_path / "once")
    harness.tenon(
        "build", tmp_path / "once" / "model.tflite", "-p", "pack", "-o", tmp_path / "twice"
    )
    expected, head_before, total_before = run_and_measure(original, capfd)
    for planned in ("once", "twice"):
        output, head, total = run_and_measure(tmp_path / planned / "model.tflite", capfd)
        np.testing.assert_array_equal(output, expected)
        assert metrics["pack.height"] <= head <= head_before and total <= total_before
    if name == "vww":
        assert (head_before, head) == (73728, 55296)


@pytest.mark.parametrize("where", ["the main subgraph", "another subgraph"])
def test_a_model_from_vela_gets_no_other_plan(tmp_path, where):
    writer = ModelWriter()
    main = writer.graph
    writer.operator("RELU", [writer.input([16], np.int8, 1.0)], [writer.tensor([16], np.int8, 1.0)])
    if where == "another subgraph":
        writer.graph = writer.subgraph()
    writer.custom_operator("ethos-u", [], [writer.tensor([16], np.int8, 1.0)])
    writer.graph = main
    path = writer.write(tmp_path / "model.tflite")
    done = harness.tenon("build", path, "-p", "pack", "-o", tmp_path / "out", status=1)
    assert "Vela's own arena plan" in done.stderr
    assert not (tmp_path / "out").exists()
