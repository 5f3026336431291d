"""Public models under the emulator. bench/cuda_models.py has the larger ones."""

import harness
import numpy as np
import pytest
from scheduling import check

MODELS = ["ad01", "hello_world", "kws", "micro_speech", "resnet8", "resnet8_float", "strww"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_recorded_output(name, tmp_path):
    folder = harness.data(f"models/{name}")
    path = tmp_path / "model.tflite"
    path.write_bytes((folder / "model.tflite").read_bytes())
    x, y = (np.load(folder / f"{each}_0.npy") for each in ("input", "output"))
    metrics = check(path, [x], y, tolerance=0)
    assert metrics["cuda.single_thread_launches"] == 0
    assert name != "resnet8" or metrics["cuda.tensor_core_share"] >= 0.9
