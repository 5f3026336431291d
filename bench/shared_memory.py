#!/usr/bin/env python3
"""Sets tenon's shared bytes and barriers beside Apache TVM's, and beside the most bytes that the
emulator sees live between two barriers. Needs the packages in bench/requirements-tvm.txt.
"""

import argparse
import dataclasses
import importlib
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tvm_shared_peer

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path += [str(TESTS / "helpers"), str(TESTS / "plugins/cuda_dyn_shared")]
harness = importlib.import_module("harness")
gpu_programs = importlib.import_module("gpu_programs")
random_kernels = importlib.import_module("random_kernels")


@dataclasses.dataclass
class Figures:
    bytes: int
    barriers: int
    live: int


@dataclasses.dataclass
class Row:
    name: str
    plain: Figures
    tight: Figures
    peer: tvm_shared_peer.Merged | None


def measure(path: Path, inputs: list[Any], extent: int, adds_barriers: bool) -> Figures:
    flags = [*harness.input_flags(inputs, path.parent), "--output", path.parent / "out.npy"]
    flags += ["-p", "cuda-emulate", "--set", f"merge-shared.extent={extent}"]
    flags += ["--set", f"merge-shared.add_barriers={str(adds_barriers).lower()}"]
    merged = harness.metrics("run", path, *flags)
    unmerged = ["--set", "merge-shared.merge=false"]
    # Unmerged buffers cannot be split off, so that run ends at the barriers.
    pipeline = path.parent / "barriers.toml"
    pipeline.write_text('extends = "cuda-emulate"\nskip = ["split-kernels"]\n')
    flags[flags.index("cuda-emulate")] = pipeline
    live = harness.metrics("run", path, *flags, *unmerged)["interpreter.shared_peak_live"]
    return Figures(int(merged["dyn_shared.bytes"]), int(merged["dyn_shared.barriers"]), int(live))


def compare(name: str, text: str, inputs: list[Any], extent: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = harness.script(folder, text)
        printed = harness.tenon("opt", path, "--set", "tvmscript.print_as=v0.26").stdout
        plain, tight = (measure(path, inputs, extent, adds) for adds in (False, True))
    row = Row(name, plain, tight, tvm_shared_peer.merge(printed, extent))
    peer = f"{row.peer.bytes} | {row.peer.barriers}" if row.peer else "fails | "
    ours = f"{plain.live} | {plain.bytes} | {plain.barriers} | {tight.bytes} | {tight.barriers}"
    print(f"| {name} | {ours} | {peer} |")
    return row


def summarise(rows: list[Row]) -> None:
    merged = [(row, row.peer) for row in rows if row.peer]
    whole = [(row, peer) for row, peer in merged if peer.barriers is not None]
    print(f"\nTVM {tvm_shared_peer.VERSION} lowers {len(whole)} of {len(rows)}", end="; ")
    print(f"its merge alone takes {len(merged) - len(whole)} more.")
    for mode in ("plain", "tight"):
        over = [getattr(row, mode).bytes / getattr(row, mode).live for row in rows]
        print(f"{mode}: bytes / live: mean {statistics.mean(over):.4f}, worst {max(over):.4f}")
        for title, pairs in [("whole lowering", whole), ("any merge", merged)]:
            ratios = {row.name: getattr(row, mode).bytes / peer.bytes for row, peer in pairs}
            larger = [name for name, ratio in ratios.items() if ratio > 1]
            print(
                f"  bytes / TVM's, {title}: mean {statistics.mean(ratios.values()):.3f}", end="; "
            )
            print(f"larger in {larger}")
        ours = sum(getattr(row, mode).barriers for row, _ in whole)
        print(f"  barriers: {ours}; TVM: {sum(peer.barriers or 0 for _, peer in whole)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="how many random kernels")
    seeds = parser.parse_args().seeds
    print("| Kernel | Live | Bytes | Barriers | Tight bytes | Barriers | TVM bytes | Barriers |")
    print("|---" * 8 + "|")
    rows = []
    for case in gpu_programs.EXAMPLES:
        inputs, _ = case(np.random.default_rng(0))
        text = gpu_programs.path_of(case).read_text()
        rows.append(compare(case.__name__, text, inputs, extent=inputs[0].shape[-1]))
    extent = random_kernels.EXTENTS[-1]
    for seed in range(seeds):
        kernel = random_kernels.Kernel(seed)
        rows.append(compare(f"seed {seed}", kernel.text, kernel.inputs(extent), extent))
    summarise(rows)


if __name__ == "__main__":
    main()
