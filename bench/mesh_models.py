"""The cases of mesh.py that take real models: MiniLM on one rank and on two, and planning GPT-2."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TOKENS = 128
MEMORY = "60 MiB"
DEVICES = 64

# In a process of its own, since a child's peak starts at the size of its parent.
PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def find(name: str, folders: list[Path]) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return folder / name
    sys.exit(f"none of the folders has {name}")


def build(
    tenon: Path, model: Path, out: Path, grid: list[int], settings: dict[str, object], *flags: str
) -> dict[str, float]:
    """Gives the metrics, and the milliseconds of each step."""
    lines = ['extends = "mesh"', "[[info.mesh]]", f"shape = {grid}", "[set]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    pipeline = out.with_suffix(".toml")
    pipeline.write_text("\n".join(lines))
    command = [f"{tenon}", "build", f"{model}", "-p", f"{pipeline}", "-o", f"{out}", *flags]
    done = subprocess.run([*command, "--json", "--timings"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    return {**result["metrics"], **{each["step"]: each["ms"] for each in result["timings"]}}


def measure_minilm(tenon: Path, model: Path, folder: Path, rounds: int) -> None:
    import onnxruntime

    inputs = {
        "input_ids": np.random.default_rng(0).integers(0, 30000, (1, TOKENS)),
        "attention_mask": np.ones((1, TOKENS), np.int64),
        "token_type_ids": np.zeros((1, TOKENS), np.int64),
    }
    expected = onnxruntime.InferenceSession(model).run(None, inputs)[0]
    flags = [f"--output={folder}/y.npy", "--repeat=30", "--json"]
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags.append(f"--input={name}={folder / name}.npy")
    fixed: dict[str, object] = {"specialize.shapes": [f"{name}=1x{TOKENS}" for name in inputs]}
    limited = f"2 ranks, {MEMORY}"
    cases = {
        "1 rank": (1, fixed),
        "2 ranks": (2, fixed),
        "2 ranks, no overlap": (2, {**fixed, "shard.overlap": False}),
        "2 ranks, symbolic": (2, {}),
        limited: (2, {**fixed, "shard.memory": MEMORY}),
    }
    commands, metrics = {}, {}
    for number, (name, (ranks, settings)) in enumerate(cases.items()):
        out = folder / f"minilm{number}"
        metrics[name] = build(tenon, model, out, [ranks], settings, "--precompile")
        commands[name] = [f"{tenon}", "run", f"{out}", *flags]

    def milliseconds(command: list[str]) -> float:
        median = json.loads(subprocess.check_output(command))["metrics"]["run.median_us"]
        np.testing.assert_allclose(np.load(folder / "y.npy"), expected, atol=1e-4)
        return float(median) / 1000

    times = [{name: milliseconds(commands[name]) for name in cases} for _ in range(rounds)]
    medians = {name: statistics.median(each[name] for each in times) for name in cases}
    for name, median in medians.items():
        speed = medians["1 rank"] / median
        print(f"MiniLM, {name:24}{median:8.1f} ms {speed:6.2f} times as fast as 1 rank")
    planned = metrics[limited]["mesh.memory_bytes"]
    print(f"MiniLM, {limited:24}{planned / 2**20:8.1f} MiB planned on each")
    for name in ("1 rank", limited):
        peak = int(
            subprocess.check_output([sys.executable, "-c", PEAK_OF_COMMAND, *commands[name]])
        )
        print(f"MiniLM, {name:24}{peak / 2**20:8.1f} MiB resident in the largest process")


def measure_planning(tenon: Path, model: Path, folder: Path, rounds: int) -> None:
    """The model is one of onnx_exports.py, which lists its inputs beside it."""
    listed = json.loads((model.parent / "models.json").read_text())
    [inputs] = [each["inputs"] for each in listed if each["path"] == model.name]
    shapes = [f"{name}={'x'.join(map(str, each['shape']))}" for name, each in inputs.items()]
    for grid in ([DEVICES], [8, DEVICES // 8]):
        wholes, passes = [], []
        for _ in range(rounds):
            start = time.perf_counter()
            figures = build(tenon, model, folder / "gpt", grid, {"specialize.shapes": shapes})
            wholes.append(time.perf_counter() - start)
            passes.append(figures["shard"] / 1000)
        print(
            f"GPT-2, planning for {grid!s:12}{statistics.median(passes):8.2f} s in shard, "
            f"{statistics.median(wholes):.2f} s for the whole build"
        )


def measure(tenon: Path, folders: list[Path], rounds: int) -> None:
    minilm, gpt = find("minilm_l6.onnx", folders), find("gpt.onnx", folders)
    with tempfile.TemporaryDirectory() as folder:
        measure_minilm(tenon, minilm, Path(folder), rounds)
        measure_planning(tenon, gpt, Path(folder), rounds)
