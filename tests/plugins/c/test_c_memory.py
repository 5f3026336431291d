"""Generated C stays within its stack, and refuses a pool that it cannot use."""

import subprocess

import harness
import numpy as np
import pytest

ARRAY = """
        t{0} = T.decl_buffer((16384,), "int32", scope="local")
        for i in range(16384):
            t{0}[i] = A[i % 4] + {0}
        {1}
        B[{0}] = t{0}[A[0]]
"""
HEAD = '    @T.prim_func\n    def {}(A: T.Buffer((4,), "int32"), B: T.Buffer((150,), "int32")):'


@pytest.mark.parametrize("in_calls", [False, True])
def test_local_arrays_beyond_the_stack_take_other_memory(tmp_path, in_calls):
    source = "@I.ir_module\nclass Module:\n" + HEAD.format("main")
    for k in range(150):
        calls = in_calls and k < 149
        source += ARRAY.format(k, f"Module.f{k}(A, B)" if calls else "pass")
        source += HEAD.format(f"f{k}") if calls else ""
    path = harness.script(tmp_path, source)
    (b,) = harness.run(path, [np.ones(4, np.int32)], "--set", "host.flags=-O0")
    np.testing.assert_array_equal(b, np.arange(150) + 1)


def test_a_misaligned_pool_is_an_error(tmp_path):
    harness.tenon(
        "build", harness.ROOT / "examples/model/model.tflite", "-p", "mcu", "-o", tmp_path
    )
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        static _Alignas(64) char pool[MODEL_POOL_WORKSPACE_BYTES + 1];
        int main(void) {
          for (int shift = 0; shift < 2; ++shift) {
            const model_memory memory = {.workspace = pool + shift};
            puts(model_error_message(model_run(&memory)));
          }
        }
    """)
    subprocess.run(["cc", "main.c", "model.c", "-lm"], cwd=tmp_path, check=True)
    said = subprocess.check_output(["./a.out"], cwd=tmp_path, text=True).splitlines()
    assert said == ["no error", "the pool 'workspace' is not aligned to 4 bytes"]
