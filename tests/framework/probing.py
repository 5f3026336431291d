"""What the kernel's tests share: the probe plugin, and a small program."""

import harness
import numpy as np

PROBE = harness.BUILD / "tests/framework/plugins"
MODEL = harness.ROOT / "examples" / "model" / "model.tflite"
PICTURE = MODEL.with_name("input.npy")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def add_one(folder):
    return harness.script(
        folder,
        """
        def main(X: T.Buffer((2, 3), "float32"), Y: T.Buffer((2, 3), "float32")):
            for i, j in T.grid(2, 3):
                Y[i, j] = X[i, j] + T.float32(1)
        """,
    )
