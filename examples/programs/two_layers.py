# The small model that docs/walk-through.md follows: y = relu(x + x).
from tvm.script import relax as R


@R.function
def main(x: R.Tensor((2, 4), "float32")):
    doubled = R.add(x, x)
    y = R.nn.relu(doubled)
    return y
