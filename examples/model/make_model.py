"""Writes model.tflite, an int8 network that tells which way stripes run, and input.npy.

The weights are derived, not trained. A convolution measures the change of brightness along four
directions; stripes run along the direction in which it changes least.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests" / "helpers"))

from tflite_models import RELU, VALID, ModelWriter  # noqa: E402

SIDE = 16
# Each class, with one step along its stripes as (down, right).
DIRECTIONS = {"horizontal": (0, 1), "vertical": (1, 0), "falling": (1, 1), "rising": (-1, 1)}
UNIT_SCALE = 1 / 127


def stripes(direction: str, seed: int) -> NDArray[np.int8]:
    """A noisy picture of stripes, with a random period and phase."""
    random = np.random.RandomState(seed)
    down, right = DIRECTIONS[direction]
    rows, columns = np.mgrid[:SIDE, :SIDE]
    across = (rows * right - columns * down) / np.hypot(down, right)
    wave = np.sin(2 * np.pi * (across / random.uniform(5, 8) + random.uniform()))
    picture = 80 * wave + random.normal(0, 15, wave.shape)
    pixels: NDArray[np.int8] = np.clip(np.rint(picture), -128, 127).astype(np.int8)
    return pixels.reshape(1, SIDE, SIDE, 1)


def difference_filters() -> NDArray[np.int8]:
    """A difference and its negative for each direction: after RELU, they sum to its magnitude."""
    filters = np.zeros((len(DIRECTIONS), 2, 3, 3, 1), np.int8)
    for index, (down, right) in enumerate(DIRECTIONS.values()):
        filters[index, 0, 1 + down, 1 + right] = 127
        filters[index, 0, 1 - down, 1 - right] = -127
    filters[:, 1] = -filters[:, 0]
    return filters.reshape(-1, 3, 3, 1)


def make_model() -> ModelWriter:
    classes, channels, inner = len(DIRECTIONS), 2 * len(DIRECTIONS), SIDE - 2
    model = ModelWriter()
    picture = model.input([1, SIDE, SIDE, 1], np.int8, 1.0, name="picture")

    filters = model.constant(difference_filters(), UNIT_SCALE)
    no_bias = model.constant(np.zeros(channels, np.int32), UNIT_SCALE)
    changes = model.tensor([1, inner, inner, channels], np.int8, 1.0, -128, name="changes")
    window = {"padding": VALID, "strideH": 1, "strideW": 1}
    model.operator(
        "CONV_2D", [picture, filters, no_bias], [changes], fusedActivationFunction=RELU, **window
    )

    means = model.tensor([1, 1, 1, channels], np.int8, 1.0, -128, name="means")
    model.operator(
        "AVERAGE_POOL_2D", [changes], [means], filterHeight=inner, filterWidth=inner, **window
    )

    penalties = model.constant(-127 * np.eye(classes, dtype=np.int8).repeat(2, 1), UNIT_SCALE)
    scores = model.tensor([1, classes], np.int8, 1.0, 127, name="scores")
    model.operator("FULLY_CONNECTED", [means, penalties], [scores])

    probabilities = model.tensor([1, classes], np.int8, 1 / 256, -128, name="probabilities")
    model.operator("SOFTMAX", [scores], [probabilities], beta=0.1)
    return model


if __name__ == "__main__":
    make_model().write(HERE / "model.tflite")
    np.save(HERE / "input.npy", stripes("falling", seed=0))
