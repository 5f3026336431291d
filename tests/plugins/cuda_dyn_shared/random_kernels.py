"""Seeded kernels that pass integers through shared buffers of mixed dtypes and sizes.

`Kernel(seed).text` has no barriers. `safe_text` has one after every statement, so it is right as it
stands, and gives the expected results without the pass.
"""

import random

import numpy as np

DTYPES = ["int8", "int16", "float16", "int32", "float32", "int64"]
BLOCKS = 4
SOURCE = 512
# With the first, each loop over `n // 40` is empty.
EXTENTS = [37, 131]


class Kernel:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.threads = rng.choice([32, 64])
        self.has_symbols = rng.random() < 0.4
        self.buffers = {}
        self.branches = 0
        self.lines = []
        self.suite(2, [], rng.randint(5, 10))
        self.text = self.render("")
        self.safe_text = self.render('T.tvm_storage_sync("shared.dyn")')

    def inputs(self, n):
        rng = np.random.default_rng(n)
        return [rng.integers(0, 100, shape).astype(np.int32) for shape in [n, SOURCE]]

    def render(self, barrier):
        head = [
            f'def main(x: T.handle, G: T.Buffer(({SOURCE},), "int32"),'
            f' Y: T.Buffer(({BLOCKS}, {self.threads}), "int32")):',
            "    n = T.int32()",
            '    X = T.match_buffer(x, (n,), "int32")',
            f'    b = T.launch_thread("blockIdx.x", {BLOCKS})',
            *(
                f'    {name} = T.decl_buffer(({size},), "{dtype}", scope="shared.dyn")'
                for name, (size, dtype) in self.buffers.items()
            ),
            f'    t = T.launch_thread("threadIdx.x", {self.threads})',
            '    R = T.decl_buffer((1,), "int32", scope="local")',
            "    R[0] = X[(t + b) % n]",
        ]
        body = [
            " " * 2 * depth + (line or barrier) for depth, line in self.lines if line or barrier
        ]
        return "\n".join(["@T.prim_func", *head, *body, "    Y[b, t] = R[0]", ""])

    def emit(self, depth, *lines):
        self.lines += [(depth, line) for line in (*lines, "")]

    def suite(self, depth, filled, count):
        rng, filled, in_flight = self.rng, list(filled), []
        for _ in range(count):
            choice = rng.random()
            if choice < 0.35 or not filled:
                self.fill(depth, filled, in_flight)
            elif choice < 0.65:
                name = rng.choice(filled)
                self.read(depth, name)
                if rng.random() < 0.6:
                    filled.remove(name)
            elif choice < 0.72:
                name = rng.choice(filled)
                size, dtype = self.buffers[name]
                self.emit(depth, f"if t < {size}:", f"    {name}[t] = {self.value(dtype, 't')}")
            elif choice < 0.8 and in_flight:
                self.emit(depth, f"T.ptx_wait_group({len(in_flight) - 1})")
                filled.append(in_flight.pop(0))
            elif depth < 6:
                self.nest(depth, filled)
        if in_flight:
            self.emit(depth, "T.ptx_wait_group(0)")
        for name in in_flight + filled[-2:]:
            self.read(depth, name)
        self.emit(depth, "R[0] = R[0] + 1")

    def nest(self, depth, filled):
        rng = self.rng
        if rng.random() < 0.4 and self.branches < 2:
            self.branches += 1
            heads = [f"if b // {self.branches} % 2 == 0:", "else:"]
        else:
            heads = [f"for i{depth} in range({rng.choice([2, 3, 'n // 40'])}):"]
        for head in heads:
            self.lines.append((depth, head))
            self.suite(depth + 2, filled, rng.randint(2, 4))

    def value(self, dtype, index):
        return f'T.Cast("{dtype}", (R[0] + {index} * {self.rng.randint(1, 9)}) % 100)'

    def fill(self, depth, filled, in_flight):
        rng, threads = self.rng, self.threads
        name = f"S{len(self.buffers)}"
        if rng.random() < 0.2:
            lanes = rng.choice([1, 2, 4])
            count = rng.randint(2, threads)
            self.buffers[name] = (count * lanes, "int32")
            source = f"(t + b) * {lanes}"
            copy = (
                f'T.ptx_cp_async("int32", {name}.data, t * {lanes}, G.data, {source}, {4 * lanes})'
            )
            self.emit(depth, f"if t < {count}:", f"    {copy}", "T.ptx_commit_group()")
            in_flight.append(name)
            return
        if filled and rng.random() < 0.2:
            name = rng.choice(filled)
        else:
            is_symbolic = self.has_symbols and rng.random() < 0.35
            size = rng.choice(["n", "n + 5", "2 * n"]) if is_symbolic else rng.randint(2, 200)
            self.buffers[name] = (size, rng.choice(DTYPES))
            filled.append(name)
        size, dtype = self.buffers[name]
        turn = f"(c * {threads} + t)"
        index = f"{size - 1} - {turn}" if isinstance(size, int) and rng.random() < 0.3 else turn
        self.emit(
            depth,
            f"for c in range(({size} + {threads - 1}) // {threads}):",
            f"    if {turn} < {size}:",
            f"        {name}[{index}] = {self.value(dtype, turn)}",
        )

    def read(self, depth, name):
        rng, (size, _) = self.rng, self.buffers[name]
        own = rng.random() < 0.25
        index = "t" if own else f"(t * {rng.choice([1, 3, 7])} + {rng.randint(1, 9)}) % ({size})"
        line = f'R[0] = (R[0] * 3 + T.Cast("int32", {name}[{index}])) % 1009'
        self.emit(depth, *([f"if t < {size}:", f"    {line}"] if own else [line]))
