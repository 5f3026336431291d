"""The artifact as firmware takes it in: its header, its build files and its self-test."""

import re
import subprocess

import harness
import numpy as np
import pytest
from c.c_tools import STRICT, shell
from random_graphs import RandomGraph
from tflite_models import run_on_tflite_micro

EXAMPLES = harness.ROOT / "examples"
MODEL = EXAMPLES / "model" / "model.tflite"
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

PROLOGUE = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"

int main(void) {
  static model_memory memory;
  memory.workspace = malloc(MODEL_POOL_WORKSPACE_BYTES);
#ifdef MODEL_POOL_STATE_BYTES
  memory.state = malloc(MODEL_POOL_STATE_BYTES);
#endif
  model_reset(&memory);
"""


def run_c(folder, body, *more, stdin=b""):
    (folder / "main.c").write_text(PROLOGUE + body + "\n  return 0;\n}\n")
    shell("cc", *STRICT, *SANITIZE, "main.c", "model.c", *more, "-lm", "-o", "main", cwd=folder)
    return subprocess.run(folder / "main", input=stdin, capture_output=True, check=True).stdout


def self_test(folder, arguments=""):
    body = f'printf("%d", model_self_test(&memory{arguments}));'
    return int(run_c(folder, body, "test/model_self_test.c"))


def stripes(is_vertical):
    light = np.where(np.arange(16) % 6 < 3, 80, -80).astype(np.int8)
    rows = np.tile(light, (16, 1))
    return (rows if is_vertical else rows.T).reshape(1, 16, 16, 1).copy()


@pytest.mark.parametrize("abi", ["hard", "soft"])
def test_the_example_firmware_runs(tmp_path, abi):
    settings = [f"-DTENON={harness.TENON}", f"-DFLOAT_ABI={abi}", "-DCMAKE_C_FLAGS=-Wall -Werror"]
    shell("cmake", "-S", EXAMPLES / "firmware", "-B", tmp_path, "-G", "Ninja", *settings)
    shell("cmake", "--build", tmp_path, "-j1")
    image = tmp_path / "firmware.elf"
    assert ("VFP registers" in shell("arm-none-eabi-readelf", "-A", image)) == (abi == "hard")
    sizes = shell("arm-none-eabi-size", "--totals", *tmp_path.glob("libtenon_*.a"))
    code, data, zeros = map(int, sizes.splitlines()[-1].split()[:3])
    assert code > 0 and data == zeros == 0
    machine = ["-machine", "mps2-an386", "-nodefaults", "-display", "none", "-nic", "none"]
    printed = shell("timeout", 60, "qemu-system-arm", *machine, "-semihosting", "-kernel", image)

    expected, average = ["self-tests passed"], np.zeros(4, np.float32)
    for frame in range(6):
        [scores] = run_on_tflite_micro(MODEL, [stripes(frame >= 3)])
        average += ((scores[0].astype(np.float32) + 128) / 256 - average) / 2
        first, second = (100 * average[:2]).astype(int)
        expected.append(f"frame {frame}: horizontal {first}%, vertical {second}%")
    assert printed.splitlines() == expected


@pytest.mark.parametrize(
    "setting", ["preserve_inputs=false", "preserve_inputs=true", "place_io=false"]
)
def test_the_header_tells_whether_the_input_survives(tmp_path, setting):
    harness.tenon("build", MODEL, "-p", "mcu", "-o", tmp_path, "--set", f"plan-pools.{setting}")
    if setting == "place_io=false":
        tensors = "static int8_t x[MODEL_INPUT_0_COUNT], y[MODEL_OUTPUT_0_COUNT];"
        arguments = ", x, y"
    else:
        tensors = "int8_t *x = model_input_0(&memory), *y = model_output_0(&memory);"
        arguments = ""
    body = f"""{tensors}
      if (fread(x, MODEL_INPUT_0_BYTES, 1, stdin) != 1 || model_run(&memory{arguments})) return 1;
      putchar(MODEL_INPUT_0_PRESERVED);
      fwrite(y, MODEL_OUTPUT_0_BYTES, 1, stdout);
      fwrite(x, MODEL_INPUT_0_BYTES, 1, stdout);
      if (model_self_test(&memory{arguments})) return 2;"""
    picture = np.load(EXAMPLES / "model" / "input.npy")
    reply = run_c(tmp_path, body, "test/model_self_test.c", stdin=picture.tobytes())
    is_preserved = setting != "preserve_inputs=false"
    assert reply[0] == is_preserved == (reply[5:] == picture.tobytes())
    assert reply[1:5] == run_on_tflite_micro(MODEL, [picture])[0].tobytes()
    assert ("may overwrite its inputs" in (tmp_path / "model.h").read_text()) != is_preserved


def test_the_header_has_shapes_and_quantization(tmp_path):
    harness.tenon("build", MODEL, "-p", "mcu", "-o", tmp_path, "--round-trip")
    body = """const int shape[MODEL_INPUT_0_RANK] = MODEL_INPUT_0_SHAPE;
      printf("%d %d %d %d %g %d", shape[0], shape[1], shape[2], shape[3],
             1 / MODEL_OUTPUT_0_SCALE, 1-MODEL_OUTPUT_0_ZERO_POINT);"""
    assert run_c(tmp_path, body) == b"1 16 16 1 256 129"


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
def test_random_graphs_pass_their_self_tests(tmp_path, dtype):
    path = RandomGraph(5, dtype).grow(6).check(tmp_path, "-p", "interpret")
    harness.tenon("build", path, "-p", "mcu", "-o", tmp_path / "out")
    assert self_test(tmp_path / "out") == 0


@pytest.mark.parametrize("model", [MODEL, EXAMPLES / "firmware" / "smoother.tflite"])
def test_the_self_test_finds_damaged_constants(tmp_path, model):
    harness.tenon("build", model, "-p", "mcu", "-o", tmp_path)
    code, constants = (tmp_path / "model.c").read_text().split("/* The constants")
    damaged = constants.replace("\\077", "\\076").replace("\\177", "\\077")
    assert damaged != constants
    (tmp_path / "model.c").write_text(code + "/* The constants" + damaged)
    assert self_test(tmp_path) == -1


@pytest.mark.parametrize("setting", ["runs=0", "device=absent"])
def test_the_self_test_can_be_left_out(tmp_path, setting):
    flags = ["-p", "mcu", "-o", tmp_path, "--set", f"record-answers.{setting}"]
    warns = "there is no self-test" if setting == "device=absent" else None
    harness.tenon("build", MODEL, *flags, warns=warns)
    assert "self_test" not in (tmp_path / "model.h").read_text()
    assert not (tmp_path / "test").exists()


def test_a_reference_of_other_shapes_is_refused(tmp_path):
    setting = f"record-answers.reference={EXAMPLES / 'firmware' / 'smoother.tflite'}"
    done = harness.tenon("build", MODEL, "-p", "mcu", "-o", tmp_path, "--set", setting, status=1)
    assert "has other inputs or outputs" in done.stderr


# Stands in for the commands that Zephyr gives a module.
ZEPHYR = """
cmake_minimum_required(VERSION 3.20)
project(app C)
add_executable(app main.c)
macro(zephyr_library_named name)
  set(library ${name})
  add_library(${name} STATIC)
  target_link_libraries(app PRIVATE ${name})
endmacro()
macro(zephyr_include_directories)
  target_include_directories(app PRIVATE ${ARGN})
endmacro()
macro(zephyr_library_compile_options)
  target_compile_options(${library} PRIVATE ${ARGN})
endmacro()
macro(zephyr_library_sources)
  target_sources(${library} PRIVATE ${ARGN})
endmacro()
macro(zephyr_library_sources_ifdef option)
  if(${option})
    target_sources(${library} PRIVATE ${ARGN})
  endif()
endmacro()
add_subdirectory(out/zephyr)
"""


def test_the_zephyr_module_builds_with_stand_in_commands(tmp_path):
    extra = tmp_path / "odd $name.c"
    extra.write_text("int extra(void) { return 0; }")
    out = tmp_path / "out"
    harness.tenon("build", MODEL, "-p", "mcu", "-o", out, "--set", f"c.sources={extra}")
    assert "cmake: zephyr\n  kconfig: zephyr/Kconfig" in (out / "zephyr/module.yml").read_text()
    symbols = re.findall(r"^config (\w+)", (out / "zephyr/Kconfig").read_text(), re.M)
    (tmp_path / "CMakeLists.txt").write_text(ZEPHYR)
    body = "int extra(void); return extra() + model_self_test(&memory); }"
    (tmp_path / "main.c").write_text(PROLOGUE + body)
    options = [f"-DCONFIG_{symbol}=y" for symbol in symbols]
    shell("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", *options)
    shell("cmake", "--build", tmp_path / "build", "-j1")
    shell(tmp_path / "build" / "app")


def test_precompiling_says_that_it_adds_nothing(tmp_path):
    flags = ["-p", "cortex-m4", "-o", tmp_path, "--precompile"]
    harness.tenon("build", MODEL, *flags, warns="--precompile adds nothing")
