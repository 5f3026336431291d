"""The emitted text: NVIDIA's and AMD's compilers accept it, and it computes the right thing."""

import os
import re
import shutil
import subprocess

import gpu_programs
import harness
import numpy as np
import pytest
from cuda_on_cpu import OnCpu

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
needs_hipcc = pytest.mark.skipif(
    not shutil.which("hipcc") or os.environ.get("TENON_HIP") != "1",
    reason="needs hipcc, and TENON_HIP=1: see scripts/check-hip",
)


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.__name__)


def build(case, folder, *flags):
    harness.tenon("build", gpu_programs.path_of(case), "-p", "cuda", "-o", folder, *flags)
    return folder


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]


@needs_nvcc
@each_of(gpu_programs.ALL)
def test_nvcc_compiles(case, tmp_path):
    targets = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (80, 90)]
    strict = ["-Werror", "all-warnings"]
    succeed("nvcc", *targets, *strict, "-c", "model.cu", cwd=build(case, tmp_path))


@needs_nvcc
@each_of(gpu_programs.ALL)
def test_nvrtc_compiles(case, tmp_path):
    assert (
        ".entry model_main_kernel"
        in (build(case, tmp_path, "--precompile") / "model.ptx").read_text()
    )


@needs_hipcc
@each_of(gpu_programs.ALL)
def test_hipcc_compiles(case, tmp_path):
    build(case, tmp_path, "--set", "cuda.language=hip")
    succeed(
        "hipcc",
        "--offload-arch=gfx90a",
        "-O2",
        "-c",
        "model.hip",
        cwd=tmp_path,
        env={**os.environ, "HIP_PLATFORM": "amd"},
    )


@each_of([each for each in gpu_programs.ALL if each is not gpu_programs.dyn_reduce])
def test_runs_on_the_cpu(case, tmp_path):
    inputs, expected = case(np.random.default_rng(1))
    extents = {"m": len(expected), "k": len(inputs[-1]), "nnz": len(inputs[1:2] and inputs[1])}
    program = OnCpu(build(case, tmp_path))
    status, result = program.launch([*inputs, np.zeros_like(expected)], **extents)
    assert status == 0
    gpu_programs.assert_matches(result, expected)


def test_launcher_opts_in_takes_empty_tensors_and_explains_the_limit(tmp_path):
    program = OnCpu(build(gpu_programs.dyn_reduce, tmp_path))

    def run(m, n):
        (x,), expected = gpu_programs.dyn_reduce(np.random.default_rng(n), n)
        return *program.launch([x[:m], np.ones(m, np.float32)], m=m, n=n), expected[:m]

    for m, n in [(3, 100), (3, 20000), (0, 5), (2, 0)]:
        status, result, expected = run(m, n)
        assert status == 0
        gpu_programs.assert_matches(result, expected)
    assert run(1, 30000)[0] != 0
    assert b"row: 120000 bytes, in use from line 24" in program.library.model_last_error()
    assert not re.search("Malloc|Synchronize|Memcpy", (tmp_path / "model.cu").read_text())
    succeed("gcc", "-std=c99", "-pedantic-errors", "-fsyntax-only", "-xc", tmp_path / "model.h")
