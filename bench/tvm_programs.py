"""Ten CPU programs in the spellings of TVM v0.26, and families of programs of any size."""

import textwrap
from collections.abc import Callable


def function(buffers: str, *parts: str, name: str = "main") -> str:
    """`buffers` is like "A:4,8 B:8:int32"; those after a `|` are temporaries."""

    def declared(word: str, form: str) -> str:
        label, shape, dtype = (*word.split(":"), "float32")[:3]
        return form.format(label, f'(({shape},), "{dtype}")')

    outer, _, inner = buffers.partition("|")
    params = ", ".join(declared(word, "{}: T.Buffer{}") for word in outer.split())
    lines = ['T.func_attr({"tirx.noalias": True})']
    lines += [declared(word, "{} = T.sblock_alloc_buffer{}") for word in inner.split()]
    lines += [textwrap.dedent(part).strip("\n") for part in parts]
    body = textwrap.indent("\n".join(lines), "    ")
    return f"@T.prim_func(s_tir=True)\ndef {name}({params}):\n{body}\n"


def block(extents: str, roles: str, update: str, init: str = "") -> str:
    """A loop nest around a block whose axes are a, b, c, ..."""
    axes = ", ".join("abcdefg"[: len(roles)])
    counters = ", ".join(f"i{axis}" for axis in range(len(roles)))
    lines = [f'{axes} = T.axis.remap("{roles}", [{counters}])']
    lines += ["with T.init():", f"    {init}"] if init else []
    body = textwrap.indent("\n".join([*lines, update]), " " * 8)
    return f"for {counters} in T.grid({extents}):\n    with T.sblock():\n{body}"


TEN = {
    "matmul": function(
        "A:128,128 B:128,128 C:128,128",
        block("128, 128, 128", "SSR", "C[a, b] += A[a, c] * B[c, b]", "C[a, b] = 0"),
    ),
    "scheduled matmul": function(
        "A:192,192 B:192,192 C:192,192",
        """
        for i, j in T.grid(48, 6):
            for r in T.unroll(4):
                for v in T.vectorized(32):
                    C[i * 4 + r, j * 32 + v] = 0
            for k in range(192):
                for r in T.unroll(4):
                    for v in T.vectorized(32):
                        C[i * 4 + r, j * 32 + v] += A[i * 4 + r, k] * B[k, j * 32 + v]
        """,
    ),
    "conv2d": function(
        "X:30,30,16 W:3,3,16,32 Y:28,28,32",
        block(
            "28, 28, 32, 3, 3, 16",
            "SSSRRR",
            "Y[a, b, c] += X[a + d, b + e, f] * W[d, e, f, c]",
            "Y[a, b, c] = 0",
        ),
    ),
    "padded max pool": function(
        "X:32,56,56 Y:32,28,28 | P:32,58,58",
        block(
            "32, 58, 58",
            "SSS",
            "P[a, b, c] = T.if_then_else("
            "1 <= b and b < 57 and 1 <= c and c < 57, X[a, b - 1, c - 1], T.float32(-1e30))",
        ),
        block(
            "32, 28, 28, 3, 3",
            "SSSRR",
            "Y[a, b, c] = T.max(Y[a, b, c], P[a, b * 2 + d, c * 2 + e])",
            "Y[a, b, c] = -1e30",
        ),
    ),
    "softmax": function(
        "X:128,512 Y:128,512 | M:128 E:128,512 S:128",
        block("128, 512", "SR", "M[a] = T.max(M[a], X[a, b])", "M[a] = -1e30"),
        block("128, 512", "SS", "E[a, b] = T.exp(X[a, b] - M[a])"),
        block("128, 512", "SR", "S[a] += E[a, b]", "S[a] = 0"),
        block("128, 512", "SS", "Y[a, b] = E[a, b] / S[a]"),
    ),
    "layer norm": function(
        "X:128,768 G:768 Y:128,768 | M:128 V:128",
        block("128, 768", "SR", "M[a] += X[a, b] / 768", "M[a] = 0"),
        block("128, 768", "SR", "V[a] += (X[a, b] - M[a]) * (X[a, b] - M[a])", "V[a] = 0"),
        block("128, 768", "SS", "Y[a, b] = (X[a, b] - M[a]) / T.sqrt(V[a] / 768 + 1e-5) * G[b]"),
    ),
    "int8 dense": function(
        "X:32,512:int8 W:128,512:int8 Y:32,128:int8 | S:32,128:int32",
        block(
            "32, 128, 512",
            "SSR",
            'S[a, b] += T.Cast("int32", X[a, c]) * T.Cast("int32", W[b, c])',
            "S[a, b] = 0",
        ),
        block("32, 128", "SS", 'Y[a, b] = T.Cast("int8", T.max(T.min(S[a, b] >> 4, 127), -128))'),
    ),
    "transpose": function("X:384,384 Y:384,384", block("384, 384", "SS", "Y[a, b] = X[b, a]")),
    "stencil": function(
        "X:258,258 Y:256,256",
        block(
            "256, 256",
            "SS",
            "Y[a, b] = (X[a, b + 1] + X[a + 2, b + 1] + X[a + 1, b] + X[a + 1, b + 2]) * 0.25",
        ),
    ),
    "histogram": function(
        "X:100000:uint8 H:256:int32",
        """
        for i in range(256):
            H[i] = 0
        for i in range(100000):
            H[T.Cast("int32", X[i])] += 1
        """,
    ),
}


def many_nests(size: int) -> str:
    """One function: a chain of matrix products through temporaries."""
    names = ["X", *(f"t{index}" for index in range(size - 1)), "Y"]
    nests = [
        block("16, 16, 16", "SSR", f"{to}[a, b] += {of}[a, c] * W[c, b]", f"{to}[a, b] = 0")
        for of, to in zip(names, names[1:], strict=False)
    ]
    temporaries = " ".join(f"{name}:16,16" for name in names[1:-1])
    return function(f"X:16,16 W:16,16 Y:16,16 | {temporaries}", *nests)


def long_body(size: int) -> str:
    """One loop with many statements."""
    lines = [f"    Y[{row}, i] = X[{row}, i] * {row}.5 + X[0, i]" for row in range(4 * size)]
    return function(f"X:{4 * size},64 Y:{4 * size},64", "\n".join(["for i in range(64):", *lines]))


def many_functions(size: int) -> str:
    """A graph that calls many functions."""
    tensor = 'R.Tensor((64,), "float32")'
    functions = [
        function("X:64 Y:64", block("64", "S", f"Y[a] = X[a] + {index}"), name=f"f{index}")
        for index in range(size)
    ]
    calls = [f"    v{i + 1} = R.call_tir(Module.f{i}, (v{i},), {tensor})\n" for i in range(size)]
    main = f"@R.function\ndef main(v0: {tensor}):\n{''.join(calls)}    return v{size}\n"
    return "@I.ir_module\nclass Module:\n" + textwrap.indent("".join([*functions, main]), "    ")


def many_kernels(size: int) -> str:
    """One function that launches many GPU kernels, each with shared memory."""
    kernel = """
        for b in T.thread_binding(4, thread="blockIdx.x"):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                S = T.alloc_buffer((32,), "float32", scope="shared.dyn")
                S[t] = X[b, t]
                Y[b, t] += S[31 - t]
        """
    return function("X:4,32 Y:4,32", *[kernel] * size)


FAMILIES: dict[Callable[[int], str], str] = {
    many_nests: "host",
    long_body: "host",
    many_functions: "host",
    many_kernels: "cuda",
}
