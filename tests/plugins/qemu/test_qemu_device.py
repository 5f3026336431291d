"""The device "qemu": its figures, its errors, and programs that are not models."""

import json
import shutil
import subprocess

import harness
import numpy as np
import pytest
from emulated import ARM_CORES, CORES

CALLER = """
    def main(n: T.Buffer((1,), "int32"), y: T.Buffer((1,), "int32")):
        y[0] = T.call_extern("int32", "work", n[0])
"""


def run_c(folder, source, count, *flags, core="cortex-m4", **options):
    """Runs `int work(int)`, and gives the finished process."""
    (folder / "work.c").write_text(source)
    inputs = harness.input_flags([np.array([count], np.int32)], folder)
    flags = ["-p", core, "--set", f"c.sources={folder / 'work.c'}", "--json", *inputs, *flags]
    return harness.tenon("run", harness.script(folder, CALLER), *flags, **options)


def figures(*args, **options):
    return json.loads(run_c(*args, **options).stdout)["metrics"]


# Each takes so much stack and flash, and three instructions for each of n turns.
THUMB = "sub sp, #{0}; str r0, [sp]; add sp, #{0}; 1: nop; subs r0, #1; bne 1b; bx lr; .space {1}"
RISCV = (
    ".option norvc; addi sp, sp, -{0}; sw a0, 0(sp); addi sp, sp, {0};"
    "1: nop; addi a0, a0, -1; bnez a0, 1b; ret; .space {1}; .option rvc"
)


@pytest.mark.parametrize("core", CORES)
def test_figures_of_known_code(tmp_path, core):
    def source(stack, flash):
        code = (THUMB if core in ARM_CORES else RISCV).format(stack, flash)
        return f'__attribute__((naked)) int work(int n) {{ __asm__("{code}"); }}'

    small = figures(tmp_path, source(16, 4), 1, core=core)
    large = figures(tmp_path, source(416, 4004), 1_000_001, core=core)
    assert 7 <= small["run.instructions"] < 40
    assert large["run.instructions"] - small["run.instructions"] == 3_000_000
    assert large["run.stack_bytes"] - small["run.stack_bytes"] == 400
    assert large["run.flash_bytes"] - small["run.flash_bytes"] == 4000
    assert small["run.flash_bytes"] < 200


@pytest.mark.parametrize("core", CORES)
def test_symbolic_shapes_and_library_functions(tmp_path, core):
    program = harness.script(
        tmp_path,
        """
        def main(a: T.handle, b: T.handle):
            n = T.int64()
            x = T.match_buffer(a, (n,), "float32")
            y = T.match_buffer(b, (n,), "float64")
            z = T.alloc_buffer((n,), "float32")
            for i in T.parallel(n):
                z[i] = T.exp(x[i])
            for i in range(n):
                y[i] = T.Cast("float64", z[n - 1 - i]) / T.float64(3)
        """,
    )
    x = np.linspace(-2, 2, 37, dtype=np.float32)
    [y] = harness.run(
        program, [x], "--repeat", "2", "--set", "plan-pools.place_io=false", pipeline=core
    )
    np.testing.assert_allclose(y, np.exp(x)[::-1] / 3, rtol=1e-6)


@pytest.mark.parametrize("core", CORES)
def test_subnormals_are_kept(tmp_path, core):
    program = harness.script(
        tmp_path,
        """
        def main(x: T.Buffer((64,), "float32")):
            for i in range(64):
                x[i] = x[i] * T.float32(3)
        """,
    )
    x = np.arange(64, dtype=np.int32).view(np.float32)
    [y] = harness.run(program, {"x": x}, outputs=["x"], pipeline=core)
    np.testing.assert_array_equal(y.view(np.int32), 3 * np.arange(64))


@pytest.mark.parametrize(
    ("name", "core"),
    [("cpu_two_stage", CORES[0]), ("stencil_2d", CORES[1]), ("transformer_layer", CORES[1])],
)
def test_a_built_example_agrees_with_the_interpreter(tmp_path, name, core):
    program, folder = harness.PROGRAMS / f"{name}.py", tmp_path / "artifact"
    harness.tenon("build", program, "-p", core, "-o", folder)
    params = json.loads((folder / "manifest.json").read_text())["params"]
    random = np.random.default_rng(0)
    inputs = [
        random.uniform(-1, 1, param["shape"]).astype(param["dtype"])
        for param in params
        if param["role"] == "input"
    ]
    [expected] = harness.run(program, inputs, pipeline="interpret")
    np.testing.assert_allclose(harness.run(folder, inputs)[0], expected, 1e-4, 1e-4, strict=True)


def test_a_failed_assertion_names_its_line(tmp_path):
    program = harness.script(
        tmp_path,
        """
        def main(x: T.Buffer((1,), "int32"), y: T.Buffer((1,), "int32")):
            assert x[0] > 0, "not positive"
            y[0] = x[0]
        """,
    )
    flags = harness.input_flags([np.zeros(1, np.int32)], tmp_path)
    done = harness.tenon("run", program, "-p", "cortex-m4", *flags, status=1)
    assert "program.py:3" in done.stderr
    assert "not positive" in done.stderr


@pytest.mark.parametrize(
    ("source", "setting", "message"),
    [
        ("int work(int n) { for (;;) (void)n; }", "seconds=1", "did not end within 1 s"),
        ("int work(int n) { __builtin_trap(); }", "seconds=60", "the processor faulted"),
        ("const char a[5 << 20] = {1}; int work(int n) { return a[n]; }", "seconds=60", "not fit"),
        ("", "compiler=absent-gcc", "install Debian's gcc-arm-none-eabi"),
        ("", "emulator=absent-qemu", "install Debian's qemu-system-arm"),
        ("", "emulator=true", "undefined reference to `work'"),
        ("int work(int n) { return n; }", "emulator=true", "ended without its results"),
    ],
)
def test_errors(tmp_path, source, setting, message):
    assert message in run_c(tmp_path, source, 0, "--set", f"qemu.{setting}", status=1).stderr


def test_a_fault_on_risc_v(tmp_path):
    done = run_c(tmp_path, "int work(int n) { return *(int*)n; }", 4, core="rv32", status=1)
    assert "the processor faulted" in done.stderr


def test_a_board_is_chosen_by_name(tmp_path):
    source = "int work(int n) { return n + __riscv_xlen; }"
    flags = ["--set=select-target.isa=portable", f"--output={tmp_path}/y.npy"]
    run_c(tmp_path, source, 1, *flags, "--set=qemu.board=virt-rv32")
    assert np.load(tmp_path / "y.npy").tolist() == [33]
    assert "only mps2-an386" in run_c(tmp_path, "", 1, "--set=qemu.board=x", status=1).stderr
    done = run_c(tmp_path, "", 1, "--set=qemu.board=virt-rv32", status=1)
    assert "the board 'virt-rv32' cannot run code for dsp" in done.stderr


def test_the_manuals_board_works_from_a_pipeline(tmp_path):
    page = (harness.ROOT / "docs/instruction-sets.md").read_text()
    board = page[page.index("[[info.boards]]") :].split("```")[0]
    (tmp_path / "acme.toml").write_text(f'extends = "mcu"\nrun.device = "qemu"\n{board}')
    source = "int work(int n) { return n + __riscv_xlen; }"
    done = run_c(tmp_path, source, 2, core=tmp_path / "acme.toml", status=1)
    assert "acme.toml:3" in done.stderr and "board.c' is missing" in done.stderr
    shutil.copytree(harness.BUILD / "lib/tenon/riscv", tmp_path, dirs_exist_ok=True)
    run_c(tmp_path, source, 2, f"--output={tmp_path}/y.npy", core=tmp_path / "acme.toml")
    assert np.load(tmp_path / "y.npy").tolist() == [34]


def test_a_workspace_beyond_the_board_is_refused(tmp_path):
    program = harness.script(
        tmp_path,
        """
        def main(y: T.Buffer((20000000,), "int8")):
            y[0] = T.int8(1)
        """,
    )
    done = harness.tenon("run", program, "-p", "cortex-m4", status=1)
    assert "does not fit the board mps2-an386" in done.stderr


def test_code_for_x86_is_refused(tmp_path):
    done = run_c(tmp_path, "", 0, "--set", "select-target.isa=avx2", status=1)
    assert "cannot run code for avx2" in done.stderr


@pytest.mark.parametrize("core", ARM_CORES)
@pytest.mark.parametrize(("cpu", "architecture"), [("cortex-m0plus", 6), ("cortex-m3", 7)])
@pytest.mark.parametrize("in_a_file", [False, True])
def test_flags_choose_the_processor(tmp_path, core, cpu, architecture, in_a_file):
    (tmp_path / "flags").write_text(f"-mcpu={cpu}")
    flag = f"@{tmp_path}/flags" if in_a_file else f"-mcpu={cpu}"
    source = """
        #ifdef __ARM_FEATURE_DSP
        #error "this is the board's own processor"
        #endif
        int work(int n) { return 100 / n + __ARM_ARCH; }"""
    flags = ["--set=qemu.float_abi=soft", f"--set=qemu.flags={flag}", f"--output={tmp_path}/y.npy"]
    run_c(tmp_path, source, 5, *flags, core=core)
    assert np.load(tmp_path / "y.npy").tolist() == [20 + architecture]


@pytest.mark.parametrize(
    "compiler", ["arm-none-eabi-gcc -mcpu=cortex-r4", "clang --target=arm-none-eabi"]
)
def test_emitted_c_refuses_a_big_endian_processor(tmp_path, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"there is no {compiler}")
    harness.tenon("build", harness.script(tmp_path, CALLER), "-p", "mcu", "-o", tmp_path / "out")
    command = [*compiler.split(), "-ffreestanding", "-fsyntax-only", tmp_path / "out" / "model.c"]
    subprocess.run(command, check=True)
    done = subprocess.run([*command, "-mbig-endian"], capture_output=True, text=True)
    assert done.returncode != 0 and "little-endian processors only" in done.stderr
