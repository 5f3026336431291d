"""Shapes that only a run knows."""

import itertools

import harness
import numpy as np
import onnx_models
import onnxruntime
import pytest
import tenon
from mesh_tools import INTERPRETED, floats, integers, module, pipeline, run, tensor

WEIGHTS = dict(zip(["q", "k", "v", "out"], floats(*[(16, 16)] * 4, scale=0.4), strict=True))
ATTENTION = onnx_models.parse(
    """g (float[batch, length, 16] x) => (float[batch, length, 16] y)
    <int64[4] heads = {0, 0, 4, 4}, int64[3] joined = {0, 0, 16}> {
        q1 = MatMul(x, q)  q2 = Reshape(q1, heads)  q3 = Transpose<perm = [0, 2, 1, 3]>(q2)
        k1 = MatMul(x, k)  k2 = Reshape(k1, heads)  k3 = Transpose<perm = [0, 2, 3, 1]>(k2)
        v1 = MatMul(x, v)  v2 = Reshape(v1, heads)  v3 = Transpose<perm = [0, 2, 1, 3]>(v2)
        scores = MatMul(q3, k3)  weights = Softmax<axis = -1>(scores)  mixed = MatMul(weights, v3)
        rows = Transpose<perm = [0, 2, 1, 3]>(mixed)  flat = Reshape(rows, joined)
        y = MatMul(flat, out)
    }""",
    **WEIGHTS,
).SerializeToString()
FAST_LINK = {"latency_us": 0.0, "gigabytes_per_second": 1000.0}
BY_BATCH = {"placements": ["x=S[0]", "y=S[0]"], "typical": ["batch=12"]}
IN_INTERPRETER = {"run.device": "mesh-interpreter"}


@pytest.mark.parametrize(
    ("extends", "options", "settings"),
    [
        ("mesh", FAST_LINK, {"mesh.collectives": "loopback"}),
        ("mesh", {**FAST_LINK, "placements": ["x=S[1]"]}, IN_INTERPRETER),
        ("mesh", BY_BATCH, IN_INTERPRETER),
        ("mesh-cuda-emulate", {**FAST_LINK, "placements": ["q1=S[2]"]}, {}),
    ],
)
def test_one_instance_takes_any_batch_and_length(tmp_path, extends, options, settings):
    _, path = pipeline(tmp_path, [3], extends, **options)
    model = tenon.compile(ATTENTION, str(path), set=settings)
    peer = onnxruntime.InferenceSession(ATTENTION)
    for batch, length in [(1, 1), (2, 7), (5, 2), (1, 20), (2, 7)]:
        [x] = floats((batch, length, 16))
        np.testing.assert_allclose(model(x), peer.run(None, {"x": x})[0], atol=1e-4)
    # Split by batch, only the result is gathered, and the third device has none of the last one.
    traffic = model.metrics["mesh.bytes_received"]
    assert traffic == x.nbytes if options is BY_BATCH else traffic > x.nbytes


@pytest.mark.parametrize("shape", [(6, 5), (1, 9), (0, 3)])
def test_any_placement_of_symbolic_axes_becomes_any_other(shape):
    homes = [(0, "S[0]"), (0, "S[1]"), (0, "P"), (1, "S[0], S[0]"), (1, "S[1], S[0]"), (1, "R, R")]
    pairs = list(itertools.permutations(homes, 2))
    lines = []
    for n, pair in enumerate(pairs):
        source, target = [f'"mesh[{mesh}]", "{placement}"' for mesh, placement in pair]
        lines.append(f"a{n} = R.dist.annotate_sharding(x, {source})")
        lines.append(f"b{n} = R.dist.redistribute(a{n}, {target})")
    lines.append("return " + ", ".join(f"b{n}" for n in range(len(pairs))))
    [x] = integers(shape)
    source = module([(4,), (2, 2)], [], {"x": tensor(("m", "n"))}, lines)
    for y in run(source, [x], outputs=len(pairs))[0]:
        np.testing.assert_array_equal(y, x)


def over_rows(body, result="n, 4"):
    """A program of one func, whose input is split along its symbolic rows."""
    function = f"""@T.prim_func(private=True)
def f(a_: T.handle, b_: T.handle):
    n = T.int64()
    a = T.match_buffer(a_, (n, 4), "int32")
    b = T.match_buffer(b_, ({result}), "int32")
    {body}
"""
    lines = ["n = T.int64()", f'return R.call_tir(Module.f, x, R.Tensor(({result}), "int32"))']
    return module([(3,)], [function], {"x": tensor(("n", 4), "S[0]")}, lines)


GRID = "for i, j in T.grid(n, 4):\n        "
SUM = "for j in range(4):\n        b[j] = 1\n    " + GRID + "b[j] = b[j] + a[i, j]"


@pytest.mark.parametrize(
    ("body", "result", "expected"),
    [
        (GRID + "b[i, j] = a[n - 1 - i, j]", "n, 4", lambda x: x[::-1]),
        (GRID + 'b[i, j] = a[i, j] + T.Cast("int32", i)', "n, 4", lambda x: x + np.c_[: len(x)]),
        (
            GRID + "b[i, j] = a[i, T.min(i, 3)]",
            "n, 4",
            lambda x: np.c_[[[r[min(i, 3)]] * 4 for i, r in enumerate(x)]],
        ),
        ("for i, j in T.grid(n - 1, 4):\n        b[i, j] = a[i, j]", "n - 1, 4", lambda x: x[:-1]),
        (SUM, "4,", lambda x: x.sum(0) + 1),
    ],
    ids=["reversed", "counted", "clamped", "shorter", "summed"],
)
def test_symbolic_loops(body, result, expected):
    for rows in (2, 7):
        [x] = integers((rows, 4))
        [y], _ = run(over_rows(body, result), [x], (*INTERPRETED, "--set=shard.typical=n=3"))
        np.testing.assert_array_equal(y, expected(x))


COPY = GRID + "b[i, j] = a[i, j]"
BROADCAST = module([(2,)], [], {"x": tensor(("n", 4))}, ["return R.ccl.allreduce(x)"])


@pytest.mark.parametrize(
    ("source", "setting", "message"),
    [
        (over_rows('assert n < 200, "too many"\n    ' + COPY), "overlap=true", "too many"),
        (over_rows(COPY), "memory=8 KiB", "and the limit is 8192"),
        (over_rows(COPY), "typical=m=3", "is no symbol"),
        (over_rows(COPY), "typical=n=0", "must be NAME=NUMBER"),
        (BROADCAST, "overlap=true", "need constant shapes"),
    ],
    ids=["assert", "memory", "name", "number", "ccl"],
)
def test_what_is_refused(tmp_path, source, setting, message):
    flags = [*INTERPRETED, f"--set=shard.{setting}"]
    flags += harness.input_flags(integers((1000, 4)), tmp_path)
    assert (
        message in harness.tenon("run", harness.script(tmp_path, source), *flags, status=1).stderr
    )
