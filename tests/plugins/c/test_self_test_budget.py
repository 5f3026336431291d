"""Recording the self-test is bounded work, whatever the model."""

import json
import resource
import subprocess

import harness
import numpy as np
import pytest
from tflite_models import SAME, ModelWriter


def relu(model, shape=(1, 8192, 8192)):
    model.operator("RELU", [model.input(shape, "int8", 0.1)], [model.tensor(shape, "int8", 0.1)])


def wide_window(model):
    shape, window = (1, 256, 256, 1), {"filterWidth": 255, "filterHeight": 255}
    tensors = [model.input(shape, "int8", 0.1)], [model.tensor(shape, "int8", 0.1)]
    model.operator("MAX_POOL_2D", *tensors, padding=SAME, strideW=1, strideH=1, **window)


def wide_filter(model):
    shape = (1, 512, 512, 1)
    operands = [model.input(shape, "float32"), model.constant(np.ones((1, 255, 255, 1), "float32"))]
    result = model.tensor(shape, "float32")
    model.operator("CONV_2D", [*operands, -1], [result], padding=SAME, strideW=1, strideH=1)


def product(model):
    square = model.input((1, 600, 600), "float32")
    model.operator("BATCH_MATMUL", [square, square], [model.tensor((1, 600, 600), "float32")])


def build_within_limits(tmp_path, fill):
    model = ModelWriter()
    fill(model)

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        if b"__asan_init" not in harness.TENON.read_bytes():
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    path = model.write(tmp_path / "m.tflite")
    command = [harness.TENON, "build", path, "-p", "mcu", "-o", tmp_path / "out"]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)


@pytest.mark.parametrize("fill", [relu, wide_window, wide_filter, product])
def test_too_much_work_leaves_the_test_out(tmp_path, fill):
    done = build_within_limits(tmp_path, fill)
    assert done.returncode == 0 and "warning: there is no self-test" in done.stderr
    assert not (tmp_path / "out" / "test").exists()


def test_limits_come_first(tmp_path):
    done = build_within_limits(tmp_path, lambda model: relu(model, (3, 1 << 14, 1 << 15)))
    assert done.returncode == 1 and "too large" in done.stderr and "self-test" not in done.stderr


def test_the_budget_is_an_option(tmp_path):
    model = ModelWriter()
    relu(model, (1, 4096))
    args = ["build", model.write(tmp_path / "m.tflite"), "-p", "mcu", "-o", tmp_path / "out"]
    work = harness.metrics(*args)["record-answers.work"]
    for budget, has_test in [(work - 1, False), (work, True)]:
        harness.tenon(
            *args,
            f"--set=record-answers.budget={budget}",
            warns=None if has_test else "no self-test",
        )
        assert (tmp_path / "out" / "test").exists() == has_test


def test_real_models_have_their_test(tmp_path):
    models = list(harness.data("models").glob("*/model.tflite"))
    assert models
    for model in models:
        done = harness.tenon("build", model, "-p", "mcu", "-o", tmp_path, "--json")
        assert json.loads(done.stdout)["warnings"] == []
        assert (tmp_path / "test" / "model_self_test.c").exists()
