"""The example programs against NumPy, and their traffic against the bounds for their layouts."""

import shutil
from pathlib import Path

import harness
import numpy as np
import pytest
from mesh_tools import (
    COMPILED,
    EMULATED,
    HOST,
    INTERPRETED,
    ON_FAR_DEVICE,
    ON_MPI,
    floats,
    integers,
    run,
)

back_ends = pytest.mark.parametrize("flags", [INTERPRETED, ON_MPI, EMULATED, ON_FAR_DEVICE])


def traffic(name, inputs, expected, flags):
    results, metrics = run(harness.PROGRAMS / f"{name}.py", inputs, flags, len(expected))
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)
    return metrics.get("mesh.bytes_received")


@pytest.mark.parametrize("flags", [HOST, INTERPRETED, ON_MPI])
def test_global_info(flags):
    [x] = floats((128, 128))
    assert not traffic("global_info", [x], [x + 1], flags)


def test_global_info_prints_back():
    text = harness.tenon("opt", harness.PROGRAMS / "global_info.py", "--round-trip").stdout
    assert '"device_num": 10' in text and '"tir.noalias"' in text
    assert "[R.device_mesh([2, 2], [0, 1, 2, 3]), R.device_mesh([1], [4])]" in text
    assert 'device_mesh="mesh[0]", placement="S[0], R"' in text


@back_ends
def test_matmul_on_a_2d_mesh(flags):
    a, b = floats((12, 18), (18, 30))
    assert traffic("matmul_2d_mesh", [a, b], [a @ b], flags) == 288 + 360


@back_ends
def test_tensor_parallel_mlp(flags):
    x, w1, b1, w2, b2 = inputs = floats((6, 16), (16, 32), 32, (32, 12), 12)
    y = np.maximum(x @ w1 + b1, 0) @ w2 + b2
    assert 0 < traffic("mlp_tensor_parallel", inputs, [y], flags) <= 432


@back_ends
def test_uneven_softmax_of_negative_numbers(flags):
    x = -200 - np.abs(floats((5, 6))[0])
    weight = np.exp(x - x.max(0))
    assert traffic("uneven_softmax", [x], [weight / weight.sum(0)], flags) == 2 * (2 * 24 * 3 / 4)


@back_ends
def test_transformer_layer(flags):
    t, h, p = 16, 64, 4
    x, wq, wk, wv, wo, w1, w2 = inputs = floats(
        (t, h), *[(h, h)] * 4, (h, 256), (256, h), scale=0.1
    )

    def normal(rows):
        return rows / np.sqrt((rows**2).mean(1, keepdims=True) + 1e-5)

    q, k, v = [(normal(x) @ w).reshape(t, 8, 8) for w in (wq, wk, wv)]
    weight = np.tril(np.exp(np.einsum("thd,shd->hts", q, k) / np.sqrt(8)))
    heads = np.einsum("hts,shd->thd", weight / weight.sum(2, keepdims=True), v)
    middle = x + heads.reshape(t, h) @ wo
    y = middle + np.maximum(normal(middle) @ w1, 0) @ w2
    assert traffic("transformer_layer", inputs, [y], flags) == 4 * 2 * (2 * t * h * (p - 1) / p)


@back_ends
def test_data_parallel_step(flags):
    x, target, w1, w2 = inputs = floats((128, 8), (128, 4), (8, 16), (16, 4))
    hidden = np.maximum(x @ w1, 0)
    error = hidden @ w2 - target
    stepped = [w1 - 0.01 * x.T @ (error @ w2.T * (hidden > 0)), w2 - 0.01 * hidden.T @ error]
    assert (
        traffic("data_parallel_mlp", inputs, stepped, flags) == 4 * 2 * (w1.size + w2.size) * 3 / 4
    )


def spread(plate):
    for _ in range(3):
        wide = np.pad(plate, 1, "edge")
        plate = (plate + wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]) / 5
    return plate


@back_ends
def test_stencil(flags):
    [plate] = floats((64, 48))
    assert traffic("stencil_2d", [plate], [spread(plate)], flags) == 4 * 3 * 2 * 48


def test_stencil_on_a_2d_mesh_receives_a_frame_around_its_tile():
    source = (harness.PROGRAMS / "stencil_2d.py").read_text()
    [plate] = floats((64, 48))
    [result], metrics = run(
        source.replace("(4,)", "(2, 2)").replace('"S[0]"', '"S[0], S[1]"'), [plate], COMPILED
    )
    np.testing.assert_allclose(result, spread(plate), atol=1e-5)
    assert metrics["mesh.bytes_received"] == 4 * 3 * (33 * 25 - 32 * 24)


def test_a_stored_folder_whose_entry_takes_the_whole_arena(tmp_path):
    stored = Path(__file__).parent / "stored"
    shutil.copy(stored / "manifest.json", tmp_path)
    shutil.copy(stored / "module.txt", tmp_path / "module.py")
    [x] = integers((2, 64))
    np.testing.assert_array_equal(run(tmp_path, [x], ())[0][0], x.sum(1))


def test_the_report_has_layouts_and_traffic(tmp_path):
    page = tmp_path / "report.html"
    harness.tenon("opt", harness.PROGRAMS / "matmul_2d_mesh.py", "-p", "mesh", "--report", page)
    for text in ["Layouts", "S[0], S[1]", "Traffic", "all_gather", "288", "360", "arena"]:
        assert text in page.read_text()
