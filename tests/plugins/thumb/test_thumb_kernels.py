"""The Thumb kernels under other compilers and flags."""

import re
import subprocess

import harness
import pytest
from emulated import ARM_CORES, EXTREMES, WEIGHTED, compare

GCC, CLANG = "arm-none-eabi-gcc", "clang-19"


@pytest.mark.parametrize(
    ("core", "abi", "flags"),
    [
        ("cortex-m4", "soft", "-O0"),
        ("cortex-m55", "softfp", "-Os,-fno-omit-frame-pointer"),
        ("cortex-m4", "hard", "-Os,-fstack-protector-all"),
        ("cortex-m55", "hard", "-Os,-fstack-protector-all"),
        ("cortex-m4", "hard", "-Os,-mno-unaligned-access"),
        ("cortex-m55", "soft", "-O1"),  # which has no Helium
    ],
)
def test_other_compiler_flags(tmp_path, core, abi, flags):
    settings = ["--set", f"qemu.float_abi={abi}", "--set", f"qemu.flags={flags}"]
    compare(tmp_path, WEIGHTED * 2, 5, "int8", "-p", core, *settings)


def test_code_for_the_dsp_also_runs_here(tmp_path):
    flags = ["-p", "mcu", "--set", "select-target.isa=dsp"]
    compare(tmp_path, WEIGHTED * 2 + EXTREMES, 7, "int8", *flags)


@pytest.fixture(scope="module", params=ARM_CORES)
def assembly_of(request, tmp_path_factory):
    """Compiles a few layers for a core, and gives the assembly."""
    core, folder = request.param, tmp_path_factory.mktemp("artifact")
    model = compare(folder, WEIGHTED, 6, "int8", "-p", "interpret")
    harness.tenon("build", model, "-p", core, "-o", folder / "out")

    def assemble(compiler, *flags):
        target = ["--target=arm-none-eabi"] if compiler == CLANG else []
        command = [compiler, *target, f"-mcpu={core}", "-mfloat-abi=hard", "-ffreestanding", *flags]
        return subprocess.run(
            [*command, "-S", "-o-", "model.c"], cwd=folder / "out", capture_output=True, text=True
        )

    return assemble


def kernels_in(assembly):
    """Each kernel's instructions, up to its return."""
    bodies = re.findall(r"^tile_d\w+:$(.*?\bpop\b.*?pc)", assembly, re.MULTILINE | re.DOTALL)
    return sorted(re.findall(r"^\s*([a-z][\w.]*)\s", body, re.MULTILINE) for body in bodies)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        (GCC, "-fstack-protector-all -finstrument-functions --coverage"),
        (GCC, "-pg -fprofile-generate -fsanitize-coverage=trace-pc"),
        (CLANG, "-fstack-protector-all -finstrument-functions --coverage"),
        (CLANG, "-pg -fprofile-instr-generate -fsanitize-coverage=trace-pc"),
    ],
)
def test_nothing_is_inserted_into_the_kernels(assembly_of, compiler, flags):
    plain = kernels_in(assembly_of(compiler, "-O0").stdout)
    assert plain
    assert kernels_in(assembly_of(compiler, "-O0", *flags.split()).stdout) == plain


@pytest.mark.parametrize("compiler", [GCC, CLANG])
@pytest.mark.parametrize("flag", ["-mno-unaligned-access", "-mbig-endian"])
def test_kernels_need_unaligned_little_endian_words(assembly_of, compiler, flag):
    assert "tile_dense" in assembly_of(compiler, "-E").stdout
    assert "tile_dense" not in assembly_of(compiler, "-E", flag).stdout


@pytest.mark.parametrize("core", ARM_CORES)
def test_no_compiler_warns(tmp_path, core):
    model = compare(tmp_path, WEIGHTED * 2 + EXTREMES, 6, "int8", "-p", "interpret")
    harness.tenon("build", model, "-p", core, "-o", tmp_path / "artifact")
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-ffreestanding"]
    for compiler in ["arm-none-eabi-gcc"], ["clang-19", "--target=arm-none-eabi"]:
        command = [*compiler, f"-mcpu={core}", "-mfloat-abi=hard", *strict, "-c", "model.c"]
        done = subprocess.run(command, cwd=tmp_path / "artifact", capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr[:2000]
