"""What a schedule says of padding, stages, unrolling and vectors holds in the kernel."""

import re
import textwrap

import harness
import numpy as np
import pytest

HEAD = """\
def main(X: T.Buffer((32, 32), "int32"), Y: T.Buffer((32, 32), "int32")):
    for t in T.thread_binding(32, thread="threadIdx.x"):
"""
X = np.random.default_rng(0).integers(-99, 99, (32, 32), np.int32)


def kernel(folder, body):
    return harness.script(folder, HEAD + textwrap.indent(textwrap.dedent(body), " " * 8))


def emulated(path, expected, inputs=(X,), warns=None):
    result = path.parent / "y.npy"
    flags = [*harness.input_flags(inputs, path.parent), "--output", result]
    metrics = harness.metrics("run", path, "-p", "cuda-emulate", *flags, warns=warns)
    np.testing.assert_array_equal(np.load(result), expected)
    return metrics


def built(path, warns=None):
    """The kernel's source, and the remarks."""
    out = path.parent / "out"
    done = harness.tenon("build", path, "-p", "cuda", "-o", out, "--remarks", warns=warns)
    return (out / "model.cu").read_text().split("__global__")[1], done.stderr


@pytest.mark.parametrize(
    ("padding", "conflicts", "warns"),
    [
        ([], 32 * 31, None),
        ([[0, 0, 32, 1]], 0, None),
        ([[0, 0, 8, 2]], 32, None),
        ([[0, 0, 0, 1]], 32 * 31, "buffer_dim_align is ignored"),
        ([[1, 0, 32, 1]], 32 * 31, "buffer_dim_align is ignored"),
    ],
)
def test_padding_spreads_a_column_over_the_banks(tmp_path, padding, conflicts, warns):
    body = f"""
    S = T.decl_buffer((32, 32), "int32", scope="shared")
    for i in range(32):
        with T.block("fill"):
            T.block_attr({{"buffer_dim_align": {padding}}})
            S[i, t] = X[i, t]
    for i in range(32):
        Y[i, t] = S[t, i]
    """
    metrics = emulated(kernel(tmp_path, body), X.T, warns=warns)
    assert metrics["interpreter.bank_conflicts"] == conflicts


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("u // 4, u % 4 * 32 + j", "v // 4, v % 4 * 32 + 31 - j"),
        ("(u * 32 + j) // 128, (u * 32 + j) % 128", "v // 4, v % 4 * 32 + 31 - j"),
    ],
)
def test_nests_that_each_bind_the_threads_share_one_local_tile(tmp_path, first, second):
    body = f"""
    L = T.decl_buffer((8, 128), "int32", scope="local")
    for u in T.thread_binding(32, thread="threadIdx.x"):
        for j in range(32):
            L[{first}] = X[u, j]
    for v in T.thread_binding(32, thread="threadIdx.x"):
        for j in range(32):
            Y[v, j] = L[{second}]
    """
    path = kernel(tmp_path, body)
    emulated(path, X[:, ::-1])
    assert "int32_t L[32];" in built(path)[0]


def test_a_guard_bounds_a_tile(tmp_path):
    body = """
    S = T.decl_buffer((8000,), "int32", scope="shared.dyn")
    for i in range(32):
        if t < 20:
            S[i * 20 + t] = X[i, t]
        Y[i, t] = S[i * 20 + t % 20]
    """
    assert emulated(kernel(tmp_path, body), X[:, np.arange(32) % 20])["dyn_shared.bytes"] == 80


def test_a_shared_tile_is_not_reused_where_no_barrier_can_stand(tmp_path):
    body = """
    S = T.decl_buffer((8000,), "int32", scope="shared.dyn")
    for w in T.thread_binding(2, thread="threadIdx.y"):
        if w == 0:
            for i in range(32):
                S[i * 32 + t] = X[i, t]
                T.tvm_storage_sync("warp")
                Y[i, t] = S[i * 32 + 31 - t]
    """
    emulated(kernel(tmp_path, body), X[:, ::-1])


TILE = 'T.decl_buffer((32,), "int32", scope="shared.dyn")'


@pytest.mark.parametrize("key", ['"pipeline_stages": 3', '"software_pipeline_stage": [0, 2]'])
def test_stages_leave_scratch_alone_and_fill_a_later_tile_ahead(tmp_path, key):
    body = f"""
    for i in T.serial(32, annotations={{{key}}}):
        row = X[i, 0] % 32
        Keys = {TILE}
        Keys[t] = X[row, t]
        Scores = {TILE}
        Scores[t] = Keys[31 - t] * 2
        Values = {TILE}
        Values[t] = X[i, t]
        Y[i, t] = Scores[(t + 1) % 32] + Values[31 - t]
    """
    path = kernel(tmp_path, body)
    metrics = emulated(path, np.roll(X[X[:, 0] % 32, ::-1] * 2, -1, 1) + X[:, ::-1])
    assert metrics["dyn_shared.bytes"] == (3 + 1 + 3) * 128
    assert set(re.findall(r"cp_async_4\(([A-Z][a-z]+)", built(path)[0])) == {"Keys", "Values"}


@pytest.mark.parametrize(
    ("statements", "expected", "reason"),
    [
        (
            "S[t] = X[i, t] + T.if_then_else(i > 0, Y[T.max(i - 1, 0), t], 0); Y[i, t] = S[t]",
            X.cumsum(0),
            "read nothing that the loop writes",
        ),
        (
            "S[t] = X[i, t]; Y[i, t] = S[31 - t]; S[t] = 1; Y[i, t] = Y[i, t] + S[31 - t]",
            X[:, ::-1] + 1,
            "fill each tile before it uses it",
        ),
        (
            'assert X[i, 0] < 100, "large"; S[t] = X[i, t]; Y[i, t] = S[31 - t]',
            X[:, ::-1],
            "follow no assertion",
        ),
    ],
)
def test_a_hint_that_is_not_safe_gets_a_remark(tmp_path, statements, expected, reason):
    lines = ['for i in T.serial(32, annotations={"software_pipeline_stage": [0, 1]}):']
    lines += [f"    {each}" for each in [f"S = {TILE}", *statements.split("; ")]]
    path = kernel(tmp_path, "\n".join(lines))
    assert emulated(path, expected)["dyn_shared.bytes"] == 128
    assert re.search(f"remark: this loop is not pipelined: .*{reason}", built(path)[1])


def test_a_double_buffer_may_be_an_attribute(tmp_path):
    body = """
    S = T.decl_buffer((32, 32), "int32", scope="shared.dyn")
    for i in range(32):
        with T.attr(S.data, "double_buffer_scope", 1):
            S[i, t] = X[i, t]
        Y[i, t] = S[i, 31 - t]
    """
    assert emulated(kernel(tmp_path, body), X[:, ::-1])["dyn_shared.bytes"] == 2 * 128


@pytest.mark.parametrize(("limit", "counts"), [(3, []), (4, ["4"]), (31, ["4"]), (32, ["8", "4"])])
def test_loops_are_unrolled_from_the_inside_up_to_the_limit(tmp_path, limit, counts):
    body = f"""
    for u in T.thread_binding(32, "threadIdx.x", annotations={{"pragma_auto_unroll_max_step": {limit}}}):
        for i, j in T.grid(8, 4):
            Y[i * 4 + j, u] = X[u, i * 4 + j]
    """  # noqa: E501
    path = kernel(tmp_path, body)
    emulated(path, X.T)
    assert re.findall(r"TENON_UNROLL\((\d+)\)", built(path)[0]) == counts


@pytest.mark.parametrize(("width", "is_aligned"), [(32, True), (36, False)])
def test_rows_behind_a_symbolic_axis_are_loaded_as_vectors(tmp_path, width, is_aligned):
    source = f"""
    def main(K: T.Buffer(("heads", "n", {width}), "float16"), Y: T.Buffer(("heads", 32), "float16")):
        heads, n = T.int32(), T.int32()
        for head in T.thread_binding(heads, thread="blockIdx.x"):
            for t in T.thread_binding(4, thread="threadIdx.x"):
                for i in T.serial(n, annotations={{"pipeline_stages": 2}}):
                    S = T.decl_buffer((32,), "float16", scope="shared.dyn")
                    for e in T.vectorized(8):
                        S[t * 8 + e] = K[head, i, t * 8 + e]
                    for e in T.vectorized(8):
                        Y[head, t * 8 + e] = S[24 - t * 8 + e]
    """  # noqa: E501
    path = harness.script(tmp_path, source)
    k = np.arange(2 * 3 * width).reshape(2, 3, width).astype("float16")
    emulated(path, k[:, -1, :32].reshape(2, 4, 8)[:, ::-1].reshape(2, 32), [k])
    code, remarks = built(path)
    assert ("cp_async_16" in code) == is_aligned
    assert ("lane by lane" in remarks) != is_aligned


@pytest.mark.parametrize(
    ("test", "holds", "is_uniform"),
    [
        ("c < 16", lambda c: c < 16, True),
        ("c <= 15", lambda c: c <= 15, True),
        ("c > 7", lambda c: c > 7, True),
        ("12 <= c", lambda c: c >= 12, True),
        ("11 < c", lambda c: c > 11, True),
        ("c <= 16", lambda c: c <= 16, False),
        ("c < 15", lambda c: c < 15, False),
        ("16 < c", lambda c: c > 16, False),
    ],
)
def test_a_fused_loop_stays_in_vectors_if_its_lanes_agree(tmp_path, test, holds, is_uniform):
    body = f"""
    for p in range(8):
        for v in T.vectorized(4):
            with T.block("copy"):
                r = T.axis.spatial(32, (p * 128 + t * 4 + v) // 32)
                c = T.axis.spatial(32, (p * 128 + t * 4 + v) % 32)
                Y[r, c] = T.if_then_else({test}, X[31 - r, c], 0)
    """
    path = kernel(tmp_path, body)
    emulated(path, X[::-1] * holds(np.arange(32)))
    assert ("(tenon_int32x4*)&X[" in built(path)[0]) == is_uniform


def test_a_sum_along_y_has_no_bank_conflict(tmp_path):
    source = """
    def main(X: T.Buffer((32, 32), "int32"), Y: T.Buffer((32,), "int32")):
        for t in T.thread_binding(32, thread="threadIdx.x"):
            for w in T.thread_binding(32, thread="threadIdx.y"):
                with T.block("sum"):
                    c, r = T.axis.remap("SR", [t, w])
                    with T.init():
                        Y[c] = 0
                    Y[c] = Y[c] + X[r, c]
    """
    assert emulated(harness.script(tmp_path, source), X.sum(0))["interpreter.bank_conflicts"] == 0


@pytest.mark.parametrize(("guard", "size"), [("True", 256 * 4), ("v == 0", 32 * 256 * 4)])
def test_virtual_threads_share_a_tile_that_each_of_them_fills(tmp_path, guard, size):
    body = f"""
    S = T.decl_buffer((32, 256), "int32", scope="shared.dyn")
    for v in T.thread_binding(2, thread="vthread.x"):
        for i in range(32):
            if {guard}:
                S[i, t] = X[i, t]
            if t < 16:
                Y[i, v * 16 + t] = S[i, 31 - v * 16 - t]
    """
    metrics = emulated(kernel(tmp_path, body), X[:, ::-1])
    assert metrics["dyn_shared.bytes"] == size


def test_a_buffer_that_a_loop_allocates_is_one_iteration_s_tile(tmp_path):
    body = """
    for i in range(32):
        S = T.decl_buffer((256, 32), "int32", scope="shared.dyn")
        S[i, t] = X[i, t]
        Y[i, t] = S[i, 31 - t]
    """
    assert emulated(kernel(tmp_path, body), X[:, ::-1])["dyn_shared.bytes"] == 128
