"""Times tenon beside a peer in one process, once its result is found right."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from .cases import relax
from .hosts import python_with_torch
from .machine import KIT, Job, Machine, Mode
from .models import network_case
from .networks import NETWORKS
from .products import SUMS
from .schedule import Step

SHAPES = [(2048,) * 3, (4096,) * 3, (8192,) * 3, (4096, 11008, 4096), (4096, 4096, 11008)]


def note_figures(job: Job, kind: str, peer: str, printed: str) -> None:
    """Both times, and perhaps both peaks of memory."""
    line = next(line for line in printed.splitlines() if line.startswith("figures:"))
    ours, theirs, *memory = map(float, line.split()[1:])
    ratio = theirs / ours
    note = f"{ours:.1f} us, and {peer} {theirs:.1f}: {ratio:.3f} of its speed"
    if memory:
        note += f"; {memory[0] / 2**20:.1f} MiB, and {peer} {memory[1] / 2**20:.1f}"
    if job.machine.mode is Mode.GPU:
        job.notes.insert(0, note)
        job.machine.ratios[kind].append(ratio)


def kernel(kind: str, peer: str, sizes: tuple[int, ...], write: Callable[[Path], Path]) -> Step:
    """gpu.cu knows each kind's tensors and its peer."""

    def timer(job: Job) -> Path:
        return job.program("gpu.cu", "-lcublas", "-lcusparse")

    def build(job: Job) -> None:
        job.need_gpu()
        job.launcher(write(job.folder))
        timer(job)

    def timing(job: Job) -> None:
        printed = job.run(timer(job), job.folder / "built/model.so", kind, *sizes, compares=True)
        note_figures(job, kind, peer, printed)

    return Step(f"bench/{kind}_{'x'.join(map(str, sizes))}", build, timing)


def product(dtype: str, m: int, n: int, k: int) -> Step:
    body = f"return R.matmul(a, R.permute_dims(b), out_dtype='{SUMS[dtype]}')"
    write = partial(relax, body=body, a=((m, k), dtype), b=((n, k), dtype))
    return kernel(dtype, "cuBLAS", (m, n, k), write)


def streaming(kind: str, value: str, *shape: int) -> Step:
    return kernel(
        kind, "a copy", shape, partial(relax, body=f"return {value}", x=(shape, "float32"))
    )


def network(name: str, precision: str) -> Step:
    def build(job: Job) -> None:
        python_with_torch(job)
        case = network_case(NETWORKS[name], precision, job.folder)
        np.save(job.folder / "expected.npy", case.expected)
        job.launcher(case.program, *case.build_flags, "--set=cuda.embedded_bytes=1")

    def timing(job: Job) -> None:
        words = ["-m", "gpu_kit.against_torch", name, precision, "built", "expected.npy"]
        printed = job.run(*python_with_torch(job), *words, compares=True)
        note_figures(job, name, "PyTorch", printed)

    return Step(f"bench/{name}_{precision}", build, timing)


def steps(precision: str) -> list[Step]:
    spmm = KIT / "recorded/shared/spmm_csr/program.py"
    return [
        *(product(dtype, *shape) for dtype in ("float16", "int8") for shape in SHAPES),
        streaming("elementwise", "R.multiply(x, R.nn.relu(x))", 16384, 4096),
        streaming("softmax", "R.nn.softmax(x, axis=-1)", 16384, 4096),
        streaming("softmax", "R.nn.softmax(x, axis=-1)", 131072, 512),
        *(network(name, precision) for name in NETWORKS),
        kernel("spmm", "cuSPARSE", (262144, 64, 32), lambda _folder: spmm),
    ]


def means(machine: Machine) -> list[str]:
    return [
        f"{kind}: {statistics.geometric_mean(ratios):.3f} of the peer's speed, "
        f"as the geometric mean of {len(ratios)}"
        for kind, ratios in machine.ratios.items()
        if len(ratios) > 1
    ]
