"""Meshes whose devices have memory of their own: in the emulator, and against the stand-ins."""

import itertools
import shutil

import harness
import numpy as np
import pytest
from mesh_tools import (
    EMULATED,
    ON_FAR_DEVICE,
    STAND_IN,
    all_pairs,
    floats,
    func,
    integers,
    module,
    needs_mpi,
    needs_nccl,
    run,
    tensor,
)

needs_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
ITEMS = ["R", "S[0]", "S[1]", "P"]


def on_stand_ins(test):
    return needs_mpi(needs_nccl(needs_toolkit(test)))


def driver(folder, **settings):
    (folder / "libcuda.so.1").symlink_to(STAND_IN)
    (folder / "libnccl.so.2").symlink_to(STAND_IN)
    names = {f"NCCL_STAND_IN_{key.upper()}": value for key, value in settings.items()}
    return {"LD_LIBRARY_PATH": folder, "NCCL_STAND_IN_LOG": folder / "log", **names}


def built_for_gpus(program, folder):
    harness.tenon("build", program, "-p", "mesh-cuda", "--precompile", "-o", folder / "out")
    return folder / "out"


def calls(folder, rank):
    return [line.split() for line in (folder / f"log{rank}").read_text().splitlines()]


@pytest.mark.parametrize(("name", "tiled"), [("mlp_tensor_parallel", 0), ("transformer_layer", 2)])
def test_each_nest_gets_threads(name, tiled):
    remarks = harness.tenon("opt", harness.PROGRAMS / f"{name}.py", *EMULATED, "--remarks").stderr
    assert "get threads" in remarks and "one thread" not in remarks
    assert remarks.count("this product runs in tiles") >= tiled


@pytest.mark.parametrize(("hidden", "is_copied"), [(64, False), (63, True)])
def test_a_float16_layer_runs_on_tensor_cores(tmp_path, hidden, is_copied):
    shapes = {"x": (16, 32), "up": (32, hidden), "down": (hidden, 32)}
    placements = {"x": "R", "up": "S[1]", "down": "S[0]"}
    params = {name: tensor(shapes[name], placements[name], "float16") for name in shapes}
    lines = [
        'wide = R.astype(R.matmul(x, up, out_dtype="float32"), "float16")',
        'return R.matmul(wide, down, out_dtype="float32")',
    ]
    source = module([(2,)], [], params, lines)
    inputs = [array.astype(np.float16) for array in floats(*shapes.values(), scale=0.3)]
    x, up, down = [array.astype(np.float32) for array in inputs]
    [y], metrics = run(source, inputs, EMULATED)
    np.testing.assert_allclose(y, (x @ up).astype(np.float16) @ down, atol=2e-3)
    assert metrics["cuda.tensor_core_share"] == 1 and metrics["cuda.single_thread_launches"] == 0
    assert metrics["mesh.bytes_received"] > 0
    remarks = harness.tenon("opt", harness.script(tmp_path, source), *EMULATED, "--remarks").stderr
    assert ("is copied first" in remarks) == is_copied


def test_an_outsiders_device_keeps_the_shards():
    pairs = [((source,), (target,)) for source in ITEMS for target in ITEMS]
    [x] = integers((6, 40, 9))
    results, _ = run(all_pairs((3,), (40, 9), pairs), [x], ON_FAR_DEVICE, outputs=len(pairs))
    for y in results:
        np.testing.assert_array_equal(y, x.sum(0))


@on_stand_ins
def test_nothing_goes_to_the_host_between_kernels_and_collectives(tmp_path):
    inputs = floats((16, 64), *[(64, 64)] * 4, (64, 256), (256, 64))
    folder = built_for_gpus(harness.PROGRAMS / "transformer_layer.py", tmp_path)
    run(folder, inputs, (), env=driver(tmp_path))
    for rank in range(4):
        log = calls(tmp_path, rank)
        assert {call[2] for call in log if call[0] == "UseGpu"} == {f"{rank}"}
        launches = [index for index, call in enumerate(log) if call[0] == "launch"]
        between = log[launches[0] : launches[-1]]
        names = {call[0] for call in between}
        assert {"launch", "ReduceScatter", "AllGather"} <= names and not {
            "download",
            "upload",
            "wait",
        } & names
        assert {tuple(call[3:]) for call in between} == {tuple(log[launches[0]][3:])} != {()}
        # Only the result comes down, and then the two numbers by which the ranks agree.
        downloads = [int(call[2]) for call in log if call[0] == "download"]
        assert sum(downloads) == (inputs[0].nbytes if rank == 0 else 0) + 16


def moves_beside_a_kernel():
    """The stand-in runs no kernel, so the last result means nothing."""
    shape = (5, 4, 7)
    placements = ["S[0]", "S[1]", "S[2]", "R", "P"]
    pairs = list(itertools.permutations(placements, 2))
    double = func("double", {"a": (8,), "b": (8,)}, "for i in range(8):\n    b[i] = a[i] * 2")
    lines = [f'a{n} = R.dist.redistribute(x, "mesh[0]", "{p}")' for n, (p, _) in enumerate(pairs)]
    for n, (_, target) in enumerate(pairs):
        lines.append(f"w{n + 1} = R.call_tir(Module.double, w{n}, {tensor((8,))})")
        lines.append(f'b{n} = R.dist.redistribute(a{n}, "mesh[0]", "{target}")')
    results = [f"b{n}" for n in range(len(pairs))] + [f"w{len(pairs)}"]
    lines.append(f"return {', '.join(results)}")
    params = {"x": tensor(shape, "S[2]"), "w0": tensor((8,), "R")}
    return module([(3,)], [double], params, lines), integers(shape, 8), len(results)


@on_stand_ins
@pytest.mark.parametrize("settings", [{}, {"hasty": 1}], ids=["lazy", "hasty"])
def test_messages_are_packed_on_the_gpu_and_the_streams_keep_order(tmp_path, settings):
    source, inputs, count = moves_beside_a_kernel()
    folder = built_for_gpus(harness.script(tmp_path, source), tmp_path)
    results, _ = run(folder, inputs, (), count, env=driver(tmp_path, **settings))
    for y in results[:-1]:
        np.testing.assert_array_equal(y, inputs[0])
    log = calls(tmp_path, 1)
    assert any(call[0] == "copy" for call in log)
    assert len({call[4] for call in log if call[0] == "Send"}) == 2  # the kernels', and NCCL's own
    assert [call[2] for call in log if call[0] == "download"] == ["16"]


@on_stand_ins
def test_with_too_few_gpus_nccl_refuses_and_mpi_shares_them(tmp_path):
    source, inputs, count = moves_beside_a_kernel()
    folder = built_for_gpus(harness.script(tmp_path, source), tmp_path)
    env = driver(tmp_path, gpus=2)
    results, _ = run(folder, inputs, ["--set=mesh.collectives=mpi"], count, env=env)
    for y in results[:-1]:
        np.testing.assert_array_equal(y, inputs[0])
    assert [calls(tmp_path, rank)[0][2] for rank in range(3)] == ["0", "1", "0"]
    flags = harness.input_flags(inputs, tmp_path)
    assert "has 2 for 3 ranks" in harness.tenon("run", folder, *flags, env=env, status=1).stderr
