"""How a file is read: its forms, its external data, its functions and branches, and its faults."""

import harness
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import assert_close, check, floats, parse, save, session, with_output, write

PRODUCT = "g (float[2,300] x) => (float[2,40] y) { y = MatMul(x, w) }"
X = {"x": floats(2, 300)}


def refusal(path, *args):
    said = harness.tenon("build", path, "-o", path.parent / "out", *args, status=1).stderr
    assert not (path.parent / "out").exists()
    return said


def with_external_data(folder, **changes):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    model = parse(PRODUCT, w=floats(300, 40))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    entries = model.graph.initializer[0].external_data
    for entry in entries:
        entry.value = changes.get(entry.key, entry.value)
    return save(folder, model)


def test_external_data(tmp_path):
    check(with_external_data(tmp_path), X)


def test_links_into_a_download_cache(tmp_path):
    stored = with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    check(stored, X, program=tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize("location", ["../other.bin", "link", "{folder}/other.bin", "."])
def test_external_data_stays_within_the_folder(tmp_path, location):
    (tmp_path / "other.bin").write_bytes(bytes(48000))
    path = with_external_data(tmp_path / "model", location=location.format(folder=tmp_path))
    (tmp_path / "model/link").symlink_to(tmp_path / "other.bin")
    assert "no file within the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"location": "gone.bin"}, "cannot read the external data 'gone.bin'"),
        ({"offset": "4"}, "reaches past the end of 'weights.bin'"),
        ({"offset": "-1"}, "is no number"),
        ({"length": "8"}, "takes 48000 bytes, but it has 8"),
    ],
)
def test_external_data_that_does_not_fit(tmp_path, change, message):
    assert message in refusal(with_external_data(tmp_path, **change))


def test_an_output_never_replaces_external_data(tmp_path):
    path = with_external_data(tmp_path)
    before = (tmp_path / "weights.bin").read_bytes()
    flags = harness.input_flags(X, tmp_path)
    harness.tenon("run", path, *flags, "--output", tmp_path / "weights.bin", status=1)
    assert (tmp_path / "weights.bin").read_bytes() == before


@pytest.mark.parametrize(
    "dtype", ["float16", "float64", "int8", "uint16", "int64", "uint32", "bool"]
)
def test_elements_in_their_typed_fields(tmp_path, dtype):
    values = np.array([0, 1, 100, -3 if dtype[0] in "fi" else 3]).astype(dtype)
    model = parse("g (float[4] x) => (float[4] y) { c = Cast<to=1>(w) y = Add(x, c) }")
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", code, [4], values))
    check(save(tmp_path, model), {"x": floats(4)}, pipeline="interpret")


def test_weights_of_four_bits(tmp_path):
    text = "g (float[5] x) => (float[5] y) { c = DequantizeLinear(w, s) y = Add(x, c) }"
    model = parse(text, 21, s=np.float32(0.5))
    model.graph.initializer.append(
        helper.make_tensor("w", TensorProto.INT4, [5], [-8, 7, 0, -1, 3])
    )
    check(save(tmp_path, model), {"x": floats(5)})
    model.graph.node.append(helper.make_node("QuantizeLinear", ["x", "s", "w"], ["q"], axis=0))
    model.graph.output[0].name = "q"
    assert "integers of 4 bits" in refusal(save(tmp_path, model))


def test_nodes_out_of_order_and_weights_among_the_inputs(tmp_path):
    text = "g (float[3] x, float[3] w) => (float[3] y) { y = Mul(b, a) b = Neg(a) a = Add(x, w) }"
    check(write(tmp_path, text, w=floats(3, seed=1)), {"x": floats(3)})


def test_outputs_that_are_inputs_constants_or_twice_the_same(tmp_path):
    text = """g (float[3] x) => (float[3] x, float[3] w, float[3] a, float[3] b)
              { a = Relu(x) b = Identity(a) }"""
    check(write(tmp_path, text, w=floats(3, seed=1)), {"x": floats(3)})


def test_names_stay_text(tmp_path):
    model = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = 'a/b:0 */ "é"'
    check(save(tmp_path, model), {'a/b:0 */ "é"': floats(3)}, "--round-trip")


def test_functions_with_attributes_and_defaults(tmp_path):
    text = """g (float[4] x) => (float[4] y) { a = local.Leak<slope=0.5>(x) y = local.Leak(a) }
              <domain: "local", opset_import: ["" : 20]>
              Leak <slope: float = 0.25> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
    x = floats(4)
    (y,) = harness.run(write(tmp_path, text), [x])
    np.testing.assert_array_equal(y, np.where(x < 0, x / 8, x))


def test_a_function_that_calls_itself(tmp_path):
    text = """g (float[4] x) => (float[4] y) { y = local.F(x) }
              <domain: "local", opset_import: ["local" : 1]> F (v) => (w) { w = local.F(v) }"""
    assert "nest over 32 deep" in refusal(write(tmp_path, text))


BRANCH = """g (bool c, float[2,3] x) => (y) {{ y = If(c) <
    then_branch = a () => (p) {{ p = Neg(x) }}, else_branch = b () => (q) {{ q = {0}(x) }}> }}"""


def test_a_built_folder_takes_either_branch(tmp_path):
    path = write(tmp_path, BRANCH.format("Exp"))
    harness.tenon("build", path, "-o", tmp_path / "built", "--round-trip")
    for condition in (False, True):
        check(path, {"c": np.array(condition), "x": floats(2, 3)}, program=tmp_path / "built")


def test_branches_of_different_shapes_need_their_condition(tmp_path):
    path = write(tmp_path, BRANCH.format("Transpose"))
    for condition in (False, True):
        check(path, {"c": np.array(condition), "x": floats(2, 3)})
    assert "depends on the data of 'c', which specialize.values can fix" in refusal(path)


def test_one_error_lists_all_that_is_lacking(tmp_path):
    text = """g (float[4] x, int64[2] s) => (a, b, c, d, e) {
        n = NonZero(x) a = Det(n) b = local.Mine(x) c = Reshape(x, s) d = Relu<leak=1>(x)
        e = Cast<to=8>(x) unused = Unique(x) }"""
    said = refusal(write(tmp_path, text))
    for lack in ("NonZero", "Det", "local.Mine", "data of 's'", "attribute leak", "type string"):
        assert lack in said
    assert "Unique" not in said


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z)", "Add reads 'z', which nothing before it gives"),
        ("y = Neg(y)", "Neg reads 'y'"),
        ("y = Neg(x) y = Abs(x)", "'y' is given twice"),
        ("z = Neg(x)", "nothing gives the output 'y'"),
        ("y = Add(x)", "Add: its input 1 is missing"),
        ("y = Softmax<axis=2>(x)", "has no axis 2"),
        ("t = Transpose(x) y = Add(x, t)", "must be equal, but are"),
        ("y = And(x, x)", "And"),
        ("y = ReduceSum<keepdims=2>(x)", "keepdims must be 0 or 1"),
    ],
)
def test_an_invalid_graph(tmp_path, body, message):
    assert message in refusal(write(tmp_path, f"g (float[2,3] x) => (y) {{ {body} }}"))


def test_what_is_no_model(tmp_path):
    path = write(tmp_path, PRODUCT, w=floats(300, 40))
    for contents, message in [
        (path.read_bytes()[:1000], "cut short"),
        (b"", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (parse(PRODUCT, 99, w=floats(300, 40)).SerializeToString(), "opset 99"),
    ]:
        path.write_bytes(contents)
        assert message in refusal(path)


def test_an_index_out_of_range_ends_the_run(tmp_path):
    path = write(tmp_path, "g (int64[2] i) => (y) { y = Gather(w, i) }", w=floats(5, 3))
    check(path, {"i": np.array([-5, 4])})
    flags = harness.input_flags([np.array([0, 5])], tmp_path)
    assert "out of range" in harness.tenon("run", path, *flags, status=1).stderr


def test_an_intermediate_tensor_by_its_name(tmp_path):
    text = "g (float[1,2,4,4] x) => (y) { a = Conv(x, w) b = Mul(a, k) y = Relu(b) }"
    model = parse(text, w=floats(3, 2, 1, 1), k=floats(3, 1, 1))
    inputs = {"x": floats(1, 2, 4, 4)}
    actual = harness.run(save(tmp_path, model), inputs, outputs=["y", "a"])
    assert_close(actual, session(save(tmp_path, with_output(model, "a"))).run(None, inputs))
