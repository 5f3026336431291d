"""Times sharded programs beside PyTorch DTensor and OpenBLAS, and the planner at scale.

Run it with a Python that has bench/mesh_requirements.txt. docs/mesh.md has the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import mesh_models
import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

FUNCS = """
    @T.prim_func(private=True)
    def matmul(a_: T.handle, b_: T.handle, c_: T.handle):
        m, n, k = T.int32(), T.int32(), T.int32()
        a = T.match_buffer(a_, (m, k), "float32")
        b = T.match_buffer(b_, (k, n), "float32")
        c = T.match_buffer(c_, (m, n), "float32")
        for i, j, r in T.grid(m, n, k):
            with T.block("matmul"):
                vi, vj, vr = T.axis.remap("SSR", [i, j, r])
                with T.init():
                    c[vi, vj] = T.float32(0)
                c[vi, vj] = c[vi, vj] + a[vi, vr] * b[vr, vj]

    @T.prim_func(private=True)
    def relu(a_: T.handle, c_: T.handle):
        m, n = T.int32(), T.int32()
        a = T.match_buffer(a_, (m, n), "float32")
        c = T.match_buffer(c_, (m, n), "float32")
        for i, j in T.grid(m, n):
            c[i, j] = T.max(a[i, j], T.float32(0))

    @T.prim_func(private=True)
    def add(a_: T.handle, b_: T.handle, c_: T.handle):
        m, n = T.int32(), T.int32()
        a = T.match_buffer(a_, (m, n), "float32")
        b = T.match_buffer(b_, (m, n), "float32")
        c = T.match_buffer(c_, (m, n), "float32")
        for i, j in T.grid(m, n):
            c[i, j] = a[i, j] + b[i, j]
"""


def tensor(rows: int, columns: int, placement: str = "") -> str:
    if placement:
        return f'R.DTensor(({rows}, {columns}), "float32", "mesh[0]", "{placement}")'
    return f'R.Tensor(({rows}, {columns}), "float32")'


def module(grid: tuple[int, ...], params: list[str], lines: list[str]) -> str:
    mesh = f"R.device_mesh({grid}, I.Range(0, {np.prod(grid)}))"
    body = "".join(f"        {line}\n" for line in lines)
    return (
        f'@I.ir_module\nclass Module:\n    I.module_global_infos({{"mesh": [{mesh}]}})\n{FUNCS}\n'
        f"    @R.function\n    def main({', '.join(params)}):\n{body}"
    )


def matmul_program(size: int, ranks: int) -> str:
    rows = tensor(size, size, "S[0]")
    lines = [f"c = R.dist.call_tir(Module.matmul, (a, b), {rows})", "return c"]
    return module((ranks,), [f"a: {rows}", f"b: {tensor(size, size, 'R')}"], lines)


def mlp_program(tokens: int, width: int, hidden: int) -> str:
    params = [
        f"x: {tensor(tokens, width, 'R')}",
        f"w1: {tensor(width, hidden, 'S[1]')}",
        f"w2: {tensor(hidden, width, 'S[0]')}",
    ]
    lines = [
        f"u = R.call_tir(Module.matmul, (x, w1), {tensor(tokens, hidden)})",
        f"v = R.call_tir(Module.relu, (u,), {tensor(tokens, hidden)})",
        f"y = R.call_tir(Module.matmul, (v, w2), {tensor(tokens, width)})",
        "return y",
    ]
    return module((2,), params, lines)


def deep_program(grid: tuple[int, ...], layers: int, growth: int) -> str:
    """Residual MLP layers, each `growth` hidden units wider than the last."""
    tokens, width = 8192, 4096
    batch, other = ("S[0], R", "R, ") if len(grid) == 2 else ("R", "")
    params = [f"x0: {tensor(tokens, width, batch)}"]
    lines = []
    for i in range(layers):
        hidden = 4 * width + growth * i
        params.append(f"up{i}: {tensor(width, hidden, other + 'S[1]')}")
        params.append(f"down{i}: {tensor(hidden, width, other + 'S[0]')}")
        lines += [
            f"u{i} = R.call_tir(Module.matmul, (x{i}, up{i}), {tensor(tokens, hidden)})",
            f"v{i} = R.call_tir(Module.relu, (u{i},), {tensor(tokens, hidden)})",
            f"y{i} = R.call_tir(Module.matmul, (v{i}, down{i}), {tensor(tokens, width)})",
            f"x{i + 1} = R.call_tir(Module.add, (x{i}, y{i}), {tensor(tokens, width)})",
        ]
    return module(grid, params, [*lines, f"return x{layers}"])


class Bench:
    def __init__(self, tenon: Path, folder: Path) -> None:
        self.tenon = tenon
        self.folder = folder
        self.program = folder / "program.py"

    def ours(
        self, source: str, names: list[str], expected: NDArray[np.float32], repeat: int
    ) -> float:
        self.program.write_text(source)
        output = self.folder / "output.npy"
        command = [f"{self.tenon}", "run", f"{self.program}", "-p", "mesh", "--json"]
        command += ["--set", "mesh.resident=*", f"--repeat={repeat}", f"--output={output}"]
        command += [f"--input={self.folder / name}.npy" for name in names]
        metrics = json.loads(subprocess.check_output(command))["metrics"]
        np.testing.assert_allclose(np.load(output), expected, atol=1e-4 * np.abs(expected).max())
        return float(metrics["run.median_us"])

    def peer(self, workload: str, ranks: int, repeat: int) -> float:
        (self.folder / "store").unlink(missing_ok=True)
        command = [sys.executable, f"{HERE}/mesh_peer.py", workload, f"{self.folder}", f"{repeat}"]
        processes = [
            subprocess.Popen(
                [*command, f"{rank}", f"{ranks}"],
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD,
            )
            for rank in range(ranks)
        ]
        return max([float(process.communicate()[0]) for process in processes])

    def planning(self, source: str) -> float:
        """The whole command: reading, sharding and printing."""
        self.program.write_text(source)
        start = time.perf_counter()
        subprocess.check_output(
            [self.tenon, "opt", self.program, "--pass", "select-target", "--pass", "shard"]
        )
        return (time.perf_counter() - start) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=HERE.parent / "build/bin/tenon")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    parser.add_argument(
        "--models",
        type=Path,
        nargs="+",
        help="measures minilm_l6.onnx and gpt.onnx from these folders instead",
    )
    arguments = parser.parse_args()
    print(f"load average before: {os.getloadavg()[0]:.2f}")
    if arguments.models:
        mesh_models.measure(arguments.tenon, arguments.models, arguments.rounds)
        return
    size, tokens, width, hidden = 2048, 8, 1024, 4096
    shapes = {
        "a": (size, size),
        "b": (size, size),
        "x": (tokens, width),
        "w1": (width, hidden),
        "w2": (hidden, width),
    }
    random = np.random.default_rng(0)
    data = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    product = data["a"] @ data["b"]
    activations = np.maximum(data["x"] @ data["w1"], 0) @ data["w2"]
    with tempfile.TemporaryDirectory() as folder:
        for name, array in data.items():
            np.save(f"{folder}/{name}.npy", array)
        bench = Bench(arguments.tenon, Path(folder))
        cases: dict[str, Callable[[], float]] = {
            "matmul, tenon, 1 rank": lambda: bench.ours(
                matmul_program(size, 1), ["a", "b"], product, 15
            ),
            "matmul, OpenBLAS, 1 thread": lambda: bench.peer("openblas", 1, 15),
            "matmul, tenon, 2 ranks": lambda: bench.ours(
                matmul_program(size, 2), ["a", "b"], product, 15
            ),
            "matmul, DTensor, 2 ranks": lambda: bench.peer("matmul", 2, 15),
            "MLP, tenon, 2 ranks": lambda: bench.ours(
                mlp_program(tokens, width, hidden), ["x", "w1", "w2"], activations, 300
            ),
            "MLP, DTensor, 2 ranks": lambda: bench.peer("mlp", 2, 300),
            "planning 100 equal layers, 1024 in a row": lambda: bench.planning(
                deep_program((1024,), 100, 0)
            ),
            "planning 100 equal layers, 32x32": lambda: bench.planning(
                deep_program((32, 32), 100, 0)
            ),
            "planning 100 unequal layers, 32x32": lambda: bench.planning(
                deep_program((32, 32), 100, 40)
            ),
        }
        cases = {name: case for name, case in cases.items() if arguments.only in name}
        rounds = [{name: case() for name, case in cases.items()} for _ in range(arguments.rounds)]
    times = {name: statistics.median(each[name] for each in rounds) for name in cases}
    for name, microseconds in times.items():
        print(f"{name:44}{microseconds / 1000:10.2f} ms")
    for title, ours, theirs in [
        ("matmul, 2 ranks against 1", "matmul, tenon, 2 ranks", "matmul, tenon, 1 rank"),
        ("matmul, against DTensor", "matmul, tenon, 2 ranks", "matmul, DTensor, 2 ranks"),
        ("matmul, against OpenBLAS", "matmul, tenon, 1 rank", "matmul, OpenBLAS, 1 thread"),
        ("MLP, against DTensor", "MLP, tenon, 2 ranks", "MLP, DTensor, 2 ranks"),
    ]:
        if ours in times and theirs in times:
            print(f"{title:44}{times[theirs] / times[ours]:10.2f} times as fast")


if __name__ == "__main__":
    main()
