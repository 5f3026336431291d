"""ONNX models on the host beside ONNX Runtime, as Markdown. docs/benchmarks.md has the method.

    bench/onnx_speed.py --tenon build/bin/tenon [--threads N] [--only NAME]... DIR...

The first DIR holds models.json. A model that is not at its path there is NAME.onnx in another.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import tenon
from onnx import TensorProto, helper
from onnx_runs import (
    Arrays,
    Inputs,
    distance,
    find_model,
    fixed_by,
    peer_session,
    run_tenon,
    seeded_inputs,
)
from timing import seconds_per_call

ROUNDS = 25
TURN_SECONDS = 0.005
SPIN_SECONDS = 0.06  # in which the other side's idle threads go to sleep
Call = Callable[[], object]


@dataclass
class Trial:
    tenon: Path
    model: Path
    built: Path
    inputs: Inputs
    like_outputs: Arrays
    threads: int

    def __post_init__(self) -> None:
        self.outputs = [np.ones_like(each) for each in self.like_outputs]

    def ours(self) -> Call:
        tensors = {name: x for name, x in self.inputs.items() if x.ndim}  # the rest are built in
        call = tenon.compile(self.built).bind(tensors, self.outputs)
        call()
        return call

    def theirs(self) -> Call:
        return bound_session(peer_session(self.model, self.threads), self.inputs)


def bound_session(session: Any, inputs: Inputs) -> Call:
    """With bound tensors, a call converts nothing."""
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return partial(session.run_with_iobinding, binding)


def empty_call() -> Call:
    """With no operator to run, all of a call's time is overhead."""
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    graph = helper.make_graph([], "empty", [value], [value])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    return bound_session(peer_session(model.SerializeToString()), {"x": np.ones(1, np.float32)})


def in_turns(trial: Trial) -> tuple[float, float, Arrays]:
    """tenon's seconds, the peer's less its overhead, and tenon's results."""
    calls = (trial.ours(), trial.theirs(), empty_call())
    count = math.ceil(TURN_SECONDS / seconds_per_call(calls[0], 1))
    times: list[list[float]] = [[], [], []]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(SPIN_SECONDS if trial.threads > 1 and call is not calls[2] else 0)
            own.append(seconds_per_call(call, count))
    ours, theirs, overhead = map(statistics.median, times)
    return ours, theirs - overhead, trial.outputs


def resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def added_bytes(trial: Trial, is_ours: bool) -> int:
    """What loading the model and three runs add to the peak of a process that has the library."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    seconds_per_call(trial.ours() if is_ours else trial.theirs(), 1)
    return resident_bytes("VmHWM") - before


def in_a_new_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def multiply_adds(node: dict[str, Any]) -> int:
    """Of one operator in the peer's profile, taps in the padding included."""
    name = node.get("op_name", "")
    given, taken = (
        [shape for each in node.get(side, []) for shape in each.values()]
        for side in ("input_type_shape", "output_type_shape")
    )
    if name in ("Conv", "ConvInteger", "QLinearConv"):
        return int(math.prod(taken[0]) * math.prod(given[3 if name[0] == "Q" else 1][1:]))
    if name == "ConvTranspose":
        return int(math.prod(given[0]) * math.prod(given[1][1:]))
    if name in ("MatMul", "MatMulInteger", "QLinearMatMul"):
        return int(math.prod(taken[0]) * given[0][-1])
    if name == "Gemm":
        return int(math.prod(given[0]) * taken[0][1])
    if name in ("LSTM", "GRU", "RNN"):
        return int(math.prod(given[0][:2]) * (math.prod(given[1]) + math.prod(given[2])))
    return 0


def plain_run(model: Path, inputs: Inputs, folder: Path) -> tuple[Arrays, int]:
    """The peer's results with no optimization, and the multiply-adds that they took."""
    session = peer_session(model, optimizes=False, profile=str(folder / "profile"))
    results = session.run(None, inputs)
    events = json.loads(Path(session.end_profiling()).read_text())
    return results, sum(multiply_adds(event.get("args", {})) for event in events)


def start_seconds(tenon: Path, model: Path, inputs: Inputs, flags: list[str]) -> list[float]:
    """Of `tenon run` with an empty cache, and of the same again."""
    with tempfile.TemporaryDirectory() as cache:
        runs = [run_tenon(tenon, model, inputs, 0, *flags, cache=cache) for _ in range(2)]
    return [metrics["seconds"] for _, metrics in runs]


def compare(
    args: argparse.Namespace, entry: dict[str, Any], peaks: dict[str, float]
) -> list[float]:
    """Prints a row. Gives tenon's seconds, and the ratios of time and of memory."""
    model = find_model(entry, args.folders)
    inputs = seeded_inputs(entry)
    flags = [word for setting in args.set for word in ("--set", setting)]
    with tempfile.TemporaryDirectory() as scratch:
        expected, work = plain_run(model, inputs, Path(scratch))
        built = Path(scratch) / "built"
        shapes = [] if args.symbolic else fixed_by(inputs)
        command = [args.tenon, "build", model, "-o", built, "--precompile", *flags, *shapes]
        began = time.perf_counter()
        subprocess.run(command, check=True, env={**os.environ, "TENON_CACHE": scratch})
        building = time.perf_counter() - began
        trial = Trial(args.tenon, model, built, inputs, expected, args.threads)
        ours, theirs, actual = in_a_new_process(in_turns, trial)
        memory = [in_a_new_process(added_bytes, trial, side) for side in (True, False)]
    share = work / ours / args.threads / peaks["int8" if entry["quantized"] else "float32"]
    spread = distance(peer_session(model).run(None, inputs), expected)
    cells = [
        entry["name"],
        f"{ours * 1e6:,.0f}" if ours > 1e-4 else f"{ours * 1e6:.1f}",
        f"{theirs / ours:.2f}",
        f"{share:.0%}",
        f"{memory[0] / 1e6:.1f}",
        f"{memory[0] / memory[1]:.2f}",
        f"{distance(actual, expected):.0e}; {spread:.0e}",
        f"{building:.1f}",
    ]
    if args.starts:
        cells[-1] = "{:.1f}; {:.2f}".format(*start_seconds(args.tenon, model, inputs, flags))
    print("|", " | ".join(cells), "|", flush=True)
    return [ours, theirs / ours, memory[0] / memory[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1, help="on each side")
    parser.add_argument("--only", action="append", help="models whose names hold this")
    parser.add_argument("--set", action="append", default=[], help="an option for tenon")
    parser.add_argument("--symbolic", action="store_true", help="leaves free axes free")
    parser.add_argument("--starts", action="store_true", help="times a first and a second run")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    if args.threads == 1:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    peaks = json.loads(subprocess.check_output([args.tenon.with_name("tenon_bench"), "--peaks"]))
    last = "First run; second, s" if args.starts else "Build and compile, s"
    titles = "Model | tenon, µs | Speed-up | Share of peak | Added, MB | To the peer's"
    print(f"| {titles} | Difference; the peer's own | {last} |")
    print("|---" + "|---:" * 7 + "|")
    entries = json.loads((args.folders[0] / "models.json").read_text())
    chosen = [each for each in entries if any(part in each["name"] for part in args.only or [""])]
    rows = [compare(args, entry, peaks) for entry in chosen]
    mean = statistics.geometric_mean
    speeds, memories = [row[1] for row in rows], [row[2] for row in rows]
    print(f"\nSpeed-up: geometric mean {mean(speeds):.2f}, least {min(speeds):.2f}.")
    if long := [row[1] for row in rows if row[0] > 1e-3]:
        print(f"Of the {len(long)} that take over a millisecond: {mean(long):.2f}.")
    print(f"Memory: geometric mean {mean(memories):.2f}, most {max(memories):.2f}.")


if __name__ == "__main__":
    main()
