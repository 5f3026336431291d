#!/usr/bin/env python3
"""Builds the GPU kernels that apache-tvm schedules, as it prints them, and checks them on the CPU.

    bench/tvm_schedules.py [--only REGEX] [--scripts FOLDER]

Each is built under `cuda` and compiled by nvcc for sm_80. The small ones also run under
`cuda-emulate`, against NumPy; and once more without their padding, if they have any.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
Array = np.ndarray[Any, Any]
Tensor = tuple[tuple[int | str, ...], str]  # "n" is a symbol
Example = tuple[dict[str, Array], Array]  # inputs by name, and the result
SYMBOL = 130  # the value of "n" in a run
TOLERANCE = {"float16": 1e-2, "float32": 1e-5, "int32": 0}  # of the largest result
HEADS, KEY_HEADS, HEAD, PAGE, THETA = 8, 2, 128, 16, 1e4


@dataclass
class Kernel:
    name: str
    script: Callable[[], str]
    example: Callable[[], Example] | None  # none if it is too large to emulate
    output: str = ""


def a100() -> Any:
    import tvm

    limits = {"max_shared_memory_per_block": 49152, "max_threads_per_block": 1024}
    return tvm.target.Target({"kind": "cuda", "arch": "sm_80", **limits})


def dlight_script(tensors: list[Tensor], operator: Callable[..., Any]) -> str:
    import tvm
    from tvm import relax
    from tvm.s_tir import dlight

    symbol = tvm.tirx.Var("n", "int64")
    params = [
        relax.Var(f"x{at}", relax.TensorType([symbol if e == "n" else e for e in shape], dtype))
        for at, (shape, dtype) in enumerate(tensors)
    ]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output(builder.emit(operator(relax.op, *params)))
        builder.emit_func_output(result)
    names = ["Matmul", "GEMV", "Reduction", "Transpose", "GeneralReduction", "Fallback"]
    with a100():
        module = relax.get_pipeline("zero")(relax.transform.FuseTransposeMatmul()(builder.get()))
        rules = [getattr(dlight.gpu, name)() for name in names]
        return str(dlight.ApplyDefaultSchedule(*rules)(module).script())


def seeded(shape: tuple[int | str, ...], dtype: str) -> Array:
    extents = [SYMBOL if extent == "n" else int(extent) for extent in shape]
    random = np.random.default_rng([len(shape), *extents])
    values = random.integers(-128, 128, extents) if "int" in dtype else random.normal(size=extents)
    return np.asarray(values).astype(dtype)


def scheduled(
    name: str,
    tensors: list[Tensor],
    operator: Callable[..., Any],
    reference: Callable[..., Array] | None,
) -> Kernel:
    def example() -> Example:
        assert reference is not None
        inputs = {f"x{at}": np.roll(seeded(*each), at) for at, each in enumerate(tensors)}
        return inputs, reference(*(each.astype(np.float64) for each in inputs.values()))

    return Kernel(name, partial(dlight_script, tensors, operator), example if reference else None)


def product(rows: int | str, columns: int, depth: int, dtype: str, runs: bool) -> Kernel:
    sums = "int32" if dtype == "int8" else "float32"
    return scheduled(
        f"{dtype} {rows} x {columns} x {depth}",
        [((rows, depth), dtype), ((columns, depth), dtype)],
        lambda op, a, b: op.matmul(a, op.permute_dims(b), out_dtype=sums),
        (lambda a, b: a @ b.T) if runs else None,
    )


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def rms_norm(x: Array, weight: Array) -> Array:
    return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight)


def dlight_kernels() -> Iterator[Kernel]:
    for dtype in ("float16", "int8", "float32"):
        yield product("n", 128, 256 if dtype == "float16" else 96, dtype, runs=True)
        for size in (4096,) if dtype == "float32" else (256, 1024, 4096):
            yield product(size, size, size, dtype, runs=False)
    yield scheduled(
        "float16 128 x 128 x 192, B by rows",
        [((128, 192), "float16"), ((192, 128), "float16")],
        lambda op, a, b: op.matmul(a, b, out_dtype="float32"),
        np.matmul,
    )
    yield scheduled(
        "GEMV float16 64 x 4096",
        [((1, 4096), "float16"), ((64, 4096), "float16")],
        lambda op, a, b: op.matmul(a, op.permute_dims(b)),
        lambda a, b: a @ b.T,
    )
    yield scheduled(
        "GEMV float16 1024 x 256, B by rows",
        [((1, 1024), "float16"), ((1024, 256), "float16")],
        lambda op, a, b: op.matmul(a, b),
        np.matmul,
    )
    rows: Tensor = (("n", 1024), "float32")
    weight: Tensor = ((1024,), "float32")
    square: Tensor = ((256, 256), "float32")
    yield scheduled("sums of rows", [rows], lambda op, x: op.sum(x, 1), lambda x: x.sum(1))
    yield scheduled("sums of columns", [square], lambda op, x: op.sum(x, 0), lambda x: x.sum(0))
    yield scheduled("transpose", [square], lambda op, x: op.permute_dims(x), np.transpose)
    yield scheduled("softmax", [rows], lambda op, x: op.nn.softmax(x), softmax)
    yield scheduled("RMS norm", [rows, weight], lambda op, x, w: op.nn.rms_norm(x, w), rms_norm)
    yield scheduled(
        "layer norm",
        [rows, weight, weight],
        lambda op, x, w, b: op.nn.layer_norm(x, w, b, -1),
        lambda x, w, b: rms_norm(x - x.mean(-1, keepdims=True), w) + b,
    )


def attention_script(kind: str) -> str:
    from tvm.relax.frontend.nn.llm import _decode_kernels, _prefill_kernels

    sizes = (KEY_HEADS, HEADS, HEAD)
    if kind == "ragged prefill":
        function = _prefill_kernels._attention_prefill_ragged(*sizes, HEAD, "float16", {}, a100())
    elif kind == "paged prefill":
        function = _prefill_kernels._attention_prefill(*sizes, "float16", False, {}, a100())
    else:
        function = _decode_kernels._attention_decode(*sizes, "float16", False, {}, a100())
    return str(function.script())


def rotated(x: Array, first: int) -> Array:
    """The rotary embedding of [tokens, heads, HEAD], from a position on."""
    positions = np.arange(first, first + len(x))[:, None, None]
    angles = positions / THETA ** (np.arange(HEAD) * 2 % HEAD / HEAD)
    low, high = np.split(x.astype(np.float64), 2, axis=-1)
    return np.asarray(x * np.cos(angles) + np.concatenate([-high, low], -1) * np.sin(angles))


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    past = len(k) - len(q)
    k, v = (np.repeat(each, HEADS // KEY_HEADS, axis=1) for each in (rotated(k, 0), v))
    scores = np.einsum("qhd,khd->hqk", rotated(q, past), k) / np.sqrt(HEAD)
    scores += np.triu(np.full((len(q), len(k)), -np.inf), past + 1)
    return np.asarray(np.einsum("hqk,khd->qhd", softmax(scores), v))


def attention_example(kind: str) -> Example:
    """Two sequences of 20 and 41 keys, whose pages are out of order."""
    lengths, tables = [20, 41], [[3, 0], [4, 1, 2]]
    new = [1, 1] if kind == "paged decode" else [5, 12]
    pages = seeded((5, 2, KEY_HEADS, PAGE, HEAD), "float16")
    queries = [seeded((count, HEADS, HEAD), "float16") + at for at, count in enumerate(new)]
    keys, values = (
        [
            pages[table, side].transpose(0, 2, 1, 3).reshape(-1, KEY_HEADS, HEAD)[:length]
            for table, length in zip(tables, lengths, strict=True)
        ]
        for side in (0, 1)
    )
    positions = [np.arange(end - count, end) for count, end in zip(new, lengths, strict=True)]
    integers: dict[str, Any] = {"q_rope_position": np.concatenate(positions)}
    integers |= {"k_rope_pos_offset": [0, 0], "rotary_mode": 1}
    inputs = {"Q" if kind == "paged decode" else "q": np.concatenate(queries)}
    if kind == "ragged prefill":
        inputs |= {"k": np.concatenate(keys), "v": np.concatenate(values)}
        integers["kv_indptr"] = np.cumsum([0, *lengths])
    else:
        inputs["pages"] = pages
        table = "page_table" if kind == "paged decode" else "page"
        integers[f"{table}_indptr"] = np.cumsum([0, *map(len, tables)])
        integers[f"{table}_values"] = np.concatenate(tables)
        integers["length_info"] = [(length - 1) % PAGE + 1 for length in lengths]
    if kind != "paged decode":
        integers |= {"q_indptr": np.cumsum([0, *new]), "causal": 1}
    floats = {"rope_scale": 1, "rope_theta": THETA, "sm_scale": HEAD**-0.5}
    inputs |= {name: np.array(value, np.int32) for name, value in integers.items()}
    inputs |= {name: np.array(value, np.float32) for name, value in floats.items()}
    return inputs, np.concatenate(list(map(causal_attention, queries, keys, values)))


def kernels() -> Iterator[Kernel]:
    yield from dlight_kernels()
    for kind in ("ragged prefill", "paged prefill", "paged decode"):
        script, example = partial(attention_script, kind), partial(attention_example, kind)
        yield Kernel(f"attention, {kind}", script, example, "output")


def output_of(*command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())
    return done


def resources(tenon: Path, script: Path, scratch: Path) -> list[str]:
    """Shared bytes, registers, bytes of stack and of spills, and whether it copies ahead."""
    flags = ["-p", "cuda", "--set", "cuda.arch=sm_80", "--json"]
    built = output_of(tenon, "build", script, *flags, "-o", scratch / "built")
    source = scratch / "built" / "model.cu"
    flags = ["-arch=sm_80", "-cubin", "-Xptxas=-v"]
    log = output_of("nvcc", *flags, source, "-o", scratch / "model.cubin").stderr

    def most(unit: str) -> int:
        return max(map(int, re.findall(rf"(\d+) {unit}", log)), default=0)

    shared = json.loads(built.stdout)["metrics"]["dyn_shared.bytes"] + most("bytes smem")
    figures = [shared, most("registers"), most("bytes stack"), most("bytes spill stores")]
    return [f"{each:,}" for each in figures] + ["yes" * ("cp.async" in source.read_text())]


def emulated(tenon: Path, script: Path, kernel: Kernel, scratch: Path) -> tuple[float, int]:
    """The error as a share of the largest result, and the bank conflicts."""
    assert kernel.example is not None
    inputs, expected = kernel.example()
    result = scratch / "result.npy"
    flags = ["-p", "cuda-emulate", "--json"]
    flags += ["--output", f"{kernel.output}={result}" if kernel.output else str(result)]
    for name, array in inputs.items():
        np.save(scratch / f"{name}.npy", array)
        flags += ["--input", f"{name}={scratch / name}.npy"]
    metrics = json.loads(output_of(tenon, "run", script, *flags).stdout)["metrics"]
    actual = np.load(result)
    error = float(np.abs(actual - expected).max() / np.abs(expected).max())
    if actual.shape != expected.shape or not error <= TOLERANCE[str(actual.dtype)]:
        raise RuntimeError(f"the result differs by {error:.0e}")
    return error, metrics.get("interpreter.bank_conflicts", 0)


def row(tenon: Path, kernel: Kernel, scripts: Path, scratch: Path) -> list[str]:
    script = scripts / (re.sub(r"\W+", "_", kernel.name) + ".py")
    if not script.exists():
        script.write_text(kernel.script())
    cells = resources(tenon, script, scratch)
    if kernel.example is None:
        return [*cells, "", "", ""]
    error, conflicts = emulated(tenon, script, kernel, scratch)
    cells += [f"{error:.0e}" if error else "0", f"{conflicts:,}"]
    if "buffer_dim_align" not in script.read_text():
        return [*cells, ""]
    unpadded = scratch / "unpadded.py"
    unpadded.write_text(script.read_text().replace("buffer_dim_align", "unread"))
    return [*cells, f"{emulated(tenon, unpadded, kernel, scratch)[1]:,}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "bin" / "tenon")
    parser.add_argument("--only", default="", help="a pattern for the kernels' names")
    parser.add_argument("--scripts", type=Path, help="a folder that keeps what TVM prints")
    args = parser.parse_args()
    print("| Kernel | Shared | Registers | Stack | Spills | `cp.async` | Error ", end="")
    print("| Conflicts | Unpadded |\n" + "|---" * 9 + "|")
    failures = 0
    for kernel in kernels():
        if not re.search(args.only, kernel.name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                cells = row(args.tenon, kernel, args.scripts or Path(folder), Path(folder))
            except RuntimeError as error:
                failures += 1
                cells = [f"failed: {error}"]
        print("| " + " | ".join([kernel.name, *cells]) + " |", flush=True)
    return int(failures != 0)


if __name__ == "__main__":
    sys.exit(main())
