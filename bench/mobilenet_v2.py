"""Writes an int8 MobileNet v2 for 224x224 images, with seeded random weights.

Usage: mobilenet_v2.py MODEL.tflite. The layers are those of Sandler et al., 2018, at width 1.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/helpers"))

from tflite_models import NONE, RELU6, SAME, ModelWriter  # noqa: E402

# Expansion, output channels, repeats, and the first one's stride.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
CLASSES = 1000
WEIGHT_DEVIATION = 40


@dataclass
class Image:
    index: int
    side: int
    channels: int
    scale: float


class Network:
    def __init__(self) -> None:
        self.model = ModelWriter()
        self.random = np.random.RandomState(0)

    def image(self, side: int, channels: int, activation: int) -> Image:
        scale = 6 / 255 if activation == RELU6 else self.random.uniform(0.05, 0.09)
        zero = -128 if activation == RELU6 else self.random.randint(-20, 20)
        index = self.model.tensor([1, side, side, channels], np.int8, scale, zero)
        return Image(index, side, channels, scale)

    def weights(self, x: Image, shape: list[int], axis: int) -> list[int]:
        """A filter and a bias, scaled so that activations neither die out nor saturate."""
        values = self.random.normal(0, WEIGHT_DEVIATION, shape).clip(-127, 127).astype(np.int8)
        channels = shape[axis]
        gains = self.random.uniform(0.8, 1.6, channels) / np.sqrt(values.size / channels)
        scales = (gains / WEIGHT_DEVIATION).astype(np.float32)
        bias_scales = scales * np.float32(x.scale)
        bias = (self.random.normal(0, 0.3, channels) / bias_scales).astype(np.int32)
        return [
            self.model.constant(values, scales, axis=axis),
            self.model.constant(bias, bias_scales),
        ]

    def convolve(
        self, x: Image, channels: int | None, taps: int, stride: int, activation: int
    ) -> Image:
        """Depthwise, if `channels` is None."""
        y = self.image(-(-x.side // stride), channels or x.channels, activation)
        options = {"padding": SAME, "strideH": stride, "strideW": stride}
        options["fusedActivationFunction"] = activation
        if channels is None:
            inputs = [x.index, *self.weights(x, [1, taps, taps, x.channels], 3)]
            self.model.operator(
                "DEPTHWISE_CONV_2D", inputs, [y.index], depthMultiplier=1, **options
            )
        else:
            inputs = [x.index, *self.weights(x, [channels, taps, taps, x.channels], 0)]
            self.model.operator("CONV_2D", inputs, [y.index], **options)
        return y

    def block(self, x: Image, expansion: int, channels: int, stride: int) -> Image:
        y = x if expansion == 1 else self.convolve(x, expansion * x.channels, 1, 1, RELU6)
        y = self.convolve(self.convolve(y, None, 3, stride, RELU6), channels, 1, 1, NONE)
        if stride != 1 or channels != x.channels:
            return y
        total = self.image(y.side, channels, NONE)
        self.model.operator("ADD", [x.index, y.index], [total.index])
        return total


def mobilenet_v2(side: int = 224) -> ModelWriter:
    network = Network()
    model = network.model
    x = Image(model.input([1, side, side, 3], np.int8, 1 / 64), side, 3, 1 / 64)
    x = network.convolve(x, 32, 3, 2, RELU6)
    for expansion, channels, repeats, stride in STAGES:
        for repeat in range(repeats):
            x = network.block(x, expansion, channels, stride if repeat == 0 else 1)
    x = network.convolve(x, 1280, 1, 1, RELU6)
    means = model.tensor([1, x.channels], np.int8, x.scale, -128)
    model.operator("MEAN", [x.index, model.constant(np.array([1, 2], np.int32))], [means])
    scores = model.tensor([1, CLASSES], np.int8, 0.07, 0)
    classifier = network.weights(x, [CLASSES, x.channels], 0)
    model.operator("FULLY_CONNECTED", [means, *classifier], [scores])
    probabilities = model.tensor([1, CLASSES], np.int8, 1 / 256, -128)
    model.operator("SOFTMAX", [scores], [probabilities], beta=1.0)
    return model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    mobilenet_v2().write(Path(sys.argv[1]))
