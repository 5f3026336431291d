"""Products in the form that a tensorizing schedule leaves: whole-tensor buffers, and windows."""

import re
import shutil
import subprocess

import harness
import numpy as np
import pytest

COLUMNS, DEPTH = 64, 160
PADDING = '"buffer_dim_align": [[0, 0, 16, 8]]'
STAGES = '"software_pipeline_stage": [0, 0, 1]'


def window(name, source, row, column, dtype, scope):
    box = f"{source}[({row}) * 16:({row}) * 16 + 16, ({column}) * 16:({column}) * 16 + 16]"
    layout = f'strides=("{name}_pitch", "{name}_step"), scope="{scope}", offset_factor=16'
    return f'{name} = T.match_buffer({box}, (16, 16), "{dtype}", {layout})'


def number(fragment):
    offset, pitch = f"{fragment}.elem_offset", f"{fragment}.strides[0]"
    return f"{offset} // {pitch} // 16 * ({pitch} // 16) + {offset} % {pitch} // 16"


def product(dtype="float16", rows='"n"', fill=PADDING, loop=STAGES, stride="S.strides[0]"):
    """C = A @ B.T in tiles of 32 x 32 x 32. Each of two warps has 16 rows."""
    sums = "int32" if dtype == "int8" else "float32"
    n = rows.strip('"')
    padded = f"({n} + 31) // 32 * 32"
    place = "(p * 256 + w * 128 + t * 4 + v)"
    fills = "".join(
        f"""
                    for p in range(4):
                        for t in T.thread_binding(32, thread="threadIdx.x"):
                            for v in T.vectorized(4):
                                with T.block("fill"):
                                    r = T.axis.spatial({extent}, {block} * 32 + {place} // 32)
                                    c = T.axis.spatial({DEPTH}, step * 32 + {place} % 32)
                                    T.block_attr({{{fill}}})
                                    {x}s[r, c] = T.if_then_else(r < {end}, {x}[r, c], T.{dtype}(0))"""  # noqa: E501
        for x, block, extent, end in [("A", "bi", padded, n), ("B", "bj", COLUMNS, COLUMNS)]
    )
    a = window("L", "Af", "bi * 2 + w", "step * 2 + k", dtype, "wmma.matrix_a")
    b = window("R", "Bf", "bj * 2 + j", "step * 2 + k", dtype, "wmma.matrix_b")
    c = window("D", "Cf", "bi * 2 + w", "bj * 2 + j", sums, "wmma.accumulator")
    return f"""
def main(A: T.Buffer(({rows}, {DEPTH}), "{dtype}"), B: T.Buffer(({COLUMNS}, {DEPTH}), "{dtype}"), C: T.Buffer(({rows}, {COLUMNS}), "{sums}")):
    {"n = T.int32()" if n == "n" else ""}
    As = T.alloc_buffer(({padded}, {DEPTH}), "{dtype}", scope="shared.dyn")
    Bs = T.alloc_buffer(({COLUMNS}, {DEPTH}), "{dtype}", scope="shared.dyn")
    Cs = T.alloc_buffer(({padded}, {COLUMNS}), "{sums}", scope="shared.dyn")
    Af = T.alloc_buffer(({padded}, {DEPTH}), "{dtype}", scope="wmma.matrix_a")
    Bf = T.alloc_buffer(({COLUMNS}, {DEPTH}), "{dtype}", scope="wmma.matrix_b")
    Cf = T.alloc_buffer(({padded}, {COLUMNS}), "{sums}", scope="wmma.accumulator")
    for bi in T.thread_binding(({n} + 31) // 32, thread="blockIdx.x"):
        for bj in T.thread_binding(2, thread="blockIdx.y"):
            for w in T.thread_binding(2, thread="threadIdx.y"):
                for j in range(2):
                    with T.block("clear"):
                        {c}
                        T.tvm_fill_fragment(D.data, 16, 16, 16, {number("D")}, 0)
                for step in T.serial({DEPTH // 32}, annotations={{{loop}}}):{fills}
                    for k in T.serial(2, annotations={{"software_pipeline_stage": [0, 0, 1]}}):
                        with T.block("left"):
                            {window("S", "As", "bi * 2 + w", "step * 2 + k", dtype, "shared.dyn")}
                            {a}
                            T.tvm_load_matrix_sync(L.data, 16, 16, 16, {number("L")}, S.access_ptr("r"), {stride}, "row_major")
                        for j in range(2):
                            with T.block("right"):
                                {window("S", "Bs", "bj * 2 + j", "step * 2 + k", dtype, "shared.dyn")}
                                {b}
                                T.tvm_load_matrix_sync(R.data, 16, 16, 16, {number("R")}, S.access_ptr("r"), {stride}, "col_major")
                        for j in range(2):
                            with T.block("multiply"):
                                {a}
                                {b}
                                {c}
                                T.tvm_mma_sync(D.data, {number("D")}, L.data, {number("L")}, R.data, {number("R")}, D.data, {number("D")})
                for j in range(2):
                    with T.block("store"):
                        {c}
                        {window("S", "Cs", "bi * 2 + w", "bj * 2 + j", sums, "shared.dyn")}
                        T.tvm_store_matrix_sync(D.data, 16, 16, 16, {number("D")}, S.access_ptr("w"), S.strides[0], "row_major")
                for i in range(16):
                    for t in T.thread_binding(32, thread="threadIdx.x"):
                        if bi * 32 + w * 16 + i < {n}:
                            C[bi * 32 + w * 16 + i, bj * 32 + t] = Cs[bi * 32 + w * 16 + i, bj * 32 + t]
"""  # noqa: E501


def emulated(folder, source, *flags, dtype="float16"):
    """Checks the product of 40 rows, which is exact, and gives the metrics."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, (rows, DEPTH)) for rows in (40, COLUMNS))
    flags += (
        *harness.input_flags([a.astype(dtype), b.astype(dtype)], folder),
        "-p",
        "cuda-emulate",
    )
    path = harness.script(folder, source)
    metrics = harness.metrics("run", path, *flags, "--output", folder / "c.npy")
    np.testing.assert_array_equal(np.load(folder / "c.npy"), a @ b.T)
    return metrics


def built(folder, source, *flags):
    """The kernel's source, and the remarks."""
    flags += ("-p", "cuda", "-o", folder / "out", "--remarks")
    done = harness.tenon("build", harness.script(folder, source), *flags)
    return (folder / "out" / "model.cu").read_text(), done.stderr


# Two tiles of 32 rows. The 4,096 bytes of the result take their place afterwards.
@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 2 * 2 * 32 * 40 * 2),
        ({"fill": ""}, 2 * 2 * 32 * 32 * 2),
        ({"loop": ""}, 2 * 32 * 40 * 2),
        ({"loop": '"software_pipeline_stage": [0, 0, 2]'}, 3 * 2 * 32 * 40 * 2),
        ({"loop": "", "fill": '"double_buffer_scope": 0'}, 2 * 2 * 32 * 32 * 2),
        ({"dtype": "int8", "fill": '"buffer_dim_align": [[0, 0, 32, 16]]'}, 2 * 2 * 32 * 48),
    ],
    ids=["all hints", "no padding", "no stages", "three stages", "double buffer", "int8"],
)
def test_a_product_keeps_its_tiles_as_hinted(tmp_path, options, size):
    metrics = emulated(tmp_path, product(**options), dtype=options.get("dtype", "float16"))
    assert metrics["dyn_shared.bytes"] == size


def test_each_pass_prints_and_reads_back(tmp_path):
    harness.tenon("opt", harness.script(tmp_path, product()), "-p", "cuda", "--round-trip")


def test_stages_copy_vectors_ahead_and_need_no_other_barrier(tmp_path):
    source, remarks = built(tmp_path, product(rows="4096"))
    assert "tenon_cp_async_8(" in source
    assert "not pipelined" not in remarks
    fragments = re.findall(r"fragment<wmma::(\w+),.*\[(\d+)\];", source)
    factors = [("matrix_a", "1"), ("matrix_b", "2")]
    assert sorted(fragments) == sorted([("accumulator", "2"), *factors, *factors])
    # The one is between the stores of the result and its loads.
    assert emulated(tmp_path, product())["dyn_shared.barriers_inserted"] == 1


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_fragments_stay_in_registers(tmp_path):
    built(tmp_path, product())
    command = ["nvcc", "-arch=sm_80", "-cubin", "-Xptxas=-v", "model.cu"]
    done = subprocess.run(command, cwd=tmp_path / "out", capture_output=True, text=True)
    assert " 0 bytes stack frame, 0 bytes spill stores" in done.stderr


def test_a_stride_that_is_written_as_a_number_is_kept(tmp_path):
    source = product(stride=DEPTH, loop="")
    assert emulated(tmp_path, source)["dyn_shared.bytes"] == 2 * 32 * DEPTH * 2 + 4096
    assert "'As' is not padded" in built(tmp_path, source)[1]


def test_a_padding_that_wmma_cannot_take_is_left_out(tmp_path):
    source = product(fill='"buffer_dim_align": [[0, 0, 32, 1]]')
    assert emulated(tmp_path, source)["dyn_shared.bytes"] == 2 * 2 * 32 * 32 * 2


def test_stages_that_do_not_fit_the_card_are_left_out(tmp_path):
    source = product(loop='"software_pipeline_stage": [0, 0, 15]')  # 80 KiB
    assert "not pipelined" not in built(tmp_path, source, "--set", "cuda.arch=sm_80")[1]
    assert "than the card has" in built(tmp_path, source, "--set", "cuda.arch=sm_75")[1]


@pytest.mark.parametrize(
    ("dtype", "column", "alignment"),
    [("int8", 16, None), ("int8", 4, 16), ("float16", 16, None), ("float16", 8, 32)],
)
def test_a_wmma_load_is_aligned_for_its_fragment(tmp_path, dtype, column, alignment):
    source = f"""
    def main(X: T.Buffer((16, 32), "{dtype}"), Y: T.Buffer((32,), "{dtype}")):
        t = T.launch_thread("threadIdx.x", 32)
        Rows = T.decl_buffer((16, 32), "{dtype}", scope="shared.dyn")
        F = T.decl_buffer((16, 16), "{dtype}", scope="wmma.matrix_a")
        for i in range(16):
            Rows[i, t] = X[i, t]
        T.tvm_load_matrix_sync(F.data, 16, 16, 16, 0, T.address_of(Rows[0, {column}]), 32, "row_major")
        Y[t] = X[0, t]
    """  # noqa: E501
    flags = [*harness.input_flags([np.ones((16, 32), dtype)], tmp_path), "-p", "cuda-emulate"]
    done = harness.tenon(
        "run", harness.script(tmp_path, source), *flags, status=int(bool(alignment))
    )
    if alignment:
        assert "program.py:8:" in done.stderr
        assert f"multiple of {alignment}, in a wmma load from 'Rows'" in done.stderr
