# Sums = [0, 1, 5, 14]: the running sums of the first squares.
from tvm.script import tir as T


@T.prim_func
def main(Sums: T.Buffer((4,), "int32")):
    Squares = T.alloc_buffer((4,), "int32")
    for i in range(4):
        Squares[i] = i * i
    for i in range(4):
        Sums[i] = T.if_then_else(i > 0, Sums[i - 1], 0) + Squares[i]
