"""The benchmark runs and does its sums. How fast either side is plays no part."""

import json
import sys

import harness
import pytest

BENCH = harness.BUILD / "bin" / "tenon_bench"


def test_it_times_both_sides():
    flags = ["--python", sys.executable, "--benchmark_filter=infer", "--benchmark_format=json"]
    done = harness.tenon(*flags, harness.ROOT / "examples/model/model.tflite", binary=BENCH)
    [row] = json.loads(done.stdout)["benchmarks"]
    assert row["python_us"] > 0
    if "peak_share" in row:  # 14 x 14 x 8 x 9 in the convolution, and 4 x 8 after it
        rate = 14144 / row["tenon_us"] / 1000
        assert row["peak_share"] == pytest.approx(rate / row["peak_per_ns"])
    assert row["ratio"] == pytest.approx(row["litert_us"] / row["tenon_us"])
    assert f"geometric mean {row['ratio']:.2f}" in done.stderr


def test_a_missing_model_is_an_error(tmp_path):
    flags = ["--benchmark_filter=infer", tmp_path / "absent.tflite"]
    assert "absent.tflite" in harness.tenon(*flags, binary=BENCH, status=1).stderr
