"""Writes model.onnx, a filter that smooths frames of any length, and inputs for it."""

import numpy as np
import onnx

TEXT = """
<ir_version: 10, opset_import: ["" : 20]>
smoother (float[1, 1, length] frame, float[1, 1, 2] past) => (float[1, 1, length] smooth, next)
<float[1, 1, 3] taps = {0.25, 0.5, 0.25}, int64[1] from = {-2}, int64[1] to = {100000},
 int64[1] axis = {2}> {
    joined = Concat <axis = 2> (past, frame)
    smooth = Conv(joined, taps)
    next = Slice(joined, from, to, axis)
}
"""

onnx.save(onnx.parser.parse_model(TEXT), "model.onnx")
np.save("frames.npy", np.arange(24, dtype="float32").reshape(3, 1, 1, 8))
np.save("frame.npy", np.arange(8, dtype="float32").reshape(1, 1, 8))
np.save("past.npy", np.zeros((1, 1, 2), "float32"))
