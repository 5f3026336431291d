"""Builds a TVMScript program of loop nests over int32 matrices, with NumPy's result beside it."""

import textwrap

import numpy as np

# Plans as for a microcontroller, and runs the planned IR with every access checked.
CHECKED = 'extends = "mcu"\n[codegen]\nuse = "tvmscript"\n[run]\ndevice = "interpreter"\n'


def grid(*extents):
    return f"for y, x in T.grid{extents}:\n    "


class Program:
    """Tensors are named by their number. Each method adds a layer, and gives its result."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.values = []
        self.inputs = {}
        self.layers = []  # (body, the tensors that it calls A, B, ..., the one that it calls Y)

    def input(self, rows, columns):
        self.values.append(self.random.integers(-99, 99, (rows, columns), dtype=np.int32))
        self.inputs[len(self.values) - 1] = self.values[-1]
        return len(self.values) - 1

    def shape(self, tensor):
        return self.values[tensor].shape

    def layer(self, body, operands, value):
        self.values.append(np.ascontiguousarray(value, np.int32))
        self.layers.append((body, operands, len(self.values) - 1))
        return len(self.values) - 1

    def each(self, element, operands, value):
        return self.layer(grid(*value.shape) + f"Y[y, x] = {element}", operands, value)

    def scale(self, a):
        return self.each("A[y, x] * 3 + 1", [a], self.values[a] * 3 + 1)

    def subtract(self, a, b):
        return self.each("A[y, x] - B[y, x]", [a, b], self.values[a] - self.values[b])

    def flip(self, a):
        return self.each(f"A[{self.shape(a)[0] - 1} - y, x]", [a], self.values[a][::-1])

    def mirror(self, a):
        return self.each(f"A[y, {self.shape(a)[1] - 1} - x]", [a], self.values[a][:, ::-1])

    def transpose(self, a):
        return self.each("A[x, y]", [a], self.values[a].T)

    def repeat(self, a):
        return self.each("A[y // 2, x]", [a], np.repeat(self.values[a], 2, axis=0))

    def widen(self, a):
        return self.each("A[y, x // 2] + x % 2", [a], self.values[a].repeat(2, 1) + self.odd(a))

    def odd(self, a):
        return np.arange(2 * self.shape(a)[1]) % 2

    def narrow(self, a):
        half = self.shape(a)[1] // 2
        value = self.values[a][:, :half] + self.values[a][:, half : 2 * half]
        return self.each(f"A[y, x] + A[y, x + {half}]", [a], value)

    def rows(self, a, first, count):
        return self.each(f"A[y + {first}, x]", [a], self.values[a][first : first + count])

    def stencil(self, a, taps=3, stride=1):
        rows, columns = self.shape(a)
        padded = np.pad(self.values[a], ((taps // 2, taps), (0, 0)))
        value = sum((tap + 1) * padded[tap : tap + rows : stride] for tap in range(taps))
        row = f"y * {stride} + k - {taps // 2}"
        body = (
            f"Y[y, x] = 0\n    for k in range({taps}):\n        if 0 <= {row} and {row} < {rows}:\n"
            f"            Y[y, x] = Y[y, x] + (k + 1) * A[{row}, x]"
        )
        return self.layer(grid(len(value), columns) + body, [a], value)

    def running_sum(self, a):
        body = "Y[y, x] = A[y, x] + T.if_then_else(y > 0, Y[y - 1, x], 0)"
        return self.layer(grid(*self.shape(a)) + body, [a], self.values[a].cumsum(0))

    def total(self, a):
        columns = self.shape(a)[1]
        body = (
            f'S = T.alloc_buffer(({columns},), "int32")\nfor x in range({columns}):\n    S[x] = 0\n'
            + grid(*self.shape(a))
            + f"S[x] = S[x] + A[y, x]\nfor x in range({columns}):\n    Y[0, x] = S[x]"
        )
        return self.layer(body, [a], self.values[a].sum(0, keepdims=True))

    def join(self, a, b):
        body = grid(*self.shape(a)) + "Y[y, x] = A[y, x]\n"
        body += grid(*self.shape(b)) + f"Y[y + {self.shape(a)[0]}, x] = B[y, x]"
        return self.layer(body, [a, b], np.concatenate([self.values[a], self.values[b]]))

    def pad(self, a):
        rows, columns = self.shape(a)
        body = grid(2, columns) + "Y[y, x] = 7\n" + grid(rows, columns) + "Y[y + 2, x] = A[y, x]\n"
        body += grid(1, columns) + f"Y[y + {rows + 2}, x] = 7"
        return self.layer(body, [a], np.pad(self.values[a], ((2, 1), (0, 0)), constant_values=7))

    def update(self, a, b):
        """Changes `a` itself, which no layer of a graph could."""
        self.values[a] = self.values[a] ^ self.values[b]
        self.layers.append((grid(*self.shape(a)) + "Y[y, x] = Y[y, x] ^ A[y, x]", [b], a))
        return a

    def grow(self, count):
        """Adds random layers, most of them to the newest tensor."""
        for _ in range(count):
            newest = len(self.values) - 1
            a = newest if self.random.random() < 0.75 else int(self.random.integers(newest + 1))
            rows, columns = self.shape(a)
            others = [int(b) for b in self.random.permutation(newest + 1)]
            twin = next(b for b in others if self.shape(b) == (rows, columns))
            below = next(b for b in others if self.shape(b)[1] == columns)
            first = int(self.random.integers(rows))
            choices = [(self.scale,), (self.subtract, twin), (self.subtract, twin)]
            choices += [(self.stencil,), (self.stencil, 5), (self.stencil, 3, 2)]
            choices += [(self.stencil, 1, 2), (self.mirror,), (self.running_sum,)]
            if self.random.random() < 0.3:
                choices += [(self.flip,), (self.transpose,), (self.total,)]
            choices += [(self.rows, first, int(self.random.integers(1, rows - first + 1)))]
            if rows * columns < 1500:
                choices += [(self.repeat,), (self.widen,), (self.join, below), (self.pad,)]
            if columns > 8:
                choices += [(self.narrow,)]
            if a not in self.inputs and twin != a:
                choices += [(self.update, twin)]
            method, *arguments = choices[self.random.integers(len(choices))]
            method(a, *arguments)

    def buffer(self, name, tensor):
        return f'{name}: T.Buffer({self.shape(tensor)}, "int32")'

    def text(self, outputs, inline=False):
        """The layers are funcs that the entry calls, or nests in the entry itself."""
        functions, body = [], []
        for tensor in range(len(self.values)):
            if tensor not in self.inputs and tensor not in outputs:
                body.append(f't{tensor} = T.alloc_buffer({self.shape(tensor)}, "int32")')
        for index, (nest, operands, result) in enumerate(self.layers):
            names = dict(zip("AB", operands, strict=False)) | {"Y": result}
            if inline:
                for name, tensor in names.items():
                    nest = nest.replace(f"{name}[", f"t{tensor}[")
                body.append(nest.replace("S[", f"S{index}[").replace("S =", f"S{index} ="))
                continue
            params = ", ".join(self.buffer(name, tensor) for name, tensor in names.items())
            head = f"@T.prim_func(private=True)\ndef layer{index}({params}):\n"
            functions.append(head + textwrap.indent(nest, "    "))
            body.append(f"Module.layer{index}({', '.join(f't{t}' for t in names.values())})")
        params = ", ".join(self.buffer(f"t{tensor}", tensor) for tensor in [*self.inputs, *outputs])
        functions.append(
            f"@T.prim_func\ndef main({params}):\n" + textwrap.indent("\n".join(body), "    ")
        )
        return (
            "@I.ir_module\nclass Module:\n" + textwrap.indent("\n".join(functions), "    ") + "\n"
        )
