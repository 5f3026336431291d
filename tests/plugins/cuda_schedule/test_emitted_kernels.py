"""The text of scheduled kernels: what ptxas makes of it, and what it computes on the CPU."""

import re
import shutil
import subprocess

import harness
import numpy as np
import pytest
from cuda_on_cpu import OnCpu
from scheduling import built, exact_product, graph, product, random, softmax

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@needs_nvcc
@pytest.mark.parametrize(
    ("dtype", "layout", "m", "n", "k", "sm"),
    [
        ("float16", "nt", 2048, 2048, 2048, 90),
        ("int8", "nt", 4096, 4096, 4096, 90),
        ("float16", "nt", 8192, 8192, 8192, 80),
        ("int8", "nt", 4096, 11008, 4096, 80),
        ("float16", "nt", 4096, 4096, 11008, 90),
        ("bfloat16", "nn", 4001, 4008, 4040, 90),
    ],
)
def test_ptxas_spills_nothing(dtype, layout, m, n, k, sm, tmp_path):
    b = (n, k) if layout == "nt" else (k, n)
    folder = built(product(tmp_path, ((m, k), dtype), (b, dtype), layout, dtype))
    assert "mma.sync" in (folder / "model.cu").read_text()
    command = ["nvcc", f"-arch=sm_{sm}", "-Werror", "all-warnings", "-Xptxas", "-v", "-cubin"]
    done = subprocess.run([*command, "model.cu"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stderr) == ["0"] * 3


@needs_nvcc
def test_the_device_launches_a_dense_layer_once(tmp_path):
    """Through NVRTC, against the driver that only records its calls."""
    inputs = [random("float16", 70, 256), random("float16", 128, 256), random("float32", 128)]
    driver = harness.BUILD / "tests/plugins/cuda/driver"
    env = {"LD_LIBRARY_PATH": driver, "DRIVER_LOG": tmp_path / "log", "DRIVER_ARGS": "ppppl"}
    flags = ["--set", "tile-matmul.tile=64x64"]
    harness.run(harness.PROGRAMS / "dense_layer.py", inputs, *flags, pipeline="cuda", env=env)
    pointers = " ".join(f"p{each.nbytes}" for each in inputs)
    assert (tmp_path / "log").read_text().splitlines()[1:] == [
        "opt-in 65536",
        f"launch model_main_kernel 4 1 1 128 1 1 65536 {pointers} p0 l70",
    ]


def test_a_graph_runs_on_the_cpu(tmp_path):
    """The first product turns its ring of stages; the second has two bands of blocks, and a
    factor that must be copied."""
    x, w = random("float16", 30, 456) / 16, random("float16", 456, 24)
    v, bias = random("float16", 24, 578) / 4, random("float32", 578)
    body = """
        hidden = R.nn.relu(R.matmul(x, w))
        logits = R.matmul(R.permute_dims(v), R.permute_dims(hidden), out_dtype="float32")
        shifted = R.add(R.permute_dims(logits), bias)
        y: R.Tensor((30, 578), "float32") = R.nn.softmax(shifted)
        return y"""
    path = graph(tmp_path, {"x": x, "w": w, "v": v, "bias": bias}, body)
    expected = softmax(np.maximum(exact_product(x, w), 0) @ v + bias)
    status, y = OnCpu(built(path)).launch([x, w, v, bias, np.zeros((30, 578), np.float32)])
    assert status == 0
    np.testing.assert_allclose(y, expected, rtol=1e-2)
