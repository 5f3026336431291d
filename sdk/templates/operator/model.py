# With no input, the result is [[0.5, -0.75], [0, 0.875]].
from tvm.script import relax as R


@R.function
def main():
    x = R.const([[1, -3], [0, 7]], "float32")
    return R.PLUGIN_IDENTIFIER.softsign(x)
