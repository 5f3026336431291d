"""The examples, built away from the checkout."""

import json
import shutil
import subprocess

import harness
import numpy as np
import pytest
from tflite_models import RELU, SAME, VALID, ModelWriter

EXAMPLES = harness.ROOT / "examples"
STRICT_C = ["cc", "-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.fixture
def sdk(tmp_path):
    return shutil.copytree(harness.ROOT / "sdk", tmp_path / "sdk")


def test_a_pass_in_c_runs_from_a_pipeline_that_extends_host(tmp_path, sdk):
    folder = shutil.copytree(EXAMPLES / "plugins" / "reciprocal", tmp_path / "vendor")
    flags = ["-shared", "-fPIC", f"-I{sdk}/include", "-o", "reciprocal.so"]
    subprocess.run([*STRICT_C, *flags, "reciprocal.c", "-lm"], cwd=folder, check=True)
    program = harness.script(
        tmp_path,
        """
        def main(X: T.Buffer((37,), "float32"), Y: T.Buffer((37,), "float32")):
            for i in range(37):
                Y[i] = X[i] / T.float32(8) + X[i] / T.float32(3)
        """,
    )
    pipeline = folder / "pipeline.toml"
    x = np.random.default_rng(0).normal(size=37).astype(np.float32)

    (y,) = harness.run(program, [x], "--verify", pipeline=pipeline)

    np.testing.assert_array_equal(y, x / np.float32(8) + x / np.float32(3))
    assert harness.metrics("opt", program, "-p", pipeline)["reciprocal.divisions"] == 1
    assert "T.float32(0.125)" in harness.tenon("opt", program, "-p", pipeline).stdout


def convolve(image, filters, bias, stride, pad):
    image = np.pad(image, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(image, filters.shape[1:3], axis=(1, 2))
    return np.einsum("nhwcyx,oyxc->nhwo", windows[:, ::stride, ::stride], filters) + bias


def test_an_accelerator_takes_over_convolutions_and_a_custom_operator(tmp_path):
    folder = shutil.copytree(EXAMPLES / "plugins" / "accelerator", tmp_path / "vendor")
    for step in (["-B", "build", f"-DCMAKE_PREFIX_PATH={harness.BUILD}"], ["--build", "build"]):
        subprocess.run(["cmake", *step], cwd=folder, check=True, capture_output=True)
    random = np.random.default_rng(1)
    shapes = [(2, 9, 7, 3), (5, 3, 3, 3), (5,), (4, 3, 3, 5), (4,), (6, 48)]
    x, f1, b1, f2, b2, dense = (random.normal(size=s).astype(np.float32) for s in shapes)
    model = ModelWriter()
    source = model.input(x.shape, np.float32)
    first, swished = (model.tensor((2, 9, 7, 5), np.float32) for _ in range(2))
    second, scores = model.tensor((2, 4, 3, 4), np.float32), model.tensor((2, 6), np.float32)
    inputs = [source, model.constant(f1), model.constant(b1)]
    model.operator("CONV_2D", inputs, [first], padding=SAME, strideH=1, strideW=1)
    model.custom_operator("AcmeSwish", [first], [swished])
    inputs = [swished, model.constant(f2), model.constant(b2)]
    options = {"padding": VALID, "strideH": 2, "strideW": 2, "fusedActivationFunction": RELU}
    model.operator("CONV_2D", inputs, [second], **options)
    model.operator("FULLY_CONNECTED", [second, model.constant(dense)], [scores])
    path = model.write(tmp_path / "model.tflite")
    hidden = convolve(x, f1, b1, stride=1, pad=1)
    hidden = convolve(hidden * np.clip(hidden + 3, 0, 6) / 6, f2, b2, stride=2, pad=0)
    expected = np.maximum(hidden, 0).reshape(2, 48) @ dense.T

    assert "AcmeSwish" in harness.tenon("build", path, "-o", tmp_path / "no", status=1).stderr
    built = tmp_path / "built"
    figures = harness.metrics("build", path, "-p", folder / "pipeline.toml", "-o", built)
    shutil.rmtree(folder)
    (y,) = harness.run(built, [x])

    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-3)
    assert figures["acme.operators"] == 3
    pools = json.loads((built / "manifest.json").read_text())["pools"]
    (workspace,) = [pool["bytes"] for pool in pools if pool["kind"] == "workspace"]
    assert workspace >= 2 * 2 * 9 * 7 * 5 * 4


def test_a_host_in_c_runs_a_precompiled_artifact_with_no_compiler(tmp_path, sdk):
    library = harness.BUILD / "lib"
    binary = tmp_path / "classify"
    flags = [f"-I{sdk}/include", f"-L{library}", "-ltenon", f"-Wl,-rpath,{library}", "-o", binary]
    subprocess.run([*STRICT_C, EXAMPLES / "host" / "classify.c", *flags], check=True)
    model = EXAMPLES / "model" / "model.tflite"
    harness.tenon("build", model, "-o", tmp_path / "built", "--precompile")
    bare = {"PATH": str(tmp_path), "TENON_CACHE": tmp_path / "cache", "CC": ""}

    done = harness.tenon(tmp_path / "built", binary=binary, env=bare)

    assert done.stdout == "The stripes are vertical.\n"
    assert "compiler" in harness.tenon(model, binary=binary, env=bare, status=1).stderr
