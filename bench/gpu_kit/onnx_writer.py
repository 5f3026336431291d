"""Writes ONNX files with nothing but NumPy. Layers are spelt as PyTorch's exporter spells them."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .cases import Array

ELEMENT_TYPES = {"float32": 1, "int8": 3, "int32": 6, "int64": 7}
OPSET = 17

Attribute = int | float | list[int]


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    """A protocol buffer, from the numbers that onnx.proto gives its fields, and their values."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        elif isinstance(value, float):
            parts += [varint(number << 3 | 5), struct.pack("<f", value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, list):
        return message((1, name), (20, 7), *((8, item) for item in value))
    kind, field = (1, 2) if isinstance(value, float) else (2, 3)
    return message((1, name), (20, kind), (field, value))


class OnnxWriter:
    """A tensor is its name. An array in its place becomes a weight."""

    def __init__(self) -> None:
        self.graph: list[tuple[int, bytes]] = []

    def input(self, name: str, like: Array, shape: Sequence[int | str] = ()) -> str:
        axes = [message((1 if isinstance(each, int) else 2, each)) for each in shape or like.shape]
        extents = message(*((1, axis) for axis in axes))
        tensor_type = message((1, ELEMENT_TYPES[like.dtype.name]), (2, extents))
        self.graph.append((11, message((1, name), (2, message((1, tensor_type))))))
        return name

    def weight(self, array: Array) -> str:
        name, kind = f"w{len(self.graph)}", ELEMENT_TYPES[array.dtype.name]
        extents = [(1, extent) for extent in array.shape]
        self.graph.append((5, message(*extents, (2, kind), (8, name), (9, array.tobytes()))))
        return name

    def node(self, operator: str, *operands: str | Array, **attributes: Attribute) -> str:
        inputs = [(1, each if isinstance(each, str) else self.weight(each)) for each in operands]
        settings = [(5, attribute(*each)) for each in attributes.items()]
        result = f"t{len(self.graph)}"
        self.graph.append((1, message(*inputs, (2, result), (4, operator), *settings)))
        return result

    def save(self, folder: Path, *outputs: str) -> Path:
        graph = message((2, "kit"), *self.graph, *((12, message((1, name))) for name in outputs))
        (folder / "model.onnx").write_bytes(message((1, 8), (8, message((2, OPSET))), (7, graph)))
        return folder / "model.onnx"


def scalar(value: float) -> Array:
    return np.array(value, np.float32)


class OnnxLayers(OnnxWriter):
    def add(self, x: str, y: str) -> str:
        return self.node("Add", x, y)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def gelu(self, x: str) -> str:
        erf = self.node("Erf", self.node("Div", x, scalar(math.sqrt(2))))
        return self.node("Mul", self.node("Mul", x, self.node("Add", erf, scalar(1))), scalar(0.5))

    def look_up(self, table: Array, indices: str) -> str:
        return self.node("Gather", table, indices)

    def dense(self, x: str, weights: Array, bias: Array) -> str:
        return self.node("Add", bias, self.node("MatMul", x, weights.T))

    def normalize(self, x: str, scale: Array, bias: Array) -> str:
        return self.node("LayerNormalization", x, scale, bias, epsilon=1e-12)

    def bias_of_mask(self, mask: str) -> str:
        kept = self.node("Cast", self.node("Unsqueeze", mask, np.array([1, 2])), to=1)
        return self.node("Mul", self.node("Sub", scalar(1), kept), scalar(-10000))

    def attend(self, q: str, k: str, v: str, bias: str, heads: int, size: int) -> str:
        def by_head(x: str, order: list[int]) -> str:
            split = self.node("Reshape", x, np.array([0, 0, heads, size]))
            return self.node("Transpose", split, perm=order)

        scores = self.node("MatMul", by_head(q, [0, 2, 1, 3]), by_head(k, [0, 2, 3, 1]))
        scores = self.add(self.node("Div", scores, scalar(math.sqrt(size))), bias)
        mixed = self.node("MatMul", self.node("Softmax", scores), by_head(v, [0, 2, 1, 3]))
        by_token = self.node("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.node("Reshape", by_token, np.array([0, 0, heads * size]))

    def convolve(self, x: str, weights: Array, bias: Array, stride: int) -> str:
        pads = [weights.shape[-1] // 2] * 4
        return self.node("Conv", x, weights, bias, pads=pads, strides=[stride] * 2)

    def max_pool(self, x: str) -> str:
        return self.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])

    def mean_of_pixels(self, x: str) -> str:
        return self.node("Flatten", self.node("GlobalAveragePool", x))
