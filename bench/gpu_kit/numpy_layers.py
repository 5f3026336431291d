"""The networks' layers in NumPy, which gives the expected values."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .cases import Array


def softmax(x: Array) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def windows(x: Array, size: int, stride: int, padding: float) -> Array:
    """By batch, channel, row and column, and then within the window."""
    padded = np.pad(x, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2, constant_values=padding)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


class NumpyLayers:
    def add(self, x: Array, y: Array) -> Any:
        return x + y

    def relu(self, x: Array) -> Any:
        return np.maximum(x, 0)

    def gelu(self, x: Array) -> Any:
        return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2

    def look_up(self, table: Array, indices: Array) -> Any:
        return table[indices]

    def dense(self, x: Array, weights: Array, bias: Array) -> Any:
        return x @ weights.T + bias

    def normalize(self, x: Array, scale: Array, bias: Array) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-12) * scale + bias

    def bias_of_mask(self, mask: Array) -> Any:
        return (1.0 - mask[:, None, None, :]) * -10000

    def attend(self, q: Array, k: Array, v: Array, bias: Array, heads: int, size: int) -> Any:
        shape = q.shape
        q, k, v = (x.reshape(*shape[:2], heads, size).swapaxes(1, 2) for x in (q, k, v))
        shares = softmax(q @ k.swapaxes(2, 3) / math.sqrt(size) + bias)
        return (shares @ v).swapaxes(1, 2).reshape(shape)

    def convolve(self, x: Array, weights: Array, bias: Array, stride: int) -> Any:
        taps = windows(x, weights.shape[-1], stride, 0)
        return np.moveaxis(np.tensordot(taps, weights, ([1, 4, 5], [1, 2, 3])) + bias, 3, 1)

    def max_pool(self, x: Array) -> Any:
        return windows(x, 3, 2, -np.inf).max((4, 5))

    def mean_of_pixels(self, x: Array) -> Any:
        return x.mean((2, 3))
