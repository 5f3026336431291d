# One int8 layer, whose sums are dot products.
from tvm.script import relax as R
from tvm.script import tir as T


@R.function
def main(x: R.Tensor((8, 8), "int8")):
    y: R.Tensor((8, 4), "int8") = R.nn.fully_connected(
        x,
        R.const(
            [
                [1, 2, 3, 4, 5, 6, 7, 8],
                [-8, 7, -6, 5, -4, 3, -2, 1],
                [9, 0, 0, -9, 0, 0, 9, 0],
                [-1, -1, 2, 2, -3, -3, 4, 4],
            ],
            "int8",
        ),
        filter_scales=R.const([0.0625], "float32"),
        input_scale=T.float32(1),
        output_scale=T.float32(1),
    )
    return y
