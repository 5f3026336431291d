"""Whole models under the pipeline cuda, as Markdown. It needs no GPU, and times nothing.

    bench/cuda_models.py --tenon build/bin/tenon [--only NAME]... [--set OPTION]... DIR...

A first DIR with models.json holds ONNX models, as for onnx_speed.py. Any other has a folder for
each TFLite model, with its recorded input and output. docs/cuda-models.md has the method.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx_runs import Arrays, Inputs, distance, find_model, fixed_by, peer_session, seeded_inputs


@dataclass
class Model:
    name: str
    path: Path
    flags: list[str]
    inputs: Inputs  # a TFLite model's has no name
    expected: Arrays


def onnx_models(args: argparse.Namespace) -> Iterator[Model]:
    for entry in json.loads((args.folders[0] / "models.json").read_text()):
        if not any(part in entry["name"] for part in args.only or [""]):
            continue
        for form in entry["inputs"].values():
            if args.tokens and form["dtype"] == "int64" and len(form["shape"]) == 2:
                form["shape"][1] = args.tokens
        path, inputs = find_model(entry, args.folders), seeded_inputs(entry)
        expected = peer_session(path, optimizes=False).run(None, inputs)
        tensors = {name: x for name, x in inputs.items() if x.ndim}  # the rest are built in
        yield Model(entry["name"], path, fixed_by(inputs), tensors, expected)


def tflite_models(args: argparse.Namespace) -> Iterator[Model]:
    for path in sorted(args.folders[0].glob("*/model.tflite")):
        if any(part in path.parent.name for part in args.only or [""]):
            x, y = (np.load(path.with_name(f"{each}_0.npy")) for each in ("input", "output"))
            yield Model(path.parent.name, path, [], {"": x}, [y])


def emulated(model: Model, command: list[str | Path], seconds: float, folder: Path) -> str:
    """How far the emulator's results are from the expected ones. A race is an error."""
    files: list[str | Path] = []
    for index, (name, value) in enumerate(model.inputs.items()):
        np.save(folder / f"x{index}.npy", value)
        files += ["--input", f"{name}={folder}/x{index}.npy".removeprefix("=")]
    outputs = [folder / f"y{index}.npy" for index in range(len(model.expected))]
    files += [f"--output={path}" for path in outputs]
    try:
        subprocess.run([*command, *files], check=True, timeout=seconds, stdout=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        return "too slow"
    actual = [np.load(path) for path in outputs]
    if all(map(np.array_equal, actual, model.expected)):
        return "exact"
    return f"{distance([each.astype(float) for each in actual], model.expected):.0e}"


def spilled_bytes(source: Path, arch: str) -> int:
    command = ["nvcc", f"-arch={arch}", "-Xptxas", "-v", "-cubin", source.name]
    done = subprocess.run(command, cwd=source.parent, check=True, capture_output=True, text=True)
    counts = re.findall(r"(\d+) bytes spill stores", done.stderr)
    if not counts:
        raise RuntimeError(f"ptxas reports on no kernel of {source}")
    return sum(map(int, counts))


def row_of(model: Model, args: argparse.Namespace, folder: Path) -> list[str]:
    flags = [str(model.path), *model.flags, *(f"--set={setting}" for setting in args.set)]

    def built(arch: str) -> dict[str, float]:
        command = [args.tenon, "build", *flags, "-p", "cuda", f"--set=cuda.arch={arch}"]
        printed = subprocess.check_output([*command, "-o", folder / arch, "--json"])
        return dict(json.loads(printed)["metrics"])

    metrics = built("any")
    spills = []
    for arch in args.archs:
        built(arch)
        spills.append(str(spilled_bytes(folder / arch / "model.cu", arch)))
    run = [args.tenon, "run", *flags, "-p", "cuda-emulate"]
    return [
        model.name,
        f"{metrics['cuda.launches']:.0f}",
        f"{metrics['cuda.single_thread_launches']:.0f}",
        f"{metrics['cuda.tensor_core_share']:.2f}",
        f"{metrics.get('pools.workspace.bytes', 0):,.0f}",
        emulated(model, run, args.seconds, folder) if args.seconds else "",
        ", ".join(spills),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--only", action="append", help="models whose names hold this")
    parser.add_argument("--set", action="append", default=[], help="an option for tenon")
    parser.add_argument("--tokens", type=int, help="another length for a text's inputs")
    parser.add_argument("--seconds", type=float, default=120, help="for the emulator; 0 skips it")
    parser.add_argument("--archs", type=str.split, default="sm_75 sm_86 sm_90 sm_120")
    args = parser.parse_args()
    titles = "Model | Launches | On one thread | Tensor cores | Workspace | Emulated | Spills"
    print(f"| {titles} |\n|---" + "|---:" * 6 + "|")
    is_onnx = (args.folders[0] / "models.json").exists()
    for model in onnx_models(args) if is_onnx else tflite_models(args):
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(row_of(model, args, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main()
