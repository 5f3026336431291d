"""A declared pool's size binds every pipeline, and the error for one too small names it."""

import harness
import numpy as np
import pytest
from mesh_tools import COMPILED, floats, module, run, tensor

SQUARE = tensor((64, 64), None, "float32")  # 16 KiB
LINES = [
    'columns = R.dist.annotate_sharding(w, device_mesh="mesh[0]", placement="S[1]")',
    "return R.matmul(R.matmul(x, columns), v)",
]
SOURCE = module([(2,)], [], dict.fromkeys("xwv", SQUARE), LINES)


def with_pools(folder, pipeline, **sizes):
    path = folder / "pools.toml"
    pools = [f'[[info.pools]]\nname = "{name}"\nsize = "{size}"\n' for name, size in sizes.items()]
    path.write_text(f'extends = "{pipeline}"\n' + "".join(pools))
    return ["-p", path]


@pytest.mark.parametrize("pipeline", ["host", "mcu", "mesh", "interpret", "cuda", "cuda-emulate"])
def test_a_pool_that_is_too_small(tmp_path, pipeline):
    program = harness.script(tmp_path, SOURCE)
    harness.tenon("opt", program, *with_pools(tmp_path, pipeline, sram="1 MiB"))
    done = harness.tenon("opt", program, *with_pools(tmp_path, pipeline, sram="1 KiB"), status=1)
    assert "'sram'" in done.stderr


@pytest.mark.parametrize("pipeline", ["interpret", "pack", "cortex-m4"])
def test_a_pool_that_is_too_small_for_a_model(tmp_path, pipeline):
    model = harness.ROOT / "examples/model/model.tflite"
    harness.tenon("opt", model, *with_pools(tmp_path, pipeline, sram="1 MiB"))
    done = harness.tenon("opt", model, *with_pools(tmp_path, pipeline, sram="16"), status=1)
    assert "'sram'" in done.stderr


def test_the_layout_is_chosen_to_fit_the_pool(tmp_path):
    x, w, v = inputs = floats(*[(64, 64)] * 3)
    _, free = run(SOURCE, inputs, COMPILED)
    size = int(free["mesh.arena_bytes"]) - 1
    [y], tight = run(SOURCE, inputs, [*with_pools(tmp_path, "interpret", sram=size)])
    np.testing.assert_allclose(y, x @ w @ v, atol=1e-3)
    assert tight["mesh.arena_bytes"] <= tight["mesh.memory_bytes"] <= size


def test_shards_do_not_span_pools(tmp_path):
    flags = with_pools(tmp_path, "mesh", **{f"bank{n}": "16 KiB" for n in range(9)})
    error = harness.tenon("opt", harness.script(tmp_path, SOURCE), *flags, status=1).stderr
    assert "together in one of the pools: 'bank0' (16384 bytes), 'bank1'" in error


def test_what_cannot_be_planned_is_warned_of(tmp_path):
    source = """
    def main(a: T.handle, b: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,), "int32")
        B = T.match_buffer(b, (n,), "int32")
        middle = T.alloc_buffer((n,), "int32")
        for i in range(n):
            middle[i] = A[i]
        for i in range(n):
            B[i] = middle[n - 1 - i]
    """
    flags = with_pools(tmp_path, "host", sram="1 KiB")
    warning = "'middle' is allocated at run time, outside the pools 'sram'"
    harness.tenon("opt", harness.script(tmp_path, source), *flags, warns=warning)
