"""Seeded loop programs, mapped to threads, against Python running the same text.

TENON_SEEDS sets how many.
"""

import itertools
import os
import random
import textwrap
from types import SimpleNamespace

import harness
import numpy as np
import pytest
from scheduling import check

PYTHON_T = SimpleNamespace(
    grid=lambda *extents: itertools.product(*map(range, extents)), max=max, min=min
)


class Program:
    """X is the input and Y the output; U and V are matrices too; P and Q hold a row's scalar."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.rows = self.rng.choice([1, 3, 8])
        self.columns = self.rng.choice([5, 8, 36, 301, 520])
        self.matrices, self.scalars = ["X"], []
        self.lines = []
        for _ in range(self.rng.randint(1, 5)):
            self.rng.choice([self.elementwise, self.elementwise, self.reduction])()
        self.elementwise("Y")

    def element(self, name):
        """Mostly the loop's own element, which lets nests fuse."""
        rows = [f"{self.rows - 1} - i", "0", "T.max(i - 1, 0)", *["i"] * 12]
        columns = [f"{self.columns - 1} - j", "0", f"(j + 1) % {self.columns}", *["j"] * 12]
        return f"{name}[{self.rng.choice(rows)}, {self.rng.choice(columns)}]"

    def value(self):
        a, b = (self.element(self.rng.choice(self.matrices)) for _ in range(2))
        if self.scalars and self.rng.random() < 0.5:
            b = f"{self.rng.choice(self.scalars)}[{self.rng.choice(['i', 'i', 'i', '0'])}]"
        return self.rng.choice([f"{a} + {b}", f"{a} - {b}", f"T.max({a}, {b}) + j"])

    def grid(self):
        forms = [f"i, j in T.grid({self.rows}, {self.columns})"] * 3
        return f"for {self.rng.choice([*forms, f'j, i in T.grid({self.columns}, {self.rows})'])}:"

    def elementwise(self, name=None):
        name = name or self.rng.choice("UVY")
        is_defined = name in self.matrices
        target = self.element(name) if is_defined and self.rng.random() < 0.3 else f"{name}[i, j]"
        guard = "if X[i, j] > 0: " if is_defined and self.rng.random() < 0.2 else ""
        self.lines += [self.grid(), f"    {guard}{target} = ({self.value()}) % 1000"]
        self.matrices += [] if is_defined else [name]

    def reduction(self):
        name = self.rng.choice("PQ")
        own = f"{name}[i]"
        fold = self.rng.choice(["{} + {}", "T.max({}, {})", "T.min({}, {})", "{1} - {0}"])
        update = f"{own} = {fold.format(own, f'({self.value()}) % 100')}"
        self.lines.append(f"for i in range({self.rows}):")
        if name not in self.scalars or self.rng.random() < 0.7:
            self.lines.append(f"    {own} = X[i, 0]")
        start = self.rng.choice([0, 0, 1, 6])
        self.lines += [f"    for j in range({start}, {self.columns}):", f"        {update}"]
        self.scalars += [] if name in self.scalars else [name]

    def text(self):
        matrix = f'(({self.rows}, {self.columns}), "int32")'
        head = [f"{name} = T.alloc_buffer{matrix}" for name in "UV"]
        head += [f'{name} = T.alloc_buffer(({self.rows},), "int32")' for name in "PQ"]
        body = textwrap.indent("\n".join(head + self.lines), "    ")
        return f"def main(X: T.Buffer{matrix}, Y: T.Buffer{matrix}):\n{body}\n"

    def result(self, x):
        arrays = {name: np.zeros_like(x if name in "UVY" else x[:, 0]) for name in "UVYPQ"}
        exec("\n".join(self.lines), {"T": PYTHON_T, "X": x, **arrays})
        return arrays["Y"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENON_SEEDS", "30"))))
def test_mapping_keeps_the_result(seed, tmp_path):
    program = Program(seed)
    x = np.random.default_rng(seed).integers(-99, 100, (program.rows, program.columns), np.int32)
    check(harness.script(tmp_path, program.text()), [x], program.result(x))
