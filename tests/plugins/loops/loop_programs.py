"""Seeded programs of loops whose bounds, marks and storage are as awkward as the language allows.

Every access is in bounds and reads only what was written, so each program has one meaning: that of
running its loops in order. Its marks may well be wrong.
"""

import random
import textwrap

import numpy as np

SIZE = 640
ORIGIN = 40  # counters may be negative
INPUTS = {"B": "int8", "U": "uint8", "H": "int16", "I": "int32", "F": "float32"}
OUTPUT_TYPES = ["int8", "uint8", "int16", "int32", "int32", "int64", "float32", "float32"]


def indented(lines):
    return ["    " + line for line in lines]


class Nest:
    """One or two loops that write one output. `is_plain` keeps to what TVM also defines."""

    def __init__(self, rng, number, dtype, is_plain):
        self.rng, self.dtype, self.is_plain = rng, dtype, is_plain
        self.output, self.scratch, self.limits = f"Y{number}", f"S{number}", f"Q{number}"
        self.helper = f"helper{number}"
        self.is_filled = rng.random() < 0.75  # otherwise it is never read, and stays partial
        self.pattern = rng.choice(
            ["i * 80 + j"] * 4 + ["j * 6 + i", "j", "i + j", "i", "i * 80 + 50 - j", "j // 2"]
        )
        self.before, self.functions = [], []

    def pick(self, *choices):
        return self.rng.choice(choices)

    def mark(self):
        if self.is_plain:
            return "range"
        return self.pick("range", "range", "range", "T.parallel", "T.vectorized", "T.unroll")

    def inner_loop(self):
        loaded = f"{self.pick('P', self.limits)}[{self.rng.randrange(4)}]"
        low = self.pick("0", "0", "0", "3", "-2", "i * 9 + 2", "i", loaded, "n - 20")
        high = self.pick("64", "37", "16", "0", "n", "n - 2", loaded, "30 - i * 9", "i * 16")
        mark = self.mark()
        match self.rng.randrange(8):
            case 0:
                step = self.pick("2", "3", "100", "T.max(P[4], 1)")
                return f"for j in {mark.replace('range', 'T.serial')}({low}, {high}, step={step}):"
            case 1 if not self.is_plain:  # TVM compiles only loops that count upward
                return f"for j in range({high}, {low}, {self.pick('-1', '-3', 'P[5]')}):"
            case 2:
                return f"for _, j in T.grid((1, 1), ({low}, {self.pick('5', '19', '0')})):"
        return f"for j in {mark}({low}, {high}):"

    def index(self):
        if self.rng.random() < 0.15:
            return self.pick(f"j + {ORIGIN}", "i", "7", f'T.Cast("int32", U[j + {ORIGIN}]) % 11')
        return f"{self.pattern} + {ORIGIN * 4 + self.pick(0, 0, 0, 0, 0, 1, -1, 16)}"

    def narrow(self):
        """Integers below 32 bits, beside bare numbers."""
        a, b = (f"{self.pick(*'BUH')}[{self.index()}]" for _ in range(2))
        count, mask = self.rng.randrange(8), self.rng.randrange(128)
        return self.pick(
            f"(({a} << {count}) >> {self.rng.randrange(8)})",
            f"T.shift_left({a}, {count})",
            f"(({a} {self.pick('&', '|', '^')} {mask}) + {b})",
            f"(T.bitwise_or({mask}, {a}) * {b})",
            f"({a} {self.pick('+', '-', '*', '&')} {b})",
            f"({a} {self.pick('+', '*', '//', '%')} {self.pick(3, -5, 100)})",
            f"(~{a} >> 1)",
            f"T.max({a}, {b})",
        )

    def value(self, depth=1):
        roll = self.rng.random()
        if depth == 0:
            if roll < 0.3 and self.is_filled:
                return f"{self.output}[{self.index()}]"
            floats = [f"F[{self.index()}]"] * 3 if self.dtype == "float32" else []
            leaf = self.pick(self.narrow(), self.narrow(), f"I[{self.index()}]", "j", *floats)
            return f'T.Cast("{self.dtype}", {leaf})'
        a, b = self.value(depth - 1), self.value(depth - 1)
        if roll < 0.2:
            test = self.pick(f"{a} < {b}", "j > 2", "i == 1", f"F[{self.index()}] > 0.0")
            return f"T.{self.pick('Select', 'if_then_else')}({test}, {a}, {b})"
        return f"T.{self.pick('Add', 'Sub', 'min', 'max')}({a}, {b})"

    def with_scratch(self, target):
        """The function's scratch is wholly written in each iteration, or carries a value."""
        scratch, lane = self.scratch, f'T.Cast("{self.dtype}", k)'
        scope = self.pick("global", "global", "local")
        declare = f'{scratch} = T.alloc_buffer((4,), "{self.dtype}", scope="{scope}")'
        count = self.pick(4, 4, 3)
        fill = [f"for k in {self.mark()}({count}):", f"    {scratch}[k] = {self.value(0)} + {lane}"]
        if count == 4 and self.rng.random() < 0.4:
            return [declare, *fill, f"{target} = {scratch}[j % 4]"]
        self.before += [declare, *([f"{scratch}[3] = 5"] if count == 3 else [])]
        carry = [f"{scratch}[3] = {scratch}[1]"] if count == 3 else []
        return [*fill, f"{target} = T.Sub({scratch}[j % 3], {scratch}[3])", *carry]

    def with_view(self, target):
        view, shift = f"V{self.output}", self.pick(0, 1, 8)
        self.before.append(
            f'{view} = T.decl_buffer(({SIZE - shift},), "{self.dtype}", '
            f"data={self.output}.data, elem_offset={shift})"
        )
        return [f"{target} = {view}[{self.index()}]"]

    def body(self):
        target = f"{self.output}[{self.index()}]"
        store = f"{target} = {self.value(self.rng.randint(0, 2))}"
        match self.rng.randrange(10):
            case 0:
                guard = self.pick("i < 2", "j % 3 == 0", "n > 4", "i * 5 + j < 23", "5 < j")
                return [f"if {guard}:", f"    {store}"]
            case 1:
                return [store, f"{self.output}[{self.index()}] = {self.value()}"]
            case 2 | 3:
                return self.with_scratch(target)
            case 4 if self.is_filled and not self.is_plain:
                return self.with_view(target)
            case 5 if not self.is_plain:
                # The loop's bounds were read before this.
                return [store, f"{self.limits}[{self.rng.randrange(4)}] = j % 7"]
            case 6 if self.is_filled:
                return [f"{target} = T.{self.pick('Add', 'max')}({target}, {self.value()})"]
        return [store]

    def call(self):
        """A callee that is told that its parameters are apart, whether or not they are."""
        buffer = f'T.Buffer(({SIZE},), "{self.dtype}")'
        ahead = self.pick(0, 1, 3, 40)
        self.functions += [
            "@T.prim_func(private=True)",
            f"def {self.helper}(X: {buffer}, Z: {buffer}):",
            '    T.func_attr({"tirx.noalias": True})',
            f"    for k in {self.mark()}({self.pick(9, 64, 200)}):",
            f"        Z[k + {ahead}] = T.Add(X[k + {self.pick(0, 0, 2)}], T.{self.dtype}(1))",
            "",
        ]
        others = [name for name, dtype in INPUTS.items() if dtype == self.dtype]
        return f"Module.{self.helper}({self.pick(self.output, *others)}, {self.output})"

    def lines(self):
        outer = f"for i in {self.mark()}({self.pick('1', '2', '5', 'P[6]', 'T.min(n, 4)')}):"
        loops = [outer, *indented([self.inner_loop(), *indented(self.body())])]
        if self.is_filled and not self.is_plain and self.rng.random() < 0.3:
            loops.append(self.call())
        start = [f'{self.limits} = T.alloc_buffer((4,), "int32")']
        start += ["for e in range(4):", f"    {self.limits}[e] = P[e]"]
        if self.is_filled:
            start += [f"for e in range({SIZE}):"]
            start += [f'    {self.output}[e] = T.Cast("{self.dtype}", B[e])']
        return [*start, *self.before, *loops]


def make_program(seed, is_plain=False, nests=4):
    """The text, the inputs by name, and the outputs' dtypes by name."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    outputs = {f"Y{number}": rng.choice(OUTPUT_TYPES) for number in range(nests)}
    parts = [Nest(rng, number, dtype, is_plain) for number, dtype in enumerate(outputs.values())]
    body = [line for part in parts for line in part.lines()]
    buffers = [f'{name}: T.Buffer(({SIZE},), "{t}")' for name, t in (INPUTS | outputs).items()]
    signature = ", ".join(['P: T.Buffer((7,), "int32")', "n: T.int32", *buffers])
    functions = [line for part in parts for line in part.functions]
    functions += ["@T.prim_func", f"def main({signature}):", *indented(body)]
    text = "from tvm.script import tirx as T\n\n@I.ir_module\nclass Module:\n"
    text += textwrap.indent("\n".join(functions), "    ") + "\n"

    steps = [rng.randint(1, 9), -rng.randint(1, 9), rng.randint(-1, 5)]
    inputs = {
        "P": np.array([rng.randint(-5, 45) for _ in range(4)] + steps, np.int32),
        "n": np.array(rng.choice([0, 1, 2, 17, 21, 40]), np.int32),
    }
    for name, dtype in INPUTS.items():
        if dtype == "float32":
            inputs[name] = data.normal(size=SIZE).astype(dtype)
        else:
            limits = np.iinfo(dtype)
            inputs[name] = data.integers(limits.min, limits.max, SIZE, dtype, endpoint=True)
    return text, inputs, outputs
