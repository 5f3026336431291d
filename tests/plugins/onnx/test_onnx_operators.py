"""Forms of operators that the node tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import check, floats, write


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "attributes"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ""),
        ("GRU", 3, ",linear_before_reset=1"),
        ("LSTM", 4, ",clip=0.7"),
    ],
)
def test_sequences_of_different_lengths(tmp_path, direction, operator, gates, attributes):
    ways = 2 if direction == "bidirectional" else 1
    results = "y, h, c" if operator == "LSTM" else "y, h"
    text = f"""g (float[5,3,2] x, int32[3] n) => ({results}) {{
        {results} = {operator}<hidden_size=4,direction="{direction}"{attributes}>
        (x, w, r, b, n, s) }}"""
    rows = gates * 4
    shapes = {"w": (rows, 2), "r": (rows, 4), "b": (2 * rows,), "s": (3, 4)}
    path = write(tmp_path, text, **{name: floats(ways, *shape) for name, shape in shapes.items()})
    check(path, {"x": floats(5, 3, 2), "n": np.array([5, 2, 0], "int32")}, pipeline="interpret")


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, 'y = Upsample<scales=[1.0,1.0,2.0,3.0],mode="linear">(x)'),
        (9, "y = Slice<starts=[1,-3],ends=[1000,-1],axes=[1,3]>(x)"),
        (9, "y = Clip<min=-0.5,max=0.25>(x)"),
        (9, "y, i = TopK<k=2,axis=1>(x)"),
        (10, 'y = Pad<pads=[0,0,1,-1,0,0,2,1],mode="reflect">(x)'),
        (10, "s = Constant<value=float[4]{1,1,0.6,1.7}>() y = Resize(x, s)"),
        (11, "y = Softmax<axis=2>(x)"),
        (11, "y = LogSoftmax(x)"),
        (11, "a, y = Split<axis=3,split=[2,4]>(x)"),
        (11, "a = ReduceSum<axes=[1]>(x) y = Squeeze<axes=[1]>(a)"),
        (12, 'y = Einsum<equation="...ab,...cb,...ad->...dc">(x, x, x)'),
        (17, 'y = MaxPool<kernel_shape=[2,3],strides=[2,2],auto_pad="SAME_LOWER">(x)'),
        (17, "y = Conv<dilations=[2,1],group=2,pads=[2,0,0,1]>(x, w)"),
        (17, 'y = ConvTranspose<group=2,strides=[2,3],auto_pad="SAME_UPPER">(x, w)'),
        (17, "y = ConvTranspose<strides=[2,2],output_padding=[1,0],pads=[1,0,0,2]>(x, w)"),
        (17, "a, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(a, s, z)"),
    ],
)
def test_forms(tmp_path, opset, body):
    path = write(tmp_path, f"g (float[2,4,5,6] x) => (y) {{ {body} }}", opset, w=floats(4, 2, 3, 3))
    check(path, {"x": floats(2, 4, 5, 6)}, pipeline="interpret")


def test_integer_product_with_zero_points(tmp_path):
    rng = np.random.default_rng(0)
    text = "g (uint8[2,3,7] a, uint8 p) => (y) { y = MatMulInteger(a, b, p, q) }"
    b, q = (rng.integers(-60, 60, shape).astype("int8") for shape in [(7, 5), 5])
    a = rng.integers(0, 256, (2, 3, 7)).astype("uint8")
    check(write(tmp_path, text, b=b, q=q), {"a": a, "p": np.array(131, "uint8")})
