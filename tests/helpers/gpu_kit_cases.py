"""gpu_kit_cases.py FOLDER: records the tests' GPU programs and their answers, for scripts/gpu-kit.

With TENON_DATA it adds the public models, with the outputs that TensorFlow Lite Micro gave.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import gpu_programs
import harness
import numpy as np
from cuda_dyn_shared.random_kernels import EXTENTS, Kernel
from tflite_models import run_on_tflite_micro

RANDOM_KERNELS = 12


def record(folder, program, inputs, expected, *flags):
    """The program is a model's path, or a text."""
    folder.mkdir(parents=True)
    is_model = isinstance(program, Path)
    path = Path(shutil.copy(program, folder)) if is_model else harness.script(folder, program)
    np.savez_compressed(folder / "arrays.npz", *inputs, expected=expected)
    tolerance = 1e-3 if expected.dtype.kind == "f" else 0
    facts = {"program": path.name, "tolerance": tolerance, "flags": flags}
    (folder / "case.json").write_text(json.dumps(facts))


def record_kernels(folder):
    for case in gpu_programs.ALL:
        text = gpu_programs.path_of(case).read_text()
        arrays = case(np.random.default_rng(0))
        record(folder / case.__name__, text, *arrays)
        if (bare := gpu_programs.without_barriers(text)) != text:
            record(folder / f"{case.__name__}_without_barriers", bare, *arrays)
    # Their answers are the interpreter's, with a barrier after each statement, and no GPU's pass.
    for seed in range(RANDOM_KERNELS):
        kernel = Kernel(seed)
        inputs, safe = kernel.inputs(EXTENTS[-1]), harness.script(folder, kernel.safe_text)
        [expected] = harness.run(safe, inputs, pipeline="interpret")
        safe.unlink()
        record(folder / f"random_{seed:02}", kernel.text, inputs, expected)


def record_models(folder):
    example = harness.ROOT / "examples/model/model.tflite"
    x = np.load(example.with_name("input.npy"))
    record(folder / "example", example, [x], *run_on_tflite_micro(example, [x]))
    if not os.environ.get("TENON_DATA"):
        return print("TENON_DATA is not set, so the kit has no public models", file=sys.stderr)
    for model in sorted(Path(os.environ["TENON_DATA"]).glob("models/*/model.tflite")):
        x, y = (
            np.stack([np.load(model.with_name(f"{side}_{sample}.npy")) for sample in (0, 1)])
            for side in ("input", "output")
        )
        record(folder / model.parent.name, model, [x], y, "--samples")
    shutil.copy(Path(os.environ["TENON_DATA"], "models/ORIGIN.md"), folder.parent)


if __name__ == "__main__":
    record_kernels(Path(sys.argv[1], "shared"))
    record_models(Path(sys.argv[1], "models"))
