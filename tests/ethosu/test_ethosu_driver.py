"""Models from Vela as C, against recording_driver.c and an arena that follows Vela's own plan."""

import json
import os
import random
from pathlib import Path

import harness
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ethosu_streams import rewritten, small_payload, with_arena_plan, with_residual
from tflite_models import ModelWriter

DRIVER = Path(__file__).with_name("recording_driver.c")


def digest(total, data):
    data = np.frombuffer(bytes(data), np.uint8).astype(np.uint32)
    powers = np.cumprod(np.r_[1, np.full(len(data), 31)].astype(np.uint32), dtype=np.uint32)
    terms = data * np.arange(1, len(data) + 1, dtype=np.uint32) * powers[-2::-1]
    return (total * int(powers[-1]) + int(terms.sum(dtype=np.uint32))) % 2**32


class Vela:
    """Runs a model in NumPy, with what the stand-in does in the NPU's place."""

    def __init__(self, path):
        self.path, self.model = path, schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        self.graph = self.model.subgraphs[0]
        [plan] = [each for each in self.model.metadata if each.name == b"OfflineMemoryAllocation"]
        self.offsets = np.frombuffer(bytes(self.model.buffers[plan.buffer].data), "<i4")[3:]
        self.calls = [op for op in self.graph.operators if self.code(op).customCode]
        self.variables = [i for i, tensor in enumerate(self.graph.tensors) if tensor.isVariable]
        self.values = {index: self.zeros(index) for index in self.variables}
        for index in self.variables:
            if self.values[index].dtype == np.int8:
                self.values[index][...] = self.graph.tensors[index].quantization.zeroPoint[0]

    def code(self, operator):
        return self.model.operatorCodes[operator.opcodeIndex]

    def zeros(self, index):
        tensor = self.graph.tensors[index]
        types = {schema.TensorType.INT8: np.int8, schema.TensorType.INT16: np.int16}
        return np.zeros(tensor.shape, types.get(tensor.type, np.uint8))

    def constant(self, index):
        return self.model.buffers[self.graph.tensors[index].buffer].data

    def run(self, inputs):
        self.values.update(zip(self.graph.inputs, inputs, strict=True))
        for op in self.graph.operators:
            if op in self.calls:
                self.run_npu(op)
            elif self.code(op).builtinCode == schema.BuiltinOperator.TRANSPOSE:
                order = np.frombuffer(bytes(self.constant(op.inputs[1])), "<i4")
                self.values[op.outputs[0]] = self.values[op.inputs[0]].transpose(order)
            else:
                assert self.code(op).builtinCode == schema.BuiltinOperator.ADD  # of scale 1
                total = sum(self.values[index].astype(int) for index in op.inputs)
                self.values[op.outputs[0]] = total.clip(-128, 127).astype(np.int8)
        return self.values[self.graph.outputs[0]]

    def run_npu(self, op):
        total = digest(digest(0, self.constant(op.inputs[0])), self.constant(op.inputs[1]))
        for index in op.inputs[4:]:
            total = digest(total, self.values[index].tobytes())
        for index in [*op.outputs, *(each for each in op.inputs if each in self.variables)]:
            like = self.zeros(index)
            places = (np.arange(like.nbytes) + self.offsets[index] + total).astype(np.uint32)
            filled = (places * np.uint32(2654435761) >> 24).astype(np.uint8)
            self.values[index] = filled.view(like.dtype).reshape(like.shape)

    def driver_flags(self, folder, has_fast_scratch=False, fails=False):
        rows = [
            f"{{{call}, {self.offsets[index]}, {self.zeros(index).nbytes}}}"
            for call, op in enumerate(self.calls)
            for index in op.inputs[4:]
        ]
        scratch, fast = (self.zeros(index).nbytes for index in self.calls[0].inputs[2:4])
        (folder / "inputs.c").write_text(
            "#include <stddef.h>\n"
            f"const size_t kInputs[][3] = {{{', '.join(rows)}}}, kInputCount = {len(rows)};\n"
            f"const size_t kCalls = {len(self.calls)}, kScratchBytes = {scratch};\n"
            f"const size_t kFastScratchBytes = {fast * has_fast_scratch};\n"
            f"const int kFails = {int(fails)};\n"
        )
        return ["--set", f"c.sources={json.dumps([str(DRIVER), str(folder / 'inputs.c')])}"]

    def check(self, folder, *flags, steps=1, has_fast_scratch=False):
        rng = np.random.default_rng(0)
        shapes = [self.zeros(index).shape for index in self.graph.inputs]
        inputs = [rng.integers(-128, 128, (steps, *shape), np.int8) for shape in shapes]
        expected = np.stack([self.run(step) for step in zip(*inputs, strict=True)])
        flags += (*self.driver_flags(folder, has_fast_scratch), "--sequence")
        np.testing.assert_array_equal(harness.run(self.path, inputs, *flags)[0], expected)


def stored(name):
    return harness.data(f"ethos-u/{name}/{name.split('.')[0]}_vela.tflite")


def random_model(seed, path):
    """NPU operators of one or two inputs and outputs, in four slots of an arena, and additions."""
    rng, writer = random.Random(seed), ModelWriter()
    constants = writer.constant(np.arange(1024).astype(np.uint8))
    scratch = writer.tensor([4096], np.uint8)
    payload = writer.constant(np.array(small_payload(4), "<u4").view(np.uint8))
    slots = {writer.input([1024], np.int8, 1.0): slot for slot in rng.sample(range(4), 2)}

    def results(count):
        made = {writer.tensor([1024], np.int8, 1.0): slot for slot in rng.sample(range(4), count)}
        slots.update(made)
        return list(made)

    for step in range(8):
        newest, other = list(slots)[-1], rng.choice(list(slots))
        if step % 7 != 0 and rng.random() < 0.3:
            writer.operator("ADD", [newest, other], results(1))
            continue
        operands = [newest, other] if slots[newest] != slots[other] else [newest]
        inputs = [payload, constants, scratch, scratch, *operands]
        writer.custom_operator("ethos-u", inputs, results(rng.choice([1, 2])), bytes([1, 4, 1]))
    writer.graph.outputs = [list(slots)[-1]]
    offsets = [-1, 0, -1, *(1024 * slot for slot in slots.values())]
    return with_arena_plan(writer, offsets, path)


def pools(path, folder, *flags):
    harness.tenon("build", path, "-o", folder / "out", "-p", "cortex-m55", *flags)
    manifest = json.loads((folder / "out/manifest.json").read_text())
    return {pool["name"]: pool["bytes"] for pool in manifest["pools"]}


@pytest.mark.parametrize(
    "flags",
    [
        ["-p", "cortex-m55", "--round-trip"],
        ["-p", "mcu", "--set", "plan-pools.place_io=false"],
        ["-p", "mcu", "--set", "plan-pools.preserve_inputs=true"],
    ],
)
def test_a_cpu_operator_between_two_calls(tmp_path, flags):
    Vela(with_residual(tmp_path / "model.tflite")).check(tmp_path, *flags, steps=2)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_SEEDS", "4"))))
def test_random_graphs_of_calls(tmp_path, seed):
    Vela(random_model(seed, tmp_path / "model.tflite")).check(tmp_path, "-p", "mcu", steps=2)


@pytest.mark.parametrize(
    "name,pipeline", [("kws.u55", "cortex-m55"), ("dtln.u65", "mcu"), ("mobilenet_v2.u65", "mcu")]
)
def test_stored_models(tmp_path, name, pipeline):
    Vela(stored(name)).check(tmp_path, "-p", pipeline, steps=2, has_fast_scratch="u65" in name)


def test_tensors_lie_in_the_scratch_at_velas_offsets(tmp_path):
    vela = Vela(stored("strww.u55"))
    scratch = vela.zeros(vela.calls[0].inputs[2]).nbytes
    assert pools(vela.path, tmp_path)["workspace"] == -(-scratch // 32) * 32
    header = (tmp_path / "out/model.h").read_text()
    assert f"INPUT_0_OFFSET {vela.offsets[vela.graph.inputs[0]]}\n" in header
    assert f"OUTPUT_0_OFFSET {vela.offsets[vela.graph.outputs[0]]}\n" in header


def test_fast_scratch_takes_the_pool_that_is_named(tmp_path):
    pipeline = tmp_path / "board.toml"
    pipeline.write_text(
        'extends = "cortex-m55"\n[[info.pools]]\nname = "dram"\n[[info.pools]]\nname = "sram"\n'
        '[set]\n"call-ethos-u.fast_pool" = "sram"\n'
    )
    harness.tenon("build", stored("kws.u65"), "-o", tmp_path / "out", "-p", pipeline)
    header = (tmp_path / "out/model.h").read_text()
    assert "SRAM_BYTES 22080\n" in header and "DRAM_BYTES 512\n" in header


def test_the_self_test_takes_its_answers_from_the_model_before_vela(tmp_path):
    original = harness.data("models/kws/model.tflite")
    pools(stored("kws.u55"), tmp_path, "--set", f"record-answers.reference={original}")
    harness.tenon("build", original, "-p", "mcu", "-o", tmp_path / "cpu")
    test = "test/model_self_test.c"
    assert (tmp_path / "out" / test).read_text() == (tmp_path / "cpu" / test).read_text()


def test_what_cannot_run_says_why(tmp_path):
    vela = Vela(with_residual(tmp_path / "model.tflite"))
    inputs = harness.input_flags([np.zeros(1024, np.int8)], tmp_path)
    for flags, message in [
        (["-p", "mcu", *vela.driver_flags(tmp_path, fails=True)], "the Ethos-U driver failed"),
        (["-p", "cortex-m55"], "QEMU has no Ethos-U"),
        (["-p", "host"], "build it with -p cortex-m55"),
    ]:
        assert message in harness.tenon("run", vela.path, *inputs, *flags, status=1).stderr


def test_a_damaged_model_is_refused(tmp_path):
    build = ["build", tmp_path / "model.tflite", "-p", "cortex-m55", "-o", tmp_path / "out"]
    model = Vela(with_residual(tmp_path / "model.tflite")).model
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[0].inputs[2]].shape = [2048]
    rewritten(model, tmp_path / "model.tflite")
    assert "byte offset" in harness.tenon(*build, status=1).stderr
    model.metadata = []
    rewritten(model, tmp_path / "model.tflite")
    assert "OfflineMemoryAllocation" in harness.tenon(*build, status=1).stderr
