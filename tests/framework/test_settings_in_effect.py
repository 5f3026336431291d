"""A setting is obeyed, also by a built folder, or there is a word about it."""

import json

import harness
import numpy as np
import pytest
from probing import MODEL, PICTURE, X, add_one

GAIN = """
    def main(Y: T.Buffer((1,), "int32")):
        Y[0] = T.call_extern("int32", "gain")
"""
NO_COMPILER = {"PATH": "/nowhere", "CC": ""}


def warnings(*args, **options):
    return json.loads(harness.tenon(*args, "--json", warns=harness.maybe(""), **options).stdout)[
        "warnings"
    ]


@pytest.mark.parametrize(
    ("pipeline", "setting"),
    [
        ("mcu", "qemu.float_abi=soft"),
        ("mcu", "cuda.prefix=k"),
        ("mcu", "tvmscript.vscale=2"),
        ("mcu", "pooled.cache=1M"),
        ("mcu", "reorder-copies.effort=2"),
        ("mcu", "call-ethos-u.fast_pool=sram"),  # a step that is listed, and does not run
        ("mcu", "mesh.local=interpreter"),
        ("mcu", "verify.tolerance=0.5"),
        ("mcu", "verify.device=interpreter"),
        ("cortex-m4", "host.flags=-O1"),
        ("cortex-m4", "best-fit.capacity=1M"),  # the device takes no allocator
        ("cortex-m4", "run.allocator=naive"),
        ("interpret", "c.prefix=k"),
    ],
)
def test_an_argument_that_nothing_uses(tmp_path, pipeline, setting):
    (warning,) = warnings("build", MODEL, "-p", pipeline, "-o", tmp_path, "--set", setting)
    assert f"nothing here uses the setting '{setting.split('=')[0]}'" in warning


@pytest.mark.parametrize("setting", ["c.prefix=k", "plan-pools.alignment=64", "codegen.use=cuda"])
def test_it_is_too_late_for_a_built_folder(tmp_path, setting):
    harness.tenon("build", MODEL, "-o", tmp_path)
    (warning,) = warnings("run", tmp_path, "-p", "host", "--input", PICTURE, "--set", setting)
    assert setting.split("=")[0] in warning


def test_printing_uses_no_generator_and_no_device():
    flags = ["--set=c.prefix=k", "--set=host.flags=-O1", "--set=tvmscript.print_as=v0.18"]
    assert len(warnings("opt", MODEL, "-p", "host", *flags)) == 2


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[set]\nplanner.preserve_inputs = true", "no step or component 'planner'"),
        ("[set]\nqemu.seconds = 5", "'qemu.seconds'"),
        ("[set]\ntvmscript.vscale = 2", "'tvmscript.vscale'"),
        ("skip = ['vectorize']\nset.vectorize.automatic = false", "'vectorize.automatic'"),
        ("run.device = 'qemu'\nrun.allocator.capacity = 4096", "'best-fit.capacity'"),
    ],
)
def test_a_files_setting_that_nothing_uses(tmp_path, toml, cause):
    (tmp_path / "base.toml").write_text(f"extends = 'mcu'\n{toml}")
    (tmp_path / "top.toml").write_text("extends = 'base.toml'")
    (warning,) = warnings("build", MODEL, "-p", tmp_path / "top.toml", "-o", tmp_path / "out")
    assert "base.toml:3:" in warning and cause in warning


def test_a_file_serves_every_command(tmp_path):
    pipeline = tmp_path / "mine.toml"
    settings = "c.prefix = 'k'\nhost.flags = ['-O1']\nlower-nn.skip_zero_filters = false"
    pipeline.write_text(f"extends = 'mcu'\nskip = ['hoist-allocations']\n[set]\n{settings}")
    program, out = add_one(tmp_path), tmp_path / "out"
    inputs = harness.input_flags([X], tmp_path)
    for command in (["opt", program], ["build", program, "-o", out], ["run", out, *inputs]):
        assert warnings(*command, "-p", pipeline) == []


@pytest.mark.parametrize(
    ("pipeline", "settings"),
    [
        ("mcu", "c.prefix=k host.simde=true run.capacity=1M import.float32_product=true"),
        ("mcu", "serialize.threads=1 run.allocator=pooled pooled.cache=1M import.use=tflite"),
        ("cortex-m4", "qemu.seconds=5 run.device=qemu codegen.prefix=k"),
        ("pack", ""),
        ("cuda", "cuda.prefix=k cuda.flags=-G best-fit.capacity=1M"),
    ],
)
def test_settings_that_are_used_are_silent(tmp_path, pipeline, settings):
    flags = [f"--set={setting}" for setting in settings.split()]
    assert warnings("build", MODEL, "-p", pipeline, "-o", tmp_path, *flags) == []


def test_a_shipped_pipeline_is_silent_about_another_format(tmp_path):
    (tmp_path / "buffers.csv").write_text("id,lower,upper,size\na,0,1,4\n")
    assert warnings("build", tmp_path / "buffers.csv", "-p", "pack", "-o", tmp_path / "out") == []


@pytest.fixture
def build_gain(tmp_path):
    """Builds a program whose result is the macro GAIN, by default 1."""
    source = tmp_path / "gain.c"
    source.write_text("#ifndef GAIN\n#define GAIN 1\n#endif\nint gain(void) { return GAIN; }")

    def build(*flags):
        args = [harness.script(tmp_path, GAIN), "-o", tmp_path / "out", f"--set=c.sources={source}"]
        assert warnings("build", *args, *flags) == []
        return tmp_path / "out"

    return build


def gain(folder, *flags, **options):
    warns = harness.maybe("so the sources are compiled")
    return harness.run(folder, [], *flags, warns=warns, **options)[0].item()


@pytest.mark.parametrize("flags", [[], ["--precompile"]])
def test_a_folder_keeps_its_flags_and_obeys_new_ones(tmp_path, build_gain, flags):
    out = build_gain("--set=host.flags=-DGAIN=3", *flags)
    assert gain(out) == gain(out, "-p", "host") == 3
    assert gain(out, "--set=host.flags=-DGAIN=4") == 4
    assert gain(out, "--set=host.flags=") == 1
    harness.tenon("build", out, "-o", tmp_path / "same")
    harness.tenon("build", out, "-o", tmp_path / "other", "--set=host.flags=-DGAIN=5")
    assert (gain(tmp_path / "same"), gain(tmp_path / "other")) == (3, 5)


def test_with_no_compiler_other_flags_are_refused(build_gain):
    out = build_gain("--set=host.flags=-DGAIN=3", "--set=host.compiler=gcc", "--precompile")
    assert (
        gain(out, env=NO_COMPILER) == gain(out, "--set=host.flags=-DGAIN=3", env=NO_COMPILER) == 3
    )
    for setting in ("host.flags=-DGAIN=4", "host.simde=true"):
        harness.tenon(
            "run", out, "--set", setting, env=NO_COMPILER, status=1, warns="built with other"
        )


def test_a_precompiled_folder_takes_another_compiler_if_that_works(build_gain):
    out = build_gain("--precompile")
    assert gain(out, "--set=host.compiler=cc -DGAIN=6") == 6
    (warning,) = warnings("run", out, "--set=host.compiler=clang", env=NO_COMPILER)
    assert "the precompiled library is used, and not host.compiler" in warning


def test_a_folder_keeps_its_allocators_options(tmp_path):
    pipeline, out = tmp_path / "mine.toml", tmp_path / "out"
    pipeline.write_text("extends = 'mcu'\nrun.allocator = { use = 'pooled', capacity = 16 }")
    harness.tenon("build", MODEL, "-p", pipeline, "-o", out)
    assert "no memory" in harness.tenon("run", out, "--input", PICTURE, status=1).stderr
    for setting in ("pooled.capacity=1M", "run.allocator=naive"):
        assert warnings("run", out, "--input", PICTURE, "--set", setting) == []


def test_a_folder_keeps_the_options_of_a_device_within_a_device(tmp_path):
    program = harness.PROGRAMS / "matmul_2d_mesh.py"
    flags = ["--set=mesh.collectives=loopback", "--set=host.flags=-no-such-flag"]
    assert warnings("build", program, "-p", "mesh", "-o", tmp_path / "out", *flags) == []
    inputs = [np.ones(shape, "float32") for shape in [(12, 18), (18, 30)]]
    done = harness.tenon("run", tmp_path / "out", *harness.input_flags(inputs, tmp_path), status=1)
    assert "no-such-flag" in done.stderr


def test_a_folder_keeps_no_file_to_write(tmp_path):
    out, trace = tmp_path / "out", tmp_path / "trace.csv"
    (warning,) = warnings("build", MODEL, "-p", "mcu", "-o", out, f"--set=best-fit.trace={trace}")
    harness.tenon("run", out, "--input", PICTURE)
    assert "does not keep 'best-fit.trace'" in warning and not trace.exists()
