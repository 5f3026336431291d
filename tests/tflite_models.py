"""Writes small .tflite models, and runs them on TensorFlow Lite Micro for expected values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)

OPTION_TABLES = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "SOFTMAX": "SoftmaxOptions",
}


class ModelWriter:
    """A model of one subgraph. Tensors are referred to by index; nothing is validated."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes = []

    def tensor(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        scale: ArrayLike | None = None,
        zero_point: int = 0,
        axis: int = 0,
        name: str | None = None,
    ) -> int:
        """Adds an activation. Several scales run along `axis`."""
        index = len(self.graph.tensors)
        tensor = schema.TensorT()
        tensor.name = name or f"tensor_{index}"
        tensor.shape = [int(extent) for extent in shape]
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            scales = np.atleast_1d(np.asarray(scale, np.float32))
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scales
            tensor.quantization.zeroPoint = np.full(len(scales), zero_point, np.int64)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return index

    def input(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        scale: float | None = None,
        zero_point: int = 0,
        name: str | None = None,
    ) -> int:
        index = self.tensor(shape, dtype, scale, zero_point, name=name)
        self.graph.inputs.append(index)
        return index

    def constant(
        self, values: Array, scale: ArrayLike | None = None, zero_point: int = 0, axis: int = 0
    ) -> int:
        index = self.tensor(values.shape, values.dtype, scale, zero_point, axis)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def operator(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], **options: float
    ) -> None:
        """Appends a builtin operator. Options carry the schema's names, such as `strideW`."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        if name in OPTION_TABLES:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, OPTION_TABLES[name])
            operator.builtinOptions = getattr(schema, OPTION_TABLES[name] + "T")(**options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def custom_operator(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], options: bytes = b""
    ) -> None:
        self.operator("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = name
        self.graph.operators[-1].customOptions = np.frombuffer(options, np.uint8)

    def serialize(self) -> bytes:
        """With no outputs set, the model returns those of its last operator."""
        if not self.graph.outputs and self.graph.operators:
            self.graph.outputs = list(self.graph.operators[-1].outputs)
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def write(self, path: Path) -> Path:
        path.write_bytes(self.serialize())
        return path


def window_positions(extent: int, taps: int, stride: int, dilation: int, padding: int) -> int:
    """The output extent of a sliding window along one axis."""
    if padding == SAME:
        return -(-extent // stride)
    return (extent - (taps - 1) * dilation - 1) // stride + 1


def run_on_tflite_micro(model: Path, inputs: Sequence[Array], outputs: int = 1) -> list[Array]:
    # Imported here so that writing a model does not need the package.
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model.read_bytes(), arena_size=1 << 24)
    for index, values in enumerate(inputs):
        interpreter.set_input(values, index)
    interpreter.invoke()
    return [np.array(interpreter.get_output(index)) for index in range(outputs)]
