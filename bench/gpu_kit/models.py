"""Whole models that are made on the spot, against NumPy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from .cases import Case, Check, random
from .networks import NETWORKS, Network, minilm, resnet18
from .numpy_layers import NumpyLayers
from .onnx_writer import OnnxLayers, OnnxWriter

TOLERANCES = {"float32": 1e-3, "float16": 3e-2}


def network_case(
    make: Callable[[], Network], precision: str, folder: Path, is_symbolic: bool = False
) -> Case:
    network, model = make(), OnnxLayers()
    shape = ("batch", "tokens") if is_symbolic else ()
    names = [model.input(name, like, shape) for name, like in network.inputs.items()]
    program = model.save(folder, network.forward(model, network.weights, *names))
    inputs = list(network.inputs.values())
    expected = network.forward(NumpyLayers(), network.weights, *inputs).astype(np.float32)
    flags = [] if precision == "float32" else [f"--set=specialize.precision={precision}"]
    return Case(program, inputs, expected, TOLERANCES[precision], flags, is_built_first=is_symbolic)


def accumulator(folder: Path) -> Case:
    """Adds x * w to its state, and gives that. Its weights are large enough to lie in a file."""
    terms, w = random("float32", 4, 20_000), (np.arange(20_000) % 7).astype(np.float32)
    model = OnnxWriter()
    x, old = model.input("x", w), model.input("old", w)
    new = model.node("Add", model.node("Mul", x, w), old)
    program = model.save(folder, model.node("Identity", new), new)
    flags = [f"--set=specialize.state={new}=old"]
    return Case(program, [terms], (terms * w).cumsum(axis=0), 1e-5, flags, ["--sequence"])


def checks(precision: str) -> list[Check]:
    tiny = {"minilm": partial(minilm, 9, 1, 2, 100), "resnet18": partial(resnet18, 32, 4)}
    listed = [Check("models/state", accumulator)]
    for each in dict.fromkeys(["float32", precision]):
        for name, make in NETWORKS.items():
            listed += [
                Check(f"models/tiny_{name}_{each}", partial(network_case, tiny[name], each)),
                Check(f"models/{name}_{each}", partial(network_case, make, each), is_small=False),
            ]
    symbolic = partial(network_case, is_symbolic=True)
    return listed + [
        Check("models/tiny_minilm_symbolic", partial(symbolic, tiny["minilm"], "float32")),
        Check("models/minilm_symbolic", partial(symbolic, partial(minilm, 77), "float32"), False),
    ]
