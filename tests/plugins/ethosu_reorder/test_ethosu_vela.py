"""Graphs with CPU operators in the middle, through the release of Vela in requirements.txt.

TENON_SEEDS sets how many random ones each NPU gets. With --junitxml, each tells what it covered.
"""

import os
import re

import harness
import pytest
from ethosu_arena import VelaModel, assert_firmware_is_right, assert_same_results
from vela_graphs import TARGETS, Network, compile_with_vela, has_any_operators, random_vela_model

SEEDS = range(int(os.environ.get("TENON_SEEDS", "12")))
# It may leave a CPU operator an input of the wrong shape, or assign a variable before CALL_ONCE.
FAULTS_OF_VELA = (
    r"t\d+ = nn\..*|gives the shape .* but the file stores"
    r"|CALL_ONCE with variables that are used before it"
)


def for_u55(graph, folder):
    source = graph.model.write(folder / "model.tflite")
    return compile_with_vela(source, "ethos-u55-128", TARGETS["u55"][1], "Shared_Sram")


def is_rewritten_rightly(path, folder):
    """Whether it is rewritten at all. It fails if that is done wrongly."""
    harness.tenon(
        "build", path, "-p", "ethos-u", "-o", folder / "out", warns=harness.maybe("stays as it is")
    )
    assert_same_results(path, folder / "out/model.tflite")
    return (folder / "out/model.tflite").read_bytes() != path.read_bytes()


@pytest.mark.parametrize("npu", TARGETS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs_lose_no_byte(tmp_path, record_property, seed, npu):
    path = random_vela_model(seed, npu, tmp_path)
    record_property("carried_bytes", VelaModel(path).carried_bytes())
    record_property("is_rewritten", is_rewritten_rightly(path, tmp_path))
    try:
        harness.tenon("build", path, "-p", "mcu", "-o", tmp_path / "firmware")
    except AssertionError as failure:
        refusal = re.search(FAULTS_OF_VELA, str(failure))
        if not refusal or not has_any_operators(seed):
            raise
        pytest.skip(f"Vela's output is refused: {refusal[0]}")
    assert_firmware_is_right(path, tmp_path, "-p", "mcu")


def test_a_skip_around_three_operators(tmp_path):
    """The skip is in no list, and lies where the second operator's copies would gain most."""
    graph = Network(0)
    x = skip = graph.conv(graph.input((1, 16, 16, 16)), 32, 1)
    for widths in [(32,), (96, 48, 48)]:
        for channels in widths:
            x = graph.conv(x, channels, 3)
        x = graph.on_cpu(x)
    graph.add(x, skip)
    path = for_u55(graph, tmp_path)
    assert VelaModel(path).carried_bytes() == skip.size
    assert is_rewritten_rightly(path, tmp_path)
    assert_firmware_is_right(path, tmp_path, "-p", "cortex-m55")
    assert_firmware_is_right(tmp_path / "out/model.tflite", tmp_path, "-p", "mcu")


@pytest.mark.parametrize("batch", [1, 2])
def test_an_lstm_keeps_its_states(tmp_path, batch):
    graph = Network(1)
    steps = graph.on_cpu(graph.conv(graph.input((1, 2 * batch, 2, 8)), 8))
    graph.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", graph.reshaped(steps, (batch, 4, 8)))
    path = for_u55(graph, tmp_path)
    model = VelaModel(path)
    assert any(model.graph.tensors[index].isVariable for index in model.on_npu[-1].outputs)
    assert_firmware_is_right(path, tmp_path, "-p", "mcu")


def test_call_once_counts_although_vela_puts_it_behind_a_read(tmp_path):
    graph = Network(2)
    x = graph.input((1, 1, 1, 16))
    handle = graph.resource(x, is_initialized=True)
    past = graph.emit("READ_VARIABLE", [handle], x.shape, x.quantization)
    y = graph.add(past, x)
    graph.append(
        "ASSIGN_VARIABLE", [handle, graph.emit("QUANTIZE", [y], x.shape, x.quantization)], []
    )
    graph.model.graph.outputs = [y.index]
    path = for_u55(graph, tmp_path)
    model = VelaModel(path)
    names = list(map(model.name, model.graph.operators))
    assert names.index("READ_VARIABLE") < names.index("CALL_ONCE")
    assert_firmware_is_right(path, tmp_path, "-p", "mcu")


def test_a_plan_from_before_vela_is_refused(tmp_path):
    """Vela writes no plan if there is one, though its commands follow its own."""
    graph = Network(3)
    graph.conv(graph.on_cpu(graph.conv(graph.conv(graph.input((1, 8, 8, 8))))))
    source = graph.model.write(tmp_path / "model.tflite")
    harness.tenon("build", source, "-p", "pack", "-o", tmp_path / "packed")
    source = tmp_path / "packed/model.tflite"
    path = compile_with_vela(source, "ethos-u55-128", TARGETS["u55"][1], "Shared_Sram")
    for pipeline in ("mcu", "ethos-u"):
        done = harness.tenon("build", path, "-p", pipeline, "-o", tmp_path / "out", status=1)
        assert "a plan that its input already had" in done.stderr
