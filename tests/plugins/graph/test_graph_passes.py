"""Each pass makes the change that it is for, and the result stays ONNX Runtime's."""

import collections
import re

import harness
import numpy as np
from onnx_models import check, floats, session, write


def operators_after(step, path):
    printed = harness.tenon("opt", path, "-p", "host", "--dump-after", step).stderr
    return collections.Counter(re.findall(r"= R\.nn\.(\w+)\(", printed))


def test_shape_arithmetic_is_folded_over_free_axes(tmp_path):
    text = """g (float[n,m,4] x) => (y) { s = Shape<end=2>(x) p = ReduceProd(s)
              t = Concat<axis=0>(p, four) r = Reshape(x, t) y = Relu(r) }"""
    assert operators_after("specialize", write(tmp_path, text, four=[4])) == {"map": 1}


def test_a_batch_norm_and_the_transposes_between_layers_go(tmp_path):
    text = """g (float[1,3,8,8] x) => (y) { a = Conv(x, w) b = BatchNormalization(a, s, o, m, v)
              c = Relu(b) y = Conv(c, u) }"""
    norm = {name: floats(4, seed=seed) + 2 for seed, name in enumerate("somv")}
    path = write(tmp_path, text, w=floats(4, 3, 3, 3), u=floats(5, 4, 3, 3), **norm)
    assert operators_after("choose-layers", path) == {"conv2d": 2, "transpose": 2}
    check(path, {"x": floats(1, 3, 8, 8)})


def test_equal_operators_and_weights_are_shared(tmp_path):
    text = "g (float[2,9] x) => (y) { a = MatMul(x, w) b = MatMul(x, v) y = Mul(a, b) }"
    path = write(tmp_path, text, w=floats(9, 9), v=floats(9, 9))
    assert sum(operators_after("share-values", path).values()) == 2
    check(path, {"x": floats(2, 9)})


def test_norm_gelu_and_attention_are_recognised(tmp_path):
    text = """g (float[2,5,8] x) => (y) {
        m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) q = Pow(c, two) v = ReduceMean<axes=[-1]>(q)
        e = Add(v, tiny) d = Sqrt(e) n = Div(c, d)
        a = Div(n, root) r = Erf(a) s = Add(r, one) p = Mul(n, s) h = Mul(p, half)
        k = Transpose<perm=[0,2,1]>(x) l = MatMul(h, k) t = Div(l, two) w = Softmax<axis=2>(t)
        y = MatMul(w, x) }"""
    numbers = {"two": 2, "tiny": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    path = write(tmp_path, text, 13, **{name: np.float32(x) for name, x in numbers.items()})
    assert {"layer_norm", "gelu_of", "attention"} <= set(operators_after("recognize", path))
    check(path, {"x": floats(2, 5, 8)})


def test_a_near_miss_is_not_recognised(tmp_path):
    text = """g (float[8] x) => (y) {
        a = Div(x, root) r = Erf(a) s = Add(r, one) p = Mul(x, s) y = Mul(p, half) }"""
    path = write(tmp_path, text, root=np.float32(1.4), one=np.float32(1), half=np.float32(0.5))
    assert "gelu_of" not in operators_after("recognize", path)


def test_qdq_becomes_an_integer_layer(tmp_path):
    text = """g (uint8[1,2,5,5] x) => (y) { a = DequantizeLinear(x, s, z) f = DequantizeLinear(w, t)
              b = Conv(a, f) y = QuantizeLinear(b, u, z) }"""
    weights = (floats(3, 2, 3, 3) * 127).astype("int8")
    scales = {"s": np.float32(0.02), "t": np.float32(0.01), "u": np.float32(0.05)}
    path = write(tmp_path, text, w=weights, z=np.uint8(120), **scales)
    assert set(operators_after("fuse-quantized", path)) == {"conv2d", "map", "transpose"}
    x = (floats(1, 2, 5, 5) * 127 + 128).astype("uint8")
    (actual,) = harness.run(path, [x])
    assert np.abs(actual.astype(int) - session(path).run(None, {"x": x})[0]).max() <= 1


def test_a_chain_of_maps_is_one(tmp_path):
    text = "g (float[4,4] x) => (y) { a = Exp(x) b = Add(a, x) c = Sqrt(a) y = Mul(b, c) }"
    path = write(tmp_path, text)
    assert operators_after("fuse-maps", path)["map"] <= 2
    check(path, {"x": floats(4, 4)})


def test_large_constants_are_a_file_on_the_host_and_c_in_firmware(tmp_path):
    path = write(tmp_path, "g (int64[2] i) => (y) { y = Gather(w, i) }", w=floats(300, 40))
    harness.tenon("build", path, "-o", tmp_path / "host", "--set", "c.embedded_bytes=1000")
    assert (tmp_path / "host/model_constants.bin").stat().st_size >= 48000
    check(path, {"i": np.array([299, 0])}, program=tmp_path / "host")
    (tmp_path / "host/model_constants.bin").write_bytes(b"short")
    harness.tenon(
        "run", tmp_path / "host", *harness.input_flags([np.array([1, 2])], tmp_path), status=1
    )
    harness.tenon("build", path, "-o", tmp_path / "firmware", "-p", "mcu")
    assert not list((tmp_path / "firmware").glob("*.bin"))
