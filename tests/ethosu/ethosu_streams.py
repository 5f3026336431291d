"""Reads, edits and writes the command streams of .tflite models, with no help from tenon."""

import flatbuffers
import numpy as np
import tflite_models
from ai_edge_litert import schema_py_generated as schema

LONG = 0x4000
CONV, DEPTHWISE, COPY, COPY_WAIT, KERNEL_WAIT = 2, 3, 0x10, 0x11, 0x12
COPY_TARGET, WEIGHT_BASE, SCALE_BASE = LONG | 0x31, LONG | 0x20, LONG | 0x22
COPY_REGISTERS = {0x130, 0x131, LONG | 0x30, COPY_TARGET, LONG | 0x32}
HEADER_WORDS = 8


def load(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def payload_tensors(model):
    graph = model.subgraphs[0]
    codes = model.operatorCodes
    return [
        graph.tensors[op.inputs[0]]
        for op in graph.operators
        if codes[op.opcodeIndex].customCode == b"ethos-u"
    ]


def payloads(model):
    return [
        np.frombuffer(bytes(model.buffers[tensor.buffer].data), "<u4").tolist()
        for tensor in payload_tensors(model)
    ]


def save(model, words, path):
    """Writes the model with another payload for its first NPU operator."""
    tensor = payload_tensors(model)[0]
    model.buffers[tensor.buffer].data = np.array(words, "<u4").view(np.uint8)
    tensor.shape = [4 * len(words)]
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


def commands(words):
    """Position, code and value of each."""
    position = HEADER_WORDS
    while position < len(words):
        code, value = words[position] & 0xFFFF, words[position] >> 16
        yield position, code, (value << 32 | words[position + 1] if code & LONG else value)
        position += 2 if code & LONG else 1


def operations(words):
    """Each operation and wait, with the registers that it uses."""
    registers, found = {}, []
    for _, code, value in commands(words):
        if code >= 0x100:
            registers[code] = value
            continue
        used = {k: v for k, v in registers.items() if (k in COPY_REGISTERS) == (code == COPY)}
        if code not in (CONV, DEPTHWISE):
            used = {k: v for k, v in used.items() if k not in (WEIGHT_BASE, SCALE_BASE)}
        found.append((code, value, {} if code in (COPY_WAIT, KERNEL_WAIT, 0) else used))
    return found


def without(words, position):
    shorter = words[:position] + words[position + 1 :]
    shorter[HEADER_WORDS - 1] -= 1 << 16
    return shorter


def small_payload(layers):
    """For a U55: 1x1 convolutions from address 0 to 1024 and back, with weights at 2048."""
    words = []

    def emit(code, value=0):
        words.extend([code, value] if code & LONG else [code | value << 16])

    for code in (0x10F, 0x11F, 0x128, 0x129, 0x131):
        emit(code, 1)
    for code in (0x10A, 0x10B, 0x10C, 0x11A, 0x11B, 0x11C, 0x111, 0x112):
        emit(code, 7)
    for code, value in ((0x104, 15), (0x113, 15), (0x120, 0), (0x121, 0), (0x130, 0)):
        emit(code, value)
    for code, value in ((0x04, 16), (0x05, 128), (0x14, 16), (0x15, 128), (0x21, 96), (0x23, 160)):
        emit(LONG | code, value)
    for index in range(layers):
        for code, value in ((0x30, 256 * index), (0x31, 2048), (0x32, 256)):
            emit(LONG | code, value)
        if index:
            emit(KERNEL_WAIT)
        emit(COPY)
        for code, value in (
            (0, index % 2 * 1024),
            (0x10, ~index % 2 * 1024),
            (0x20, 2048),
            (0x22, 2144),
        ):
            emit(LONG | code, value)
        emit(COPY_WAIT)
        emit(CONV)
    emit(0, 0xFFFF)
    return [
        0x31504F43,
        1 | 0x10 << 16,
        7 | 24 << 8,
        0x10060000,
        5,
        5,
        5,
        2 | len(words) << 16,
        *words,
    ]


def rewritten(model, path):
    writer = tflite_models.ModelWriter()
    writer.model, writer.graph = model, model.subgraphs[0]
    return writer.write(path)


def with_residual(path):
    """The small model, but the first NPU operator's input is needed again, by the addition."""
    model = load(small_model(path))
    graph = model.subgraphs[0]
    graph.inputs = [graph.inputs[0]]
    graph.operators[1].inputs = [graph.operators[0].outputs[0], graph.inputs[0]]
    return rewritten(model, path)


def small_model(path, scratch_bytes=2816):
    """Two NPU operators with an addition between them. The tensor at 2304 outlives the first."""
    writer = tflite_models.ModelWriter()
    constants = writer.constant(np.arange(1024).astype(np.uint8))
    scratch = writer.tensor([scratch_bytes], np.uint8)
    x, bystander = writer.input([1024], np.int8, 1.0), writer.input([256], np.int8, 1.0)
    a, b, y = (writer.tensor([1024], np.int8, 1.0) for _ in range(3))

    def npu(source, target):
        payload = writer.constant(np.array(small_payload(4), "<u4").view(np.uint8))
        inputs = [payload, constants, scratch, scratch, source]
        writer.custom_operator("ethos-u", inputs, [target], bytes([1, 4, 1]))

    npu(x, a)
    writer.operator("ADD", [a, bystander], [b])
    npu(b, y)
    return with_arena_plan(writer, [-1, 0, 0, 2304, 0, 0, 0, -1, -1], path)


def with_arena_plan(writer, offsets, path):
    plan = writer.constant(np.array([0, 1, len(offsets), *offsets], "<i4"))
    entry = schema.MetadataT()
    entry.name, entry.buffer = "OfflineMemoryAllocation", writer.graph.tensors.pop(plan).buffer
    writer.model.metadata = [entry]
    return writer.write(path)
