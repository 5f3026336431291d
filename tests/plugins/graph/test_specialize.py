"""`specialize` settles what a model takes and gives."""

import harness
import numpy as np
import pytest
from onnx_models import check, floats, write

FREE = "g (float[n,3] x, float[n,3] z) => (y) { a = Add(x, z) y = Softmax<axis=0>(a) }"
STEERED = "g (float[2,6] x, int64[2] s) => (y) { a = Reshape(x, s) y = Softmax(a) }"
COUNTER = "g (float[2] x, float[2] h) => (y, next) { next = Add(x, h) y = Neg(next) }"


def sets(**options):
    return [
        word for key, value in options.items() for word in ("--set", f"specialize.{key}={value}")
    ]


def refusal(path, *args):
    return harness.tenon("build", path, "-o", path.parent / "out", *args, status=1).stderr


def test_a_run_takes_shapes_from_its_files(tmp_path):
    check(write(tmp_path, FREE), {"z": floats(1, 3), "x": floats(4, 3)}, pipeline="mcu")


def test_a_run_takes_what_steers_a_shape(tmp_path):
    check(write(tmp_path, STEERED), {"x": floats(2, 6), "s": np.array([-1, 4])})


def test_what_steered_a_shape_may_not_change_later(tmp_path):
    flags = harness.input_flags([floats(2, 6), np.array([3, 4])], tmp_path)
    done = harness.tenon("run", write(tmp_path, STEERED), *flags, "--dump-after", "specialize")
    flags = harness.input_flags([floats(2, 6), np.array([4, 3])], tmp_path)
    said = harness.tenon("run", harness.script(tmp_path, done.stderr), *flags, status=1).stderr
    assert "'s' steers a shape or a branch" in said


def test_a_pipeline_with_no_heap_says_what_to_fix(tmp_path):
    path = write(tmp_path, FREE)
    assert "--set specialize.shapes=x=1x3,z=1x3" in refusal(path, "-p", "mcu")
    harness.tenon("build", path, "-p", "mcu", "-o", tmp_path / "built", *sets(shapes="x=5x3"))
    check(path, {"x": floats(5, 3), "z": floats(5, 3, seed=1)}, program=tmp_path / "built")


@pytest.mark.parametrize("operator", ["Add", "MatMul", 'Einsum<equation="i,i">'])
def test_free_axes_that_must_agree_are_checked(tmp_path, operator):
    path = write(tmp_path, f"g (float[a] x, float[b] z) => (y) {{ y = {operator}(x, z) }}")
    harness.tenon("build", path, "-o", tmp_path / "built")
    check(path, {"x": floats(4), "z": floats(4, seed=1)}, program=tmp_path / "built")
    flags = harness.input_flags([floats(4), floats(5)], tmp_path)
    assert "must be equal" in harness.tenon("run", tmp_path / "built", *flags, status=1).stderr


def test_symbolic_buffers_share_one_allocation(tmp_path):
    layers = " ".join(f"t{k + 1} = Softmax<axis={k % 2}>(t{k})" for k in range(6))
    path = write(tmp_path, f"g (float[n,m] t0) => (t6) {{ {layers} }}")

    def allocations(step):
        printed = harness.tenon("opt", path, "-p", "host", "--dump-after", step)
        main = (printed.stderr + printed.stdout).split("def main")[1].split("@T.prim_func")[0]
        return main.count("T.allocate(") + main.count("T.alloc_buffer(")

    assert allocations("parallelize") > 6
    assert allocations("plan-symbolic") == 1


def test_values_become_constants(tmp_path):
    x = floats(2, 6)
    path = write(tmp_path, STEERED)
    fixed = harness.run(path, [x], *sets(values="s=4 3"))
    np.testing.assert_array_equal(fixed, harness.run(path, [x, np.array([4, 3])]))


def test_state_is_carried_from_zeros(tmp_path):
    steps = floats(5, 2)
    (y,) = harness.run(write(tmp_path, COUNTER), [steps], "--sequence", *sets(state="next=h"))
    np.testing.assert_allclose(y, -np.cumsum(steps, axis=0), rtol=1e-6)


def test_a_cut_drops_what_is_not_supported(tmp_path):
    path = write(tmp_path, "g (float[4] x) => (y) { a = Abs(x) y = NonZero(a) }")
    (a,) = harness.run(path, [floats(4)], *sets(outputs="a"))
    np.testing.assert_array_equal(a, np.abs(floats(4)))


def test_quantized_edges(tmp_path):
    text = """g (float[1,8] x) => (y) { q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z)
              b = Relu(a) r = QuantizeLinear(b, s, z) y = DequantizeLinear(r, s, z) }"""
    path = write(tmp_path, text, s=np.float32(0.1), z=np.int8(3))
    x = np.arange(-4, 4, dtype="int8")[None] * 5
    (y,) = harness.run(path, [x], *sets(quantized_edges="true"))
    assert y.dtype == np.int8
    np.testing.assert_array_equal(y, np.maximum(x, 3))


def test_the_shapes_of_a_script(tmp_path):
    source = """
        def twice(a: T.handle, b: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,), "float32")
            B = T.match_buffer(b, (n,), "float32")
            for i in range(n):
                B[i] = A[i] * 2
    """
    (y,) = harness.run(
        harness.script(tmp_path, source), [floats(7)], *sets(shapes="A=7"), pipeline="mcu"
    )
    np.testing.assert_array_equal(y, floats(7) * 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": "w=2"}, "has no input 'w'; it has: x, h"),
        ({"shapes": "x=3"}, "must have the shape"),
        ({"shapes": "x=2xx"}, "as in 1x3x224x224"),
        ({"values": "h=1 2 3"}, "takes 1 or 2 numbers"),
        ({"values": "h=one"}, "'one' is not"),
        ({"state": "next"}, "as NAME="),
        ({"outputs": "nowhere"}, "no tensor 'nowhere'"),
    ],
)
def test_bad_options(tmp_path, options, message):
    assert message in refusal(write(tmp_path, COUNTER), *sets(**options))
