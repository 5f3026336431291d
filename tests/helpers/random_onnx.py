"""Seeded ONNX graphs over images, in which each step takes any earlier tensor."""

import numpy as np
import onnx
import onnx_models
from onnx import helper, numpy_helper


class RandomModel:
    def __init__(self, seed, is_symbolic=False):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        shape = [self.between(1, 2), self.between(1, 6), self.between(3, 9), self.between(3, 9)]
        self.inputs = {"x": onnx_models.floats(*shape, seed=seed)}
        self.stated = ["n", shape[1], "h", "w"] if is_symbolic else shape
        self.shapes = {"x": shape}

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def reals(self, *shape, low=-1):
        return self.constant(self.rng.uniform(low, 1, shape).astype("float32"))

    def add(self, operator, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def model(self, outputs):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.stated)
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", [x], outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])

    def grow(self, count, steps=None):
        for _ in range(count):
            x = self.pick(*list(self.shapes)[-3:])
            name = self.pick(*(steps or STEPS))(self, x, self.shapes[x][1])
            peer = onnx_models.session(self.model([name]).SerializeToString())
            self.shapes[name] = list(peer.run(None, self.inputs)[0].shape)
        return self.model(list(self.shapes)[1:][-3:])


def window(graph):
    taps = [graph.between(1, 3), graph.between(1, 3)]
    before = [graph.between(0, size - 1) for size in taps]
    pads = before + [size - 1 - pad for size, pad in zip(taps, before, strict=True)]
    return {"kernel_shape": taps, "pads": pads, "strides": [graph.pick(1, 1, 2), graph.pick(1, 2)]}


def convolution(graph, x, channels):
    groups, attributes = graph.pick(1, 1, channels), window(graph)
    count = groups * graph.between(1, 3 if groups > 1 else 9)
    weights = graph.reals(count, channels // groups, *attributes["kernel_shape"])
    return graph.add(
        "Conv", x, weights, graph.pick("", graph.reals(count)), group=groups, **attributes
    )


def transposed_convolution(graph, x, channels):
    weights = graph.reals(channels, graph.between(1, 3), 2, 3)
    return graph.add("ConvTranspose", x, weights, strides=[2, graph.pick(1, 2)], pads=[0, 1, 1, 0])


def pool(graph, x, _):
    attributes = {**window(graph), "ceil_mode": graph.pick(0, 1)}
    if graph.pick(True, False):
        return graph.add("MaxPool", x, **attributes)
    return graph.add("AveragePool", x, count_include_pad=graph.pick(0, 1), **attributes)


def batch_norm(graph, x, channels):
    numbers = [graph.reals(channels, low=low) for low in (-1, -1, -1, 0.5)]
    return graph.add("BatchNormalization", x, *numbers)


def activation(graph, x, _):
    return graph.add(
        graph.pick("Relu", "Sigmoid", "Tanh", "HardSwish", "Gelu", "LeakyRelu", "Elu"), x
    )


def arithmetic(graph, x, channels):
    other = graph.pick(graph.reals(), graph.reals(channels, 1, 1), graph.add("Sin", x))
    return graph.add(graph.pick("Add", "Sub", "Mul", "Max"), *graph.pick((x, other), (other, x)))


def reduction(graph, x, _):
    axes = graph.constant(graph.pick([1], [2, 3], [-1], [0, 2]))
    return graph.add(
        "Sub", x, graph.add(graph.pick("ReduceMean", "ReduceMax", "ReduceL2"), x, axes)
    )


def softmax(graph, x, _):
    return graph.add(graph.pick("Softmax", "LogSoftmax"), x, axis=graph.between(1, 3))


def product(graph, x, channels):
    last = graph.add("Transpose", x, perm=[0, 2, 3, 1])
    result = graph.add("MatMul", last, graph.reals(channels, graph.between(1, 20)))
    return graph.add("Transpose", result, perm=graph.pick([0, 3, 1, 2], [0, 3, 2, 1]))


def join(graph, x, _):
    return graph.add("Concat", x, graph.add("Neg", x), axis=graph.between(1, 3))


def pad(graph, x, _):
    pads = graph.constant([0, 0, graph.between(0, 2), 1, 0, 0, 0, graph.between(0, 2)])
    return graph.add("Pad", x, pads, mode=graph.pick("constant", "edge"))


def part(graph, x, _):
    bounds = graph.pick((0, 2**63 - 1, 2), (-1, -(2**63), -1), (-2, 100, 1), (0, 3, 1))
    start, end, step = (graph.constant([number]) for number in bounds)
    return graph.add("Slice", x, start, end, graph.constant([graph.between(1, 3)]), step)


def resize(graph, x, _):
    scales = graph.constant(np.array([1, 1, 2, graph.pick(1, 2)], "float32"))
    return graph.add("Resize", x, "", scales, mode=graph.pick("nearest", "linear"))


def flatten_and_back(graph, x, _):
    flat = graph.add("Reshape", x, graph.constant([0, 0, -1]))
    return graph.add("Reshape", graph.add("CumSum", flat, graph.constant(1)), graph.add("Shape", x))


STEPS = [
    *(convolution, convolution, transposed_convolution, pool, batch_norm, activation, arithmetic),
    *(reduction, softmax, product, join, pad, part, resize, flatten_and_back),
]
