"""MiniLM-L6 and ResNet-18 with seeded random weights, since the real ones are too large to travel.

Each is written once, over layers that NumPy, the ONNX writer and PyTorch each provide.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .cases import Array


@dataclass
class Network:
    inputs: dict[str, Array]
    weights: dict[str, Array]
    forward: Callable[..., Any]  # takes the layers, the weights by name, and then the inputs


class Weights:
    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)
        self.all: dict[str, Array] = {}

    def normal(self, *shape: int) -> Array:
        return self.generator.standard_normal(shape, np.float32)

    def add_layer(self, name: str, *shape: int, gain: float = 1) -> None:
        """Its results are about as large as its inputs, times the gain."""
        self.all[name] = self.normal(*shape) * np.float32(gain / np.sqrt(np.prod(shape[1:])))
        self.all[f"{name}.bias"] = self.normal(shape[0]) / 10

    def add_norm(self, name: str, width: int) -> None:
        self.all[name], self.all[f"{name}.bias"] = (
            1 + self.normal(width) / 10,
            self.normal(width) / 10,
        )


def minilm(tokens: int = 128, depth: int = 6, heads: int = 12, words: int = 30522) -> Network:
    size, width, made = 32, 32 * heads, Weights()
    made.all |= {"words": made.normal(words, width), "places": made.normal(512, width)}
    made.add_norm("norm", width)
    for layer in range(depth):
        for name in ("query", "key", "value", "mix"):
            made.add_layer(f"{layer}.{name}", width, width)
        made.add_layer(f"{layer}.up", 4 * width, width)
        made.add_layer(f"{layer}.down", width, 4 * width)
        made.add_norm(f"{layer}.norm1", width)
        made.add_norm(f"{layer}.norm2", width)

    def forward(layers: Any, w: dict[str, Any], ids: Any, places: Any, mask: Any) -> Any:
        def dense(name: str, x: Any) -> Any:
            return layers.dense(x, w[name], w[f"{name}.bias"])

        def norm(name: str, x: Any, other: Any) -> Any:
            return layers.normalize(layers.add(x, other), w[name], w[f"{name}.bias"])

        x = norm("norm", layers.look_up(w["words"], ids), layers.look_up(w["places"], places))
        bias = layers.bias_of_mask(mask)
        for layer in range(depth):
            q, k, v = (dense(f"{layer}.{name}", x) for name in ("query", "key", "value"))
            mixed = dense(f"{layer}.mix", layers.attend(q, k, v, bias, heads, size))
            x = norm(f"{layer}.norm1", mixed, x)
            wide = layers.gelu(dense(f"{layer}.up", x))
            x = norm(f"{layer}.norm2", dense(f"{layer}.down", wide), x)
        return x

    places = np.arange(tokens)[np.newaxis]
    ids, mask = made.generator.integers(0, words, (1, tokens)), places < tokens * 3 // 4
    return Network({"ids": ids, "places": places, "mask": mask.astype(np.int64)}, made.all, forward)


def resnet18(size: int = 224, width: int = 64) -> Network:
    """Its batch norms are folded into the convolutions, as an export does."""
    made, strides, channels = Weights(), [1, 1, 2, 1, 2, 1, 2, 1], width
    made.add_layer("stem", width, 3, 7, 7)
    for block, stride in enumerate(strides):
        made.add_layer(f"{block}.first", channels * stride, channels, 3, 3, gain=1.4)
        made.add_layer(f"{block}.second", channels * stride, channels * stride, 3, 3, gain=0.7)
        if stride != 1:
            made.add_layer(f"{block}.skip", channels * stride, channels, 1, 1)
        channels *= stride
    made.add_layer("classes", 1000, channels)

    def forward(layers: Any, w: dict[str, Any], image: Any) -> Any:
        def convolve(name: str, x: Any, stride: int) -> Any:
            return layers.convolve(x, w[name], w[f"{name}.bias"], stride)

        x = layers.max_pool(layers.relu(convolve("stem", image, 2)))
        for block, stride in enumerate(strides):
            y = convolve(f"{block}.second", layers.relu(convolve(f"{block}.first", x, stride)), 1)
            x = layers.relu(
                layers.add(y, x if stride == 1 else convolve(f"{block}.skip", x, stride))
            )
        return layers.dense(layers.mean_of_pixels(x), w["classes"], w["classes.bias"])

    return Network({"image": made.normal(1, 3, size, size)}, made.all, forward)


NETWORKS: dict[str, Callable[[], Network]] = {"minilm": minilm, "resnet18": resnet18}
