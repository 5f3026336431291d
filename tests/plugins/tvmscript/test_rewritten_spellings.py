"""Spellings that have no kind of their own, run against what NumPy makes of them."""

import harness
import numpy as np
import pytest
from script_tools import function, printed, refusal, save

X = np.linspace(0.1, 0.8, 8, dtype=np.float32)
VECTOR = 'R.Tensor((8,), "float32")'
KERNELS = """
@I.ir_module
class Module:
    @T.prim_func
    def bump(a: T.handle, by: T.float32):
        n = T.int64()
        A = T.match_buffer(a, (n,))
        for i in range(n):
            A[i] += by

    @T.prim_func
    def shift(a: T.handle, by: T.int64, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,))
        B = T.match_buffer(b, (n,))
        for i in range(n):
            B[i] = A[(i + by) % n]

    @R.function
    def twice(v: R.Tensor(("m",), "float32"), by: R.Shape(["k"])) -> R.Tensor:
        m, k = T.int64(), T.int64()
        once = R.call_tir(Module.shift, (v, k), R.Tensor((m,), "float32"))
        again: R.Tensor(ndim=1) = R.call_tir(Module.shift, (once, k), R.Tensor((m,), "float32"))
        return again
"""
GRAPHS = {
    "in_place": (
        f'x: {VECTOR}, by: R.Prim("float32")',
        f"R.call_tir_inplace(Module.bump, (x, by), inplace_indices=[0], out_sinfo={VECTOR})",
        [X, np.float32(2.5)],
        X + 2.5,
    ),
    "graph_calls": (
        'x: R.Tensor(dtype="float32", ndim=1)',
        "Module.twice(Module.twice(x, R.shape([1])), R.shape([2]))",
        [X],
        np.roll(X, -6),
    ),
    "shape": (
        f'x: {VECTOR}, s: R.Shape(["p"])',
        "Module.twice(x, s)",
        [X, np.int64(1)],
        np.roll(X, -2),
    ),
    "symbol": (
        f'x: {VECTOR}, s: R.Prim(value="p")',
        f"R.call_tir(Module.shift, (x, p), {VECTOR})",
        [X, np.int64(3)],
        np.roll(X, -3),
    ),
    "tuple": (f"t: R.Tuple({VECTOR}, {VECTOR})", "t[1]", [X, -X], -X),
}


def graph(signature, value):
    main = f"    def main({signature}):\n        y = {value}\n        return y\n"
    return f"{KERNELS}\n    @R.function\n{main}"


def check(path, inputs, expected, pipelines=("interpret", "host"), tolerance=1e-6):
    for pipeline in pipelines:
        [result] = harness.run(path, inputs, "--round-trip", pipeline=pipeline)
        np.testing.assert_allclose(result, expected, tolerance, err_msg=pipeline)


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(tmp_path, name):
    signature, value, inputs, expected = GRAPHS[name]
    check(save(tmp_path, graph(signature, value)), inputs, expected)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("Module.main(x)", "cannot be recursive"),
        ("Module.twice(x)", "takes 2 arguments, but 1 are given"),
        ("Module.twice(R.reshape(x, (2, 4)), R.shape([1]))", "parameter's dtype and rank"),
        (f"R.call_tir_inplace(Module.bump, (x, 1.0), [1], {VECTOR})", "cannot hold result 0"),
    ],
)
def test_bad_graph(tmp_path, value, cause):
    assert cause in refusal(tmp_path, graph(f"x: {VECTOR}", value))


def test_math_functions(tmp_path):
    unary = {"tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan}
    unary |= {"sinh": np.sinh, "cosh": np.cosh, "asinh": np.arcsinh, "atanh": np.arctanh}
    unary |= {"log10": np.log10, "log1p": np.log1p, "exp10": lambda x: 10**x}
    rows = {f"T.{name}(X[0:8])": compute(X) for name, compute in unary.items()}
    rows |= {
        "T.acosh(X[0:8] + 1)": np.arccosh(X + 1),
        "T.atan2(X[0:8], -2)": np.arctan2(X, -2),
        "T.hypot(X[0:8], 3)": np.hypot(X, 3),
        "T.copysign(X[0:8], -1)": -X,
        "T.isinf(1 / (X[0:8] - X[2]))": np.arange(8) == 2,
        "T.isfinite(1 / (X[0:8] - X[2]))": np.arange(8) != 2,
    }
    body = "\n".join(f"Y[{row}, 0:8] = {written}" for row, written in enumerate(rows))
    source = function(body, f"X: T.Buffer((8,)), Y: T.Buffer(({len(rows)}, 8))")
    check(save(tmp_path, source), [X], np.stack(list(rows.values())), tolerance=1e-5)


def test_scalable_vectors_with_a_predicate(tmp_path):
    body = """
        T.start_profile_intrinsic(1)
        for i in range(T.ceildiv(7, 4 * T.vscale())):
            lanes = T.meta_var([T.Ramp(i * 4 * T.vscale(), 1, 4 * T.vscale())])
            mask = T.meta_var(T.get_active_lane_mask("uint1xvscalex4", i * 4 * T.vscale(), 7))
            Y.vstore(lanes, X.vload(lanes, predicate=mask) * 2, predicate=mask)
    """
    path = save(tmp_path, function(body, "X: T.Buffer((7,)), Y: T.Buffer((7,))"))
    check(path, [X[:7]], X[:7] * 2)
    [wide] = harness.run(path, [X[:7]], "--set", "tvmscript.vscale=4", pipeline="interpret")
    np.testing.assert_array_equal(wide, X[:7] * 2)


def test_each_window_binds_its_own_stride(tmp_path):
    block = """
        with T.block("b"):
            W = T.match_buffer({}[0:2, 0:1], (2, 1), strides=("s", 1))
            Y[{}] = W[1, 0] + W.strides[0]"""
    body = "V = T.decl_buffer((4, 2), data=X.data)".rjust(46) + block.format("X", 0)
    source = function(body + block.format("V", 1), "X: T.Buffer((2, 4)), Y: T.Buffer((2,))")
    check(save(tmp_path, source), [X.reshape(2, 4)], [X[4] + 4, X[2] + 2])


def test_device_region(tmp_path):
    body = """
        T.device_entry()
        block = T.cta_id([2])
        warp = T.warp_id([3])
        lane = T.lane_id([32])
        value: T.f32 = X[block, warp, lane]
        value = T.cuda.warp_sum(value) - value
        T.cuda.cta_sync()
        Y[block, T.thread_id()] = value
    """
    x = np.arange(192, dtype=np.float32).reshape(2, 3, 32)
    source = function(body, "X: T.Buffer((2, 3, 32)), Y: T.Buffer((2, 96))")
    expected = (x.sum(2, keepdims=True) - x).reshape(2, 96)
    check(save(tmp_path, source), [x], expected, ("interpret", "cuda-emulate"))
    assert "differs" in refusal(tmp_path, source.replace("thread_id()", "thread_id([64])"))


def test_calls_of_the_runtime_are_kept_and_named(tmp_path):
    body = """
        T.func_attr({"inputs": [a]})
        A = T.match_buffer(a, (8,))
        array = T.tvm_stack_make_array(A.data, T.tvm_stack_make_shape(8), 0, 1, 0.0, 0)
        T.evaluate(T.tvm_check_return(0, -1, T.tvm_call_cpacked("f", array, T.lookup_param("p"))))
    """
    text = printed(tmp_path, function(body, "a: T.handle"))
    assert 'if T.call_cpacked("f", array, T.lookup_param("p")) != 0:' in text
    assert '"inputs": [A.data]' in text
    done = harness.tenon("build", tmp_path / "script.py", "-o", tmp_path / "built", status=1)
    assert "'script.make_" in done.stderr


def test_strides_that_a_tensor_lacks_are_reported(tmp_path):
    body = "A = T.match_buffer(a, (2, 2), strides=(n, 1))\nA[1, 1] = 0"
    path = save(tmp_path, function(body, "a: T.handle, n: T.int32"))
    np.save(tmp_path / "n.npy", np.int32(1))
    done = harness.tenon("run", path, "-p", "interpret", "--input", tmp_path / "n.npy", status=1)
    assert "must have the stride 1, but it is given 2" in done.stderr


def test_tokens_are_bounded(tmp_path):
    assert "at most 10000000 tokens" in refusal(tmp_path, "x = [" + "0," * 5_000_000 + "]")


@pytest.mark.parametrize("pipeline", ["interpret", "host"])
def test_one_symbol_cannot_be_two_strides(tmp_path, pipeline):
    body = """
        with T.block("b"):
            W = T.match_buffer(Y[0:2, 0:4], (2, 4), strides=("s", "s"))
            W[1, 1] = 0
    """
    path = save(tmp_path, function(body, "Y: T.Buffer((2, 4))"))
    assert "stride" in harness.tenon("run", path, "-p", pipeline, status=1).stderr


def test_a_let_of_a_buffers_pointer_moves_the_buffer(tmp_path):
    body = """
        V = T.buffer_decl([2], "float32")
        with T.let(V.data, T.address_of(X[5], dtype="handle")):
            Y[0] = V[1]
    """
    source = function(body, 'X: T.Buffer[8, "float32"], Y: T.Buffer[1, "float32"]')
    printed(tmp_path, source, warns="has no data=")
    (y,) = harness.run(save(tmp_path, source), [X], pipeline="interpret", warns="has no data=")
    assert y == X[6]


def test_a_linked_constant(tmp_path):
    body = """
        table: T.handle("int32") = T.lookup_param("p0")
        P = T.decl_buffer((2,), "int32", data=table)
        Y[0] = P[0] - P[1]
    """
    source = function(body, 'Y: T.Buffer((1,), "int32")')
    (tmp_path / "p.c").write_text("const int __tvm_param__p0[] = {50, 8};")
    assert harness.run(save(tmp_path, source), [], f"--set=c.sources={tmp_path}/p.c")[0] == 42
    assert "must be an identifier" in refusal_to_build(tmp_path, source.replace("p0", "p[0];"))


def refusal_to_build(folder, source):
    return harness.tenon("build", save(folder, source), "-o", folder / "out", status=1).stderr
