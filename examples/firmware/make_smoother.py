"""Writes smoother.tflite: a running average of four probabilities, which it keeps as state."""

import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests" / "helpers"))

from tflite_models import ModelWriter  # noqa: E402

CLASSES = 4
RATE = 0.5


def make_model() -> ModelWriter:
    model = ModelWriter()
    latest = model.input([CLASSES], np.float32, name="latest")
    old, change, step = (model.tensor([CLASSES], np.float32) for _ in range(3))
    new = model.tensor([CLASSES], np.float32, name="average")
    handle = model.handle("average")
    model.operator("READ_VARIABLE", [handle], [old])
    model.operator("SUB", [latest, old], [change])
    model.operator("MUL", [change, model.constant(np.array([RATE], np.float32))], [step])
    model.operator("ADD", [old, step], [new])
    model.operator("ASSIGN_VARIABLE", [handle, new], [])
    model.graph.outputs = [new]
    return model


if __name__ == "__main__":
    make_model().write(HERE / "smoother.tflite")
