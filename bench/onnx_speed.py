"""ONNX models on the host beside ONNX Runtime on one thread, as Markdown.

    bench/onnx_speed.py --tenon build/bin/tenon models DIR...
    bench/onnx_speed.py --tenon build/bin/tenon growth

The first DIR holds models.json. A model that is not at its path there is NAME.onnx in another.
`growth` makes models of its own, with many operators or large weights.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

Arrays = list[np.ndarray]
Inputs = dict[str, np.ndarray]
REPEATS = 9


def run_tenon(
    tenon: Path, model: Path, inputs: Inputs, outputs: int, *flags: str
) -> tuple[Arrays, dict[str, Any]]:
    """With an empty cache, so that a model is compiled."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [str(tenon), "run", str(model), "--json", *flags]
        for index, (key, value) in enumerate(inputs.items()):
            np.save(folder / f"x{index}.npy", value)
            command += ["--input", f"{key}={folder}/x{index}.npy"]
        command += [f"--output={folder}/y{index}.npy" for index in range(outputs)]
        start = time.perf_counter()
        printed = subprocess.check_output(command, env={**os.environ, "TENON_CACHE": name})
        metrics = json.loads(printed)["metrics"] | {"seconds": time.perf_counter() - start}
        return [np.load(folder / f"y{index}.npy") for index in range(outputs)], metrics


def run_peer(model: Path, inputs: Inputs, optimizes: bool) -> tuple[Arrays, float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        outputs = session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return outputs, float(np.median(times)) * 1e6


def distance(actual: Arrays, expected: Arrays) -> float:
    pairs = zip(actual, expected, strict=True)
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)


def compare_models(tenon: Path, folders: list[Path]) -> None:
    print("| Model | Difference | The peer's own | Time, to the peer's |\n|---|---:|---:|---:|")
    for entry in json.loads((folders[0] / "models.json").read_text()):
        places = [folders[0] / entry["path"], *(each / f"{entry['name']}.onnx" for each in folders)]
        model = next(path for path in places if path.exists())
        rng = np.random.default_rng(0)
        inputs = {
            key: rng.uniform(form["range"][0], form["range"][1], form["shape"]).astype(
                form["dtype"]
            )
            for key, form in entry["inputs"].items()
        }
        plain, _ = run_peer(model, inputs, False)
        optimized, peer_us = run_peer(model, inputs, True)
        flags = ["--repeat", str(REPEATS), "--set", "parallelize.threads=1"]
        actual, metrics = run_tenon(tenon, model, inputs, len(plain), *flags)
        print(
            f"| {entry['name']} | {distance(actual, plain):.0e} | {distance(optimized, plain):.0e} "
            f"| {metrics['run.median_us'] / peer_us:.2f} |"
        )


def write_layers(path: Path, count: int, width: int) -> None:
    """Dense layers, each of three operators and with weights of its own."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    with path.with_suffix(".data").open("wb") as data:
        for k in range(count):
            matrix = (rng.random((width, width), np.float32) - 0.5) * np.float32(3 / width**0.5)
            stored = onnx.TensorProto(
                name=f"w{k}", dims=matrix.shape, data_type=onnx.TensorProto.FLOAT
            )
            stored.data_location = onnx.TensorProto.EXTERNAL
            stored.external_data.add(key="location", value=Path(data.name).name)
            stored.external_data.add(key="offset", value=str(data.tell()))
            data.write(matrix.tobytes())
            weights += [stored, numpy_helper.from_array(matrix[0], f"b{k}")]
            nodes += [
                helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"p{k}"]),
                helper.make_node("Add", [f"p{k}", f"b{k}"], [f"s{k}"]),
                helper.make_node("Tanh", [f"s{k}"], [f"x{k + 1}"]),
            ]
    first, last = (
        helper.make_tensor_value_info(f"x{k}", onnx.TensorProto.FLOAT, [1, width])
        for k in (0, count)
    )
    graph = helper.make_graph(nodes, "layers", [first], [last], weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    path.write_bytes(model.SerializeToString())


def peak_megabytes(*command: object) -> float:
    """Of resident memory, which counts the pages of mapped files. GNU time measures it."""
    timed = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    return int(subprocess.run(timed, check=True, capture_output=True).stderr.split()[-1]) * 1.024e-3


def measure_growth(tenon: Path) -> None:
    print("| Operators | Weights, MB | Build, s | Its memory, MB | First run, s | Difference |")
    print("|---:" * 6 + "|")
    for count, width in [(100, 32), (1000, 32), (24, 2048), (45, 4096)]:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.onnx"
            write_layers(model, count, width)
            start = time.perf_counter()
            peak = peak_megabytes(tenon, "build", model, "-o", Path(folder) / "built")
            seconds = time.perf_counter() - start
            inputs = {"x0": np.ones((1, width), np.float32)}
            actual, metrics = run_tenon(tenon, model, inputs, 1)
            difference = distance(actual, run_peer(model, inputs, False)[0])
            print(
                f"| {count * 3:,} | {count * width**2 * 4e-6:,.0f} | {seconds:.2f} | {peak:,.0f} "
                f"| {metrics['seconds']:.1f} | {difference:.0e} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("what", choices=["models", "growth"])
    parser.add_argument("folders", type=Path, nargs="*")
    arguments = parser.parse_args()
    if arguments.what == "models":
        compare_models(arguments.tenon, arguments.folders)
    else:
        measure_growth(arguments.tenon)


if __name__ == "__main__":
    main()
