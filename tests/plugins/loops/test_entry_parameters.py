"""An entry's tensors are compact, whatever its parameters say or leave unsaid."""

import harness
import numpy as np
import pytest

X = np.arange(6, dtype=np.float32).reshape(2, 3)
PIPELINES = ["interpret", "host", "cuda-emulate"]


def doubling(folder, pipeline, layout):
    loop = 'T.thread_binding(m, thread="blockIdx.x")' if "cuda" in pipeline else "range(m)"
    source = f"""
        def main(a: T.handle, b: T.handle):
            m, n, s, t = T.int32(), T.int32(), T.int32(), T.int32()
            A = T.match_buffer(a, (m, n), {layout})
            B = T.match_buffer(b, (m, n))
            for i in {loop}:
                for j in range(n):
                    B[i, j] = A[i, j] * 2
    """
    return harness.script(folder, source)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("layout", ["strides=(s, t)", "strides=(s, 1), elem_offset=t"])
def test_symbols_take_the_compact_layout(tmp_path, pipeline, layout):
    (got,) = harness.run(doubling(tmp_path, pipeline, layout), [X], pipeline=pipeline)
    assert got.tolist() == (2 * X).tolist()


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize(
    "layout", ["strides=(n + 1, 1)", "strides=(4, 1)", "strides=(s, s)", "elem_offset=n"]
)
def test_another_layout_is_refused(tmp_path, pipeline, layout):
    flags = [*harness.input_flags([X], tmp_path), "--output", tmp_path / "y.npy", "-p", pipeline]
    message = harness.tenon("run", doubling(tmp_path, pipeline, layout), *flags, status=1).stderr
    assert "'A'" in message and ("stride" in message or "offset" in message)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_stride_of_a_single_row_is_free(tmp_path, pipeline):
    program = doubling(tmp_path, pipeline, "strides=(4, 1)")
    assert harness.run(program, [X[:1]], pipeline=pipeline)[0].tolist() == [[0, 2, 4]]


@pytest.mark.parametrize("pipeline", ["interpret", "host"])
def test_a_pointer_with_one_view_is_that_tensor(tmp_path, pipeline):
    source = """
        def main(a: T.handle("float32"), b: T.handle, n: T.int32):
            A = T.decl_buffer((n, 3), "float32", data=a)
            B = T.decl_buffer((n,), "float32", data=b)
            for i in range(n):
                B[i] = A[i, 0] + A[i, 2]
    """
    (got,) = harness.run(harness.script(tmp_path, source), [X], pipeline=pipeline)
    assert got.tolist() == [2, 8]


def test_a_pointer_with_two_views_has_no_shape(tmp_path):
    source = """
        def main(a: T.handle("float32")):
            A = T.decl_buffer((2, 3), "float32", data=a)
            B = T.decl_buffer((9,), "float32", data=a)
            A[0, 0] = B[8]
    """
    flags = harness.input_flags([X], tmp_path)
    done = harness.tenon("run", harness.script(tmp_path, source), *flags, status=1)
    assert "'a' has no shape" in done.stderr
