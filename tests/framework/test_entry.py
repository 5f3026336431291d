"""What the entry takes and gives: outputs that need contents, and the value that it returns."""

import harness
import numpy as np
import pytest

X = np.arange(4, dtype=np.float32)
PIPELINES = ["interpret", "host", "mcu"]
IN_PLACE = """
    @I.ir_module
    class Module:
        @T.prim_func
        def scale(Z: T.Buffer((4,), "float32"), G: T.Buffer((4,), "float32")):
            for i in range(4):
                if G[i] >= 0:
                    Z[i] = Z[i] * G[i]

        @T.prim_func
        def main(X: T.Buffer((4,), "float32"), G: T.Buffer((4,), "float32")):
            {}
"""


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("body", ["Module.scale(X, G)", "X[0:4] = X[0:4] * G[0:4]"])
def test_an_output_that_is_read_first_must_be_given(tmp_path, pipeline, body):
    path = harness.script(tmp_path, IN_PLACE.format(body))
    np.testing.assert_array_equal(harness.run(path, [X + 1, X], pipeline=pipeline)[0], (X + 1) * X)
    for inputs in ([X], {"G": X}):
        flags = harness.input_flags(inputs, tmp_path)
        done = harness.tenon("run", path, "-p", pipeline, *flags, status=1)
        assert "'X' is read before it is written" in done.stderr


def test_an_output_that_may_be_written_first_need_not(tmp_path):
    source = """
        def main(X: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
            for i in range(4):
                if i > 0:
                    Y[i] = Y[i - 1] + X[i]
                else:
                    Y[i] = X[i]
    """
    np.testing.assert_array_equal(harness.run(harness.script(tmp_path, source), [X])[0], X.cumsum())


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_returned_value_is_the_last_output(tmp_path, pipeline):
    source = """
        @I.ir_module
        class Module:
            @T.prim_func
            def main(n: T.int32, Y: T.Buffer((1,), "int32")) -> T.int64:
                Y[0] = n
                if n < 2:
                    return T.int64(1)
                return Module.main(n - 1, Y) * n
    """
    path = harness.script(tmp_path, source)
    y, result = harness.run(path, [np.int32(5)], outputs=2, pipeline=pipeline)
    assert (y[0], result, result.dtype) == (1, 120, np.int64)
