"""The RISC-V kernels under other compilers, flags and vector lengths."""

import subprocess

import harness
import pytest
from emulated import EXTREMES, WEIGHTED, compare

MARCH = {"rv32": "rv32imac", "rv32v": "rv32imac_zve32x_zvl128b"}


@pytest.mark.parametrize("core", MARCH)
@pytest.mark.parametrize("flags", ["-O0", "-Os,-fno-omit-frame-pointer", "-march=rv32i"])
def test_other_compiler_flags(tmp_path, core, flags):
    compare(tmp_path, WEIGHTED * 2, 5, "int8", "-p", core, "--set", f"qemu.flags={flags}")


def test_longer_vectors(tmp_path):
    emulator = tmp_path / "emulator"
    emulator.write_text(
        '#!/bin/sh\nexec qemu-system-riscv32 "$@" -cpu rv32,v=true,vlen=512,vext_spec=v1.0\n'
    )
    emulator.chmod(0o755)
    flags = ["-p", "rv32v", "--set", f"qemu.emulator={emulator}"]
    compare(tmp_path, WEIGHTED * 2 + EXTREMES, 8, "int8", *flags)


@pytest.mark.parametrize("core", MARCH)
def test_no_compiler_warns(tmp_path, core):
    model = compare(tmp_path, WEIGHTED * 2 + EXTREMES, 6, "int8", "-p", "interpret")
    harness.tenon("build", model, "-p", core, "-o", tmp_path / "artifact")
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-ffreestanding"]
    for compiler in ["riscv64-unknown-elf-gcc"], ["clang-19", "--target=riscv32-unknown-elf"]:
        command = [*compiler, f"-march={MARCH[core]}", "-mabi=ilp32", *strict, "-c", "model.c"]
        done = subprocess.run(command, cwd=tmp_path / "artifact", capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr[:2000]


def test_no_pipeline_can_change_the_layout_under_an_emitter(tmp_path):
    pipeline = tmp_path / "wider.toml"
    pipeline.write_text(
        'extends = "rv32"\n[[info.microkernels]]\nisa = "rv32"\nblock = 8\nterm_cost = 1\n'
    )
    model = harness.ROOT / "examples/model/model.tflite"
    done = harness.tenon("build", model, "-p", pipeline, "-o", tmp_path / "out", status=1)
    assert "the same microkernel again" in done.stderr
