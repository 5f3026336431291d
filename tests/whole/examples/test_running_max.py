"""A stranger's operators work in an ONNX model, on any back end."""

import subprocess

import harness
import numpy as np
import onnx_models
from onnx import helper


def test_on_each_back_end(tmp_path):
    source = harness.ROOT / "examples/plugins/running_max"
    plugin = tmp_path / "plugin"
    configure = ["-S", source, "-B", plugin, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={harness.BUILD}"]
    for arguments in (configure, ["--build", plugin]):
        subprocess.run(["cmake", *arguments], check=True)
    model = onnx_models.parse("g (float[n] x) => (y) { a = Abs(x) y = com.example.Drawdown(a) }")
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    path = onnx_models.save(tmp_path, model)
    x = onnx_models.floats(50)
    for pipeline in ("interpret", "host", "cortex-m4", "cuda-emulate"):
        (y,) = harness.run(path, [x], "--plugin-path", plugin, pipeline=pipeline)
        np.testing.assert_array_equal(y, np.maximum.accumulate(abs(x)) - abs(x))
    assert (
        "operator com.example.Drawdown"
        in harness.tenon("build", path, "-o", tmp_path / "out", status=1).stderr
    )
