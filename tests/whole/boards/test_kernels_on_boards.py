"""Arm's kernels against TensorFlow Lite Micro. TENON_SEEDS=N tries more seeds, and all models."""

import csv
import os
import re
import subprocess
import zlib

import harness
import numpy as np
import pytest
from arm_tools import CORES, EXTREMES, TARGETS, arguments, compare
from nn.random_operators import OPERATORS
from nn.targets import assert_nests_are_for, interpreted_nests
from random_graphs import DTYPES, RandomGraph

SEEDS = range(int(os.environ.get("TENON_SEEDS", "1")))
WEIGHTED = ["conv2d", "depthwise_conv2d", "fully_connected"]
GCC, CLANG = "arm-none-eabi-gcc", "clang-19"
WORKSPACE_BYTES = {"kws": 10000, "vww": 30000, "resnet8": 24000, "ad01": 1024}
MODELS = [*WORKSPACE_BYTES, "hello_world", "micro_speech", "person_detect", "strww"]
EVERY_LAYER = (
    [(target, name) for target in TARGETS for name in MODELS]
    if len(SEEDS) > 1
    else [(CORES[0], "micro_speech"), (CORES[1], "strww"), ("neon", "kws")]
)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_layers(tmp_path, target, seed):
    names = OPERATORS + (WEIGHTED + EXTREMES) * (2 if target == "neon" else 6)
    compare(
        tmp_path, names, 10 * seed + TARGETS.index(target), "int8", *arguments(target, tmp_path)
    )


@pytest.mark.parametrize("target", TARGETS)
def test_float_layers(tmp_path, target):
    compare(tmp_path, OPERATORS, 3, "float32", *arguments(target, tmp_path))


# This runs the expanders, and finds reads outside buffers and of unwritten scratch.
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("isa", ["dsp", "helium", "neon"])
def test_loop_nests_in_the_interpreter(tmp_path, isa, seed):
    flags = [*interpreted_nests(isa, tmp_path), "--round-trip"]
    model = compare(tmp_path, WEIGHTED * 2 + EXTREMES, 1000 + seed, "int8", *flags)
    assert_nests_are_for(isa, "int8", model, flags)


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


@pytest.fixture(scope="module", params=CORES)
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


@pytest.mark.parametrize("core", CORES)
def test_no_compiler_warns(tmp_path, core):
    model = compare(tmp_path, WEIGHTED * 2 + EXTREMES, 6, "int8", "-p", "interpret")
    harness.tenon("build", model, "-p", core, "-o", tmp_path / "artifact")
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-ffreestanding"]
    for compiler in ["arm-none-eabi-gcc"], ["clang-19", "--target=arm-none-eabi"]:
        command = [*compiler, f"-mcpu={core}", "-mfloat-abi=hard", *strict, "-c", "model.c"]
        done = subprocess.run(command, cwd=tmp_path / "artifact", capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr[:2000]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_graphs(tmp_path, target, seed):
    graph = RandomGraph(3 * seed + TARGETS.index(target), DTYPES[max(seed % 5 - 2, 0)])
    graph.grow(16).apply("CALL_ONCE").check(tmp_path, *arguments(target, tmp_path))


# Unless it is kept from looking into them, GCC 12 finds one of these layers to have no effect.
def test_no_call_is_dropped(tmp_path):
    RandomGraph(41, "int16").grow(16).apply("CALL_ONCE").check(
        tmp_path, *arguments("neon", tmp_path)
    )


# Large images, so that layers are fused and their tensors overlap.
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("core", CORES)
def test_random_chains(tmp_path, core, seed):
    names = ["CONV_2D", "DEPTHWISE_CONV_2D"] * 3 + ["ADD"]
    shape = (1, 20 + seed % 5, 9 + seed % 7, 3 + seed % 14)
    RandomGraph(2 * seed + CORES.index(core), "int8").grow(7, names, shape).check(
        tmp_path, "-p", core
    )


@pytest.mark.parametrize("name", WORKSPACE_BYTES)
@pytest.mark.parametrize("core", CORES)
def test_default_builds(tmp_path, core, name):
    folder, output = harness.data(f"models/{name}"), tmp_path / "output.npy"
    flags = ["-p", core, "--input", folder / "input_2.npy", "--output", output]
    metrics = harness.metrics("run", folder / "model.tflite", *flags)
    np.testing.assert_array_equal(np.load(output), np.load(folder / "output_2.npy"), strict=True)
    assert metrics["pools.workspace.bytes"] <= WORKSPACE_BYTES[name]
    assert metrics["run.stack_bytes"] < 1024


@pytest.mark.parametrize(("target", "name"), EVERY_LAYER)
def test_every_layer(tmp_path, target, name):
    folder = harness.data(f"models/{name}")
    with (folder / "layers.tsv").open() as table:
        layers = [row for row in csv.DictReader(table, delimiter="\t") if row["k"] == "1"]
    results = harness.run(
        folder / "model.tflite",
        [np.load(folder / "input_1.npy")],
        *arguments(target, tmp_path),
        outputs=[f"t{row['tensor']}" for row in layers],
    )
    assert [f"{zlib.crc32(values.tobytes()):08x}" for values in results] == [
        row["crc32"] for row in layers
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('core="arm7"', "core must be"),
        ('core="dsp", pixels=2, input_pitch=4, output_pitch=2', "two pixels for 'dsp'"),
        ('core="helium", taps=[0, 2]', "one tap for each term"),
    ],
)
def test_a_malformed_intrinsic_is_refused(tmp_path, change, message):
    program = harness.script(
        tmp_path,
        f"""
        def main(x: T.Buffer((8,), "int8"), t: T.Buffer((64,), "int32"), y: T.Buffer((4,), "int8")):
            T.tile.convolve(T.address_of(y[0]), T.address_of(x[0]), T.address_of(t[0]), {change},
                            channels=2, terms=4, zero_point=0, low=-128, high=127)
        """,
    )
    done = harness.tenon("build", program, "-p", "cortex-m4", "-o", tmp_path / "out", status=1)
    assert message in done.stderr
    assert "program.py:3" in done.stderr
