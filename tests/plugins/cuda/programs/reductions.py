@T.prim_func
def main(X: T.Buffer((4, 96), "int32"), Y: T.Buffer((3, 4, 96), "int32")):
    y = T.launch_thread("threadIdx.y", 4)
    x = T.launch_thread("threadIdx.x", 96)
    R = T.decl_buffer((2,), "int32", scope="local")
    with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", T.reinterpret("handle", T.uint64(0))):
        T.tvm_thread_allreduce(T.uint32(1), X[y, x], True, R[0], x)
    Y[0, y, x] = R[0]
    with T.attr(T.comm_reducer(lambda a, b: T.max(a, b), [T.min_value("int32")]), "reduce_scope", 0):
        T.evaluate(T.tvm_thread_allreduce(T.uint32(1), X[y, x], True, R.data, y, dtype="handle"))
    Y[1, y, x] = R[0]
    with T.attr(T.comm_reducer(lambda i, a, j, b: (T.Select(a >= b, i, j), T.max(a, b)), [-1, -999]), "reduce_scope", 0):
        T.tvm_thread_allreduce(T.uint32(2), x, X[y, x], True, R[0], R[1], x)
    Y[2, y, x] = R[0]
