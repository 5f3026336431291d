"""Seeded random loop nests give the same bits compiled as in the interpreter.

The accesses are chosen so that some loops are independent and others just fail to be.
"""

import random

import harness
import numpy as np
import pytest

SIZE = 1400
NESTS = 14
INPUTS = {"F": "float32", "I": "int32", "B": "int8", "U": "uint16", "D": "float64"}
N = 21


class Nest:
    def __init__(self, rng, output, dtype):
        self.rng, self.output, self.dtype = rng, output, dtype
        self.rows = rng.choice(["1", "2", "5", "n"])
        self.columns = rng.choice(["4", "7", "16", "19", "n", "n"])
        width = self.columns
        self.pattern = rng.choice(
            [f"i * {width} + j"] * 4
            + ["j * 21 + i", "i * 3 + j", "j", "i", "i * 40 + j * 2", f"i * {width} - j + 30"]
        )

    def index(self):
        if self.rng.random() < 0.15:
            return self.rng.choice(["j", "i", "7", "j // 2", "(i + j) % 5", "B[j] + 128"])
        return f"{self.pattern} + {self.rng.choice([1] * 5 + [0, 2, 17, 500])}"

    def value(self, depth):
        rng, dtype = self.rng, self.dtype
        is_float = dtype.startswith("float")
        roll = rng.random()
        if depth == 0:
            if roll < 0.35:
                return f"{self.output}[{self.index()}]"
            names = [name for name in INPUTS if is_float or not INPUTS[name].startswith("float")]
            load = f"{rng.choice(names)}[{self.index()}]"
            return f'T.Cast("{dtype}", {rng.choice([load] * 5 + ["j", "i + 3", "j * j"])})'
        a, b = self.value(depth - 1), self.value(depth - 1)
        if roll < 0.15:
            test = rng.choice([f"{a} < {b}", "j > 2", "i == 1", f"F[{self.index()}] > 0 and j < 9"])
            return f"T.{rng.choice(['Select', 'if_then_else'])}({test}, {a}, {self.value(0)})"
        if roll < 0.3:
            small = f"T.{dtype}({rng.choice([2, 3])})"
            names = ["Div"] if is_float else ["floordiv", "floormod", "shift_left", "shift_right"]
            return f"T.{rng.choice(names)}({a}, {small})"
        names = ["Add", "Sub", "min", "max"] + ([] if is_float else ["Mul", "bitwise_xor"])
        return f"T.{rng.choice(names)}({a}, {b})"

    def body(self):
        rng, target = self.rng, f"{self.output}[{self.pattern} + 1]"
        store = f"{target} = {self.value(rng.randint(0, 2))}"
        match rng.randrange(8):
            case 0:
                guards = ["i < 2", "j % 3 == 0", "n > 4", "i * 5 + j < 23", "j * 2 <= n", "5 < j"]
                return [f"if {rng.choice(guards)}:", f"    {store}"]
            case 1:
                return [store, f"{self.output}[{self.index()}] = {self.value(1)}"]
            case 2:
                lets = [f"at = {self.pattern} + 1", f"v = {self.value(1)}"]
                return [*lets, f"{self.output}[at] = T.max(v, {self.value(0)}) + v"]
            case 3:
                scope = rng.choice(["local", "global"])
                scratch = f'S = T.decl_buffer((2,), "{self.dtype}", scope="{scope}")'
                return [scratch, f"S[1] = {self.value(1)}", f"{target} = S[1] + {self.value(0)}"]
            case 4:
                return [
                    'with T.block("b"):',
                    f"    vi = T.axis.spatial({self.rows}, i)",
                    f"    vj = T.axis.reduce({self.columns}, j)",
                    f"    T.where({rng.choice(['j < 9', 'True', 'i + j != 0'])})",
                    "    with T.init():",
                    f"        {self.output}[vi] = T.{self.dtype}(1)",
                    f'    {self.output}[vi] += T.Cast("{self.dtype}", B[vi + vj])',
                ]
        return [store]

    def lines(self):
        loops = [f"for i in range({self.rows}):", f"    for j in range({self.columns}):"]
        return [
            f"for e in range({SIZE}):",
            f'    {self.output}[e] = T.Cast("{self.dtype}", B[e])',
            *loops,
            *(f"        {line}" for line in self.body()),
        ]


def make_program(seed, path):
    rng = random.Random(seed)
    dtypes = [rng.choice([*INPUTS.values(), "int64", "uint8"]) for _ in range(NESTS)]
    buffers = INPUTS | {f"Y{index}": dtype for index, dtype in enumerate(dtypes)}
    params = "".join(f', {name}: T.Buffer(({SIZE},), "{dtype}")' for name, dtype in buffers.items())
    lines = ["n = T.int32()", 'W = T.match_buffer(w, (n,), "int8")']
    for index, dtype in enumerate(dtypes):
        lines += Nest(rng, f"Y{index}", dtype).lines()
    body = "".join(f"    {line}\n" for line in lines)
    path.write_text(f"@T.prim_func\ndef main(w: T.handle{params}):\n{body}")
    data = np.random.default_rng(seed)
    arrays = [
        data.normal(size=SIZE).astype(dtype)
        if dtype.startswith("float")
        else data.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, SIZE, dtype, endpoint=True)
        for dtype in INPUTS.values()
    ]
    return [np.zeros(N, np.int8), *arrays]


@pytest.mark.parametrize("seed", range(12))
def test_compiled_nests_match_the_interpreter(seed, tmp_path):
    path = tmp_path / "nests.py"
    inputs = make_program(seed, path)
    expected = harness.run(path, inputs, outputs=NESTS, pipeline="interpret")
    isa = ["native", "native", "avx2", "portable"][seed % 4]
    settings = [f"select-target.isa={isa}", "parallelize.min_work=0", "parallelize.threads=3"]
    if isa == "avx2":
        settings.append("host.simde=true")
    flags = [word for setting in settings for word in ("--set", setting)]
    # --verify runs the vectorized stage; it cannot show a race, so the compiled run comes on top.
    actual = harness.run(path, inputs, *flags, "--verify", "--round-trip", outputs=NESTS)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        np.testing.assert_array_equal(got, wanted, err_msg=f"Y{index}")
