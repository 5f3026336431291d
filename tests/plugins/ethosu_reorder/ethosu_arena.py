"""Runs a model from Vela in one arena, by Vela's own plan, as TensorFlow Lite Micro would.

That is the reference for firmware and for rewritten models. Copies are real. A kernel computes no
layer: it writes bytes that depend on every byte that it reads, so that a lost one shows.
"""

import copy
import json
import math
from pathlib import Path

import harness
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ethosu_jobs import CONSTANTS, FAST_SCRATCH, SCRATCH, SHRAM, jobs_of, lacks_a_wait
from ethosu_streams import load
from tflite_micro.python.tflite_micro import runtime
from tflite_models import ModelWriter

DRIVER = Path(__file__).with_name("recording_driver.c")
TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items()}
BUILTINS = {number: name for name, number in vars(schema.BuiltinOperator).items()}


def mixed(values):
    values = (values ^ values >> 16) * np.uint32(0x9E3779B1)
    return (values ^ values >> 15) * np.uint32(0x85EBCA6B)


def digest(data):
    """Its weights are odd, so any one changed byte changes it."""
    weights = mixed(np.arange(len(data), dtype=np.uint32)) | 1
    return int(((data.astype(np.uint32) + 1) * weights).sum(dtype=np.uint32))


def bytes_from(seed, count):
    return (mixed(np.arange(count, dtype=np.uint32) + np.uint32(seed)) >> 24).astype(np.uint8)


def present(indices):
    return [] if indices is None else [int(index) for index in indices if index >= 0]


class VelaModel:
    def __init__(self, path):
        self.path, self.file = path, load(path)
        self.graph = self.file.subgraphs[0]
        [plan] = [each for each in self.file.metadata if each.name == b"OfflineMemoryAllocation"]
        self.offsets = self.data(plan).view("<i4")[3:].tolist()
        self.on_npu = [op for op in self.graph.operators if self.name(op) == "ethos-u"]
        self.jobs = {op: jobs_of(self.words(op)) for op in self.on_npu}

    def name(self, op):
        code = self.file.operatorCodes[op.opcodeIndex]
        builtin = BUILTINS[max(code.builtinCode, code.deprecatedBuiltinCode)]
        return code.customCode.decode() if builtin == "CUSTOM" else builtin

    def data(self, owner):
        data = self.file.buffers[owner.buffer].data
        return np.frombuffer(b"" if data is None else bytes(data), np.uint8)

    def constant(self, index):
        return self.data(self.graph.tensors[index])

    def computed(self, indices):
        """Those of the tensors that are neither constants nor handles, once each."""
        return [
            index
            for index in dict.fromkeys(present(indices))
            if not len(self.constant(index)) and TYPES[self.graph.tensors[index].type] != "resource"
        ]

    def words(self, op):
        return self.constant(op.inputs[0]).view("<u4").tolist()

    def initial(self, index):
        """What a variable like this tensor starts with."""
        tensor = self.graph.tensors[index]
        shape = () if tensor.shape is None else tuple(tensor.shape)
        is_offset = TYPES[tensor.type] == "int8" and tensor.quantization is not None
        points = tensor.quantization.zeroPoint if is_offset else None
        dtype = TYPES[tensor.type].replace("resource", "uint8")
        return np.full(shape, 0 if points is None else points[0], dtype)

    def place(self, index):
        return slice(self.offsets[index], self.offsets[index] + self.initial(index).nbytes)

    def random_inputs(self, runs):
        rng, found = np.random.default_rng(0), []
        for like in map(self.initial, self.graph.inputs):
            reach = 2 if like.dtype.kind == "f" else 128
            values = rng.uniform(
                0 if like.dtype.kind == "u" else -reach, reach, (runs, *like.shape)
            )
            found.append(values.astype(like.dtype))
        return found

    def carried_bytes(self):
        """How many bytes the NPU operators read that an earlier one left, and they do not list."""
        size = max(self.place(op.inputs[2]).stop for op in self.on_npu)
        writers, count = np.full(size, -1), 0
        for number, op in enumerate(self.on_npu):
            for index in op.inputs[4:]:
                writers[self.place(index)] = number
            for job in self.jobs[op]:
                for read in (each.addresses() for each in job.reads if each.region == SCRATCH):
                    unlisted = read[(writers[read] != number) & (writers[read] >= 0)]
                    count += len(unlisted)
                    writers[unlisted] = number
                if job.write.region == SCRATCH:
                    writers[job.write.addresses()] = number
        return count


class Arena:
    """Its CPU operators only scramble their inputs, which loses no difference."""

    def __init__(self, model, noise):
        self.model, tensors = model, model.graph.tensors
        planned = [index for index in range(len(tensors)) if model.offsets[index] >= 0]
        self.arena = bytes_from(noise, max(model.place(index).stop for index in planned))
        fast_bytes = max(math.prod(tensors[op.inputs[3]].shape) for op in model.on_npu)
        self.fast, self.shram = bytes_from(noise, fast_bytes), bytes_from(noise, 48 * 1024)
        self.unplanned = {}  # tensors that the plan leaves to the interpreter
        self.digests = []  # of what each operator's call has read
        for index, tensor in enumerate(tensors):
            if tensor.isVariable:
                self.write(index, model.initial(index))

    def bytes_of(self, index):
        if self.model.offsets[index] >= 0:
            return self.arena[self.model.place(index)]
        return self.unplanned.setdefault(index, bytes_from(0, self.model.initial(index).nbytes))

    def read(self, index):
        like = self.model.initial(index)
        return self.bytes_of(index).copy().view(like.dtype).reshape(like.shape)

    def write(self, index, values):
        self.bytes_of(index)[:] = np.frombuffer(values.tobytes(), np.uint8)

    def run_on_npu(self, op):
        regions = {
            CONSTANTS: self.model.constant(op.inputs[1]),
            SCRATCH: self.arena[self.model.place(op.inputs[2])],
            FAST_SCRATCH: self.fast,
            SHRAM: self.shram,
        }
        total = 0
        for job in self.model.jobs[op]:
            data = np.concatenate([regions[each.region][each.addresses()] for each in job.reads])
            targets = job.write.addresses()
            if not job.is_copy:
                seed = (job.settings + digest(data)) % 2**32
                data, total = bytes_from(seed, len(targets)), total + seed
            regions[job.write.region][targets] = data
        self.digests.append(total % 2**32)

    def run_on_cpu(self, op):
        inputs = self.model.computed(op.inputs)
        seed = digest(np.concatenate([self.arena[:0], *map(self.bytes_of, inputs)]))
        state = [index for index in inputs if self.model.graph.tensors[index].isVariable]
        for index in self.model.computed(op.outputs) + state:
            self.write(index, bytes_from(seed, len(self.bytes_of(index))))
        self.digests.append(seed)

    def run(self, inputs):
        """Inputs and outputs have a leading axis of runs."""
        graph, results = self.model.graph, []
        for values in zip(*inputs, strict=True):
            for index, value in zip(graph.inputs, values, strict=True):
                self.write(index, value)
            for op in graph.operators:
                (self.run_on_npu if op in self.model.on_npu else self.run_on_cpu)(op)
            results.append([self.read(index) for index in graph.outputs])
        return [np.stack(each) for each in zip(*results, strict=True)]


class ComputingArena(Arena):
    """TensorFlow Lite Micro computes each CPU operator, as a model of its own."""

    def __init__(self, model, noise):
        super().__init__(model, noise)
        self.interpreters, self.names, self.resources = {}, {}, {}
        for graph in model.file.subgraphs[1:]:  # what CALL_ONCE runs
            names = {}
            for op in graph.operators:
                if model.name(op) == "VAR_HANDLE":
                    names[op.outputs[0]] = op.builtinOptions.sharedName
                else:
                    self.resources[names[op.inputs[0]]] = model.data(graph.tensors[op.inputs[1]])

    def interpreter_for(self, op, inputs):
        if op not in self.interpreters:
            file, writer, alone = self.model.file, ModelWriter(), copy.copy(op)
            used = sorted({*present(op.inputs), *present(op.outputs), *present(op.intermediates)})
            numbers = {index: number for number, index in enumerate(used)} | {-1: -1}
            for role in ("inputs", "outputs", "intermediates"):
                if (indices := getattr(op, role)) is not None:
                    setattr(alone, role, [numbers[index] for index in indices])
            writer.model.operatorCodes = [file.operatorCodes[op.opcodeIndex]]
            writer.model.buffers, alone.opcodeIndex = file.buffers, 0
            writer.graph.tensors = [self.model.graph.tensors[index] for index in used]
            writer.graph.operators, writer.graph.inputs = [alone], [numbers[i] for i in inputs]
            self.interpreters[op] = runtime.Interpreter.from_bytes(
                writer.serialize(), arena_size=1 << 21
            )
        return self.interpreters[op]

    def run_on_cpu(self, op):
        model, name = self.model, self.model.name(op)
        if name == "VAR_HANDLE":
            self.names[op.outputs[0]] = op.builtinOptions.sharedName
        elif name == "READ_VARIABLE":
            unset = model.initial(op.outputs[0])
            self.write(op.outputs[0], self.resources.get(self.names[op.inputs[0]], unset))
        elif name == "ASSIGN_VARIABLE":
            self.resources[self.names[op.inputs[0]]] = self.read(op.inputs[1])
        elif name != "CALL_ONCE":
            # The interpreter keeps the operator's variables itself.
            inputs = [i for i in model.computed(op.inputs) if not model.graph.tensors[i].isVariable]
            interpreter = self.interpreter_for(op, inputs)
            for number, index in enumerate(inputs):
                interpreter.set_input(self.read(index), number)
            interpreter.invoke()
            for number, index in enumerate(op.outputs):
                self.write(index, np.array(interpreter.get_output(number)))


def assert_same_results(original, rewritten, runs=2):
    """The arenas start from different noise, so that no unwritten byte can agree by luck."""
    before, after = Arena(VelaModel(original), 1), Arena(VelaModel(rewritten), 2)
    inputs = before.model.random_inputs(runs)
    expected, found = ([each.tobytes() for each in arena.run(inputs)] for arena in (before, after))
    assert after.digests == before.digests, "an operator reads other bytes"
    assert found == expected, "the outputs differ"
    for op, jobs in after.model.jobs.items():
        assert not lacks_a_wait(after.model.words(op), jobs)


def driver_flags(model, digests, folder):
    """Links recording_driver.c, with this model's jobs and the digests that it must find."""
    words, firsts = [], []
    for jobs in model.jobs.values():
        firsts.append(len(words))
        for job in jobs:
            runs = [[each.region, *run] for each in (*job.reads, job.write) for run in each.runs]
            written = len(job.write.runs)
            words += [1 if job.is_copy else 2, job.settings, len(runs) - written, written]
            words += np.ravel(runs).tolist()
        words.append(0)
    commands = [digest(model.constant(op.inputs[0])) for op in model.on_npu]
    totals = [(each + commands[call % len(commands)]) % 2**32 for call, each in enumerate(digests)]
    tables = {"kJobs": words, "kFirstJobs": firsts, "kDigests": totals}
    lines = [
        "#include <stdint.h>",
        f"const uint32_t kOperators = {len(firsts)}, kCalls = {len(totals)};",
    ]
    lines += [f"const uint32_t {k}[] = {{{', '.join(map(str, v))}}};" for k, v in tables.items()]
    (folder / "jobs.c").write_text("\n".join(lines) + "\n")
    return ["--set", f"c.sources={json.dumps([str(DRIVER), str(folder / 'jobs.c')])}"]


def assert_firmware_is_right(path, folder, *flags, runs=3):
    model = VelaModel(path)
    arena, inputs = ComputingArena(model, 1), model.random_inputs(runs)
    expected = arena.run(inputs)
    flags += (*driver_flags(model, arena.digests, folder), "--sequence")
    found = harness.run(path, inputs, *flags, outputs=len(expected))
    for result, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
