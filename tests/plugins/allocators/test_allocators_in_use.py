"""A program with symbolic shapes takes its scratch from the pipeline's allocator."""

import csv

import harness
import numpy as np
import pytest

SOURCE = """
    def main(x: T.handle, y: T.handle):
        n = T.int32()
        X = T.match_buffer(x, (n,), "float32")
        Y = T.match_buffer(y, (n,), "float32")
        Twice = T.alloc_buffer((n,), "float32")
        Turned = T.alloc_buffer((n,), "float32")
        for i in range(n):
            Twice[i] = X[i] * T.float32(2)
        for i in range(n):
            Turned[i] = Twice[n - 1 - i]
        for i in range(n):
            Y[i] = Turned[i] + X[i]
    """
X = np.arange(10_000, dtype=np.float32)


def figures(tmp_path, *settings, repeat=1, x=X):
    flags = [word for setting in settings for word in ("--set", setting)]
    flags += [*harness.input_flags([x], tmp_path), "--output", tmp_path / "y.npy"]
    metrics = harness.metrics("run", harness.script(tmp_path, SOURCE), "--repeat", repeat, *flags)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * x[::-1] + x)
    return {key.removeprefix("allocator."): value for key, value in metrics.items()}


@pytest.mark.parametrize("allocator", ["best-fit", "pooled", "naive"])
def test_no_device_allocation_after_warm_up(tmp_path, allocator):
    once, often = (figures(tmp_path, f"run.allocator={allocator}", repeat=n) for n in (1, 50))
    growth = 50 if allocator == "naive" else 1
    assert often["device_allocations"] == growth * once["device_allocations"] > 0
    assert 2 * X.nbytes <= often["peak_bytes"] <= often["peak_reserved_bytes"] < 2.1 * X.nbytes
    assert often["live_bytes"] == often["requested_bytes"] == 0


def test_a_cap_gives_a_clean_error(tmp_path):
    args = [harness.script(tmp_path, SOURCE), *harness.input_flags([X], tmp_path)]
    done = harness.tenon("run", *args, "--set", "best-fit.capacity=64k", status=1)
    assert "program.py:1" in done.stderr and "memory" in done.stderr


def test_a_trace_is_recorded_packed_and_replayed(tmp_path):
    figures(tmp_path, f"best-fit.trace={tmp_path}/trace.csv")
    with open(tmp_path / "trace.csv") as file:
        assert [int(row["size"]) for row in csv.DictReader(file)] == [2 * X.nbytes]
    harness.tenon("build", tmp_path / "trace.csv", "-o", tmp_path / "packed")
    planned = ["run.allocator=naive", f"naive.plan={tmp_path}/packed/plan.csv"]
    assert figures(tmp_path, *planned, repeat=20)["device_allocations"] == 1
    assert figures(tmp_path, *planned, repeat=20, x=X[:77])["device_allocations"] == 20
