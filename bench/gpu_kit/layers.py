"""Single layers, against NumPy. To add one, write a function that gives a Case, and list it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .cases import Case, Check, random, relax
from .numpy_layers import NumpyLayers, softmax
from .onnx_writer import OnnxWriter
from .products import SUMS, exact_product


def convolution(dtype: str, size: int, inputs: int, outputs: int, folder: Path) -> Case:
    x, w = random(dtype, 2, inputs, size, size + 2), random(dtype, outputs, inputs, 3, 3)
    options = f"strides=2, padding=1, data_layout='NCHW', out_dtype='{SUMS[dtype]}'"
    body = f"return R.nn.conv2d(x, w, {options})"
    sums = NumpyLayers().convolve(x.astype(np.float64), w.astype(np.float64), np.zeros(outputs), 2)
    tolerance = 0 if dtype == "int8" else 1e-4
    return Case(relax(folder, body, x=x, w=w), [x, w], sums.astype(SUMS[dtype]), tolerance)


def quantized_convolution(size: int, inputs: int, outputs: int, folder: Path) -> Case:
    """The padding is the input's zero point. tenon rounds twice, so it may be a step away."""
    x, w = random("int8", 1, inputs, size, size + 2), random("int8", outputs, inputs, 3, 3)
    bias, scale = random("int32", outputs) * 100, np.float32(400 * np.sqrt(inputs))
    one, zero = np.array(1, np.float32), np.array(0, np.int8)
    quantization: list[Any] = [one, zero - 7, w, one, zero, np.array(scale), zero + 3, bias]
    model = OnnxWriter()
    y = model.node("QLinearConv", model.input("x", x), *quantization, pads=[1] * 4, strides=[2, 2])
    sums = NumpyLayers().convolve(x + 7.0, w.astype(np.float64), bias, 2)
    expected = np.clip(np.rint(sums / scale) + 3, -128, 127).astype(np.int8)
    return Case(model.save(folder, y), [x], expected, 1)


def attention(dtype: str, tokens: int, heads: int, size: int, folder: Path) -> Case:
    q, k, v = (random(dtype, 2, tokens, heads, size, seed=seed) for seed in range(3))
    query, key, value = (each.reshape(2, tokens, -1).astype(np.float64) for each in (q, k, v))
    expected = NumpyLayers().attend(query, key, value, np.zeros(1), heads, size).reshape(q.shape)
    program = relax(folder, "return R.nn.attention(q, k, v)", q=q, k=k, v=v)
    return Case(program, [q, k, v], expected.astype(dtype), 1e-2 if dtype == "float16" else 1e-4)


def gemv(dtype: str, depth: int, columns: int, folder: Path) -> Case:
    x, w = random(dtype, 1, depth), random(dtype, depth, columns)
    program = relax(folder, "return R.matmul(x, w, 'float32')", x=x, w=w)
    return Case(program, [x, w], exact_product(x, w).astype(np.float32), 1e-4)


def whole_sum(dtype: str, rows: int, columns: int, folder: Path) -> Case:
    """Small whole numbers, whose sum is exact in any order. So one term that is lost shows."""
    x = (random("int8", rows, columns) % 3 + 1).astype(dtype)
    expected = np.array(x.sum(dtype=np.float64), dtype)
    return Case(relax(folder, "return R.sum(x)", x=x), [x], expected)


def row_softmax(rows: int, length: int, folder: Path) -> Case:
    x = random("float32", rows, length)
    program = relax(folder, "return R.nn.softmax(x, axis=-1)", x=x)
    return Case(program, [x], softmax(x.astype(np.float64)).astype(np.float32), 1e-4)


def elementwise(folder: Path) -> Case:
    a, b = random("float16", 7, 301), random("float16", 7, 301, seed=1)
    program = relax(folder, "return R.multiply(R.nn.relu(R.subtract(a, b)), a)", a=a, b=b)
    return Case(program, [a, b], np.maximum(a - b, 0) * a, 1e-3)


ON_CPU = """@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scan(x: T.Buffer((5000,), "int32"), y: T.Buffer((5000,), "int32")):
        T.func_attr({"target": T.target("llvm")})
        y[0] = x[0]
        for i in range(1, 5000):
            y[i] = y[i - 1] + x[i]

    @R.function
    def main(x: R.Tensor((5000,), "int32")):
        sums = R.call_tir(Module.scan, (R.multiply(x, x),), R.Tensor((5000,), "int32"))
        return R.subtract(sums, x)
"""


def function_on_cpu(folder: Path) -> Case:
    """It reads one kernel's results, and the next kernel reads its own."""
    x = random("int32", 5000)
    (folder / "program.py").write_text(ON_CPU)
    return Case(folder / "program.py", [x], (x * x).cumsum(dtype=np.int32) - x)


SMALL: dict[str, Callable[[Path], Case]] = {
    "convolution_float32": partial(convolution, "float32", 9, 16, 24),
    "convolution_float16": partial(convolution, "float16", 9, 16, 24),
    "convolution_int8": partial(convolution, "int8", 9, 16, 24),
    "convolution_quantized": partial(quantized_convolution, 13, 16, 24),
    "attention_float32": partial(attention, "float32", 19, 2, 32),
    "attention_float16": partial(attention, "float16", 19, 2, 32),
    "gemv_float32": partial(gemv, "float32", 1030, 70),
    "sum_float32": partial(whole_sum, "float32", 101, 333),
    "sum_int32": partial(whole_sum, "int32", 101, 333),
    "softmax_short": partial(row_softmax, 37, 6),
    "softmax_long": partial(row_softmax, 2, 16388),
    "elementwise": elementwise,
    "function_on_cpu": function_on_cpu,
}
LARGE = {
    "convolution_float32": partial(convolution, "float32", 56, 64, 128),
    "convolution_float16": partial(convolution, "float16", 56, 64, 128),
    "convolution_quantized": partial(quantized_convolution, 56, 64, 128),
    "attention_float32": partial(attention, "float32", 333, 12, 32),
    "attention_float16": partial(attention, "float16", 515, 8, 64),
    "gemv_float16": partial(gemv, "float16", 4096, 4096),
    "sum_float32": partial(whole_sum, "float32", 2049, 2051),
}
CHECKS = [Check(f"layers/{name}", make) for name, make in SMALL.items()]
CHECKS += [Check(f"layers/large_{name}", make, is_small=False) for name, make in LARGE.items()]
