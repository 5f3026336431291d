"""CUDA's limits on each axis hold wherever a launch is made."""

import harness
import numpy as np
import pytest
from cuda_on_cpu import OnCpu

limits = pytest.mark.parametrize(
    ("axis", "limit"),
    [("blockIdx.y", 65535), ("blockIdx.z", 65535), ("threadIdx.y", 1024), ("threadIdx.z", 64)],
)


def kernel(folder, axis, extent):
    return harness.script(
        folder,
        f"""
        def main(a: T.handle, b: T.handle):
            n = T.int32()
            A = T.match_buffer(a, ({extent},), "int32")
            B = T.match_buffer(b, ({extent},), "int32")
            for i in T.thread_binding({extent}, thread="{axis}"):
                B[i] = A[i] + 1
        """,
    )


@limits
def test_a_constant_extent(tmp_path, axis, limit):
    flags = ["-p", "cuda", "-o", tmp_path / "out"]
    harness.tenon("build", kernel(tmp_path, axis, limit), *flags)
    error = harness.tenon("build", kernel(tmp_path, axis, limit + 1), *flags, status=1).stderr
    assert "program.py:6:" in error and f"{limit} along {axis}, not {limit + 1}" in error


@limits
def test_the_emulator(tmp_path, axis, limit):
    program, x = kernel(tmp_path, axis, "n"), np.arange(limit + 1, dtype=np.int32)
    np.testing.assert_array_equal(harness.run(program, [x[:-1]], pipeline="cuda-emulate")[0], x[1:])
    flags = ["-p", "cuda-emulate", *harness.input_flags([x], tmp_path)]
    assert f"{limit} along {axis}" in harness.tenon("run", program, *flags, status=1).stderr


@limits
def test_the_emitted_launcher(tmp_path, axis, limit):
    harness.tenon("build", kernel(tmp_path, axis, "n"), "-p", "cuda", "-o", tmp_path / "out")
    launcher, x = OnCpu(tmp_path / "out"), np.zeros(limit + 1, np.int32)
    assert launcher.launch([x, x], n=limit + 1)[0] != 0
    assert f"{limit} along {axis}" in launcher.library.model_last_error().decode()
