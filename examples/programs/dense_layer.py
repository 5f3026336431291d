# Y = gelu(X @ W.T + Bias)   (X m x 256, W 128 x 256, Y m x 128 float16; Bias 128 float32)
# It names no thread: the cuda pipeline makes one tensor-core kernel of it.
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(
        x: R.Tensor(("m", 256), "float16"),
        w: R.Tensor((128, 256), "float16"),
        bias: R.Tensor((128,), "float32"),
    ):
        product = R.matmul(x, R.permute_dims(w), out_dtype="float32")
        return R.astype(R.nn.gelu(R.add(product, bias)), "float16")
