"""Running an ONNX model in tenon and in ONNX Runtime, for the benchmarks that compare them."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Arrays = list[np.ndarray]
Inputs = dict[str, np.ndarray]


def run_tenon(
    tenon: Path, model: Path, inputs: Inputs, outputs: int, *flags: str, cache: str = ""
) -> tuple[Arrays, dict[str, Any]]:
    """Unless it is given a cache, with an empty one, so that the model is compiled."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [str(tenon), "run", str(model), "--json", *flags]
        for index, (key, value) in enumerate(inputs.items()):
            np.save(folder / f"x{index}.npy", value)
            command += ["--input", f"{key}={folder}/x{index}.npy"]
        command += [f"--output={folder}/y{index}.npy" for index in range(outputs)]
        start = time.perf_counter()
        printed = subprocess.check_output(command, env={**os.environ, "TENON_CACHE": cache or name})
        metrics = json.loads(printed)["metrics"] | {"seconds": time.perf_counter() - start}
        return [np.load(folder / f"y{index}.npy") for index in range(outputs)], metrics


def peer_session(
    model: Path | bytes, threads: int = 1, optimizes: bool = True, profile: str = ""
) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_profiling = bool(profile)
    options.profile_file_prefix = profile
    if profile:  # packed weights would have no shapes in it
        options.add_session_config_entry("session.disable_prepacking", "1")
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def distance(actual: Arrays, expected: Arrays) -> float:
    pairs = zip(actual, expected, strict=True)
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)


def find_model(entry: dict[str, Any], folders: list[Path]) -> Path:
    """The entry is one of models.json, which lies in the first folder."""
    named = (folder / f"{entry['name']}.onnx" for folder in folders)
    return next(path for path in (folders[0] / entry["path"], *named) if path.exists())


def seeded_inputs(entry: dict[str, Any]) -> Inputs:
    random = np.random.default_rng(0)
    return {
        name: np.asarray(random.uniform(form["range"][0], form["range"][1], form["shape"])).astype(
            form["dtype"]
        )
        for name, form in entry["inputs"].items()
    }


def fixed_by(inputs: Inputs) -> list[str]:
    """The options with which `tenon build` takes what `tenon run` takes from its files."""
    shapes = [f"{name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items() if x.ndim]
    values = [f"{name}={x}" for name, x in inputs.items() if not x.ndim]
    options = {"shapes": shapes, "values": values}
    return [f"--set=specialize.{key}={json.dumps(each)}" for key, each in options.items() if each]
