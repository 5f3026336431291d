@T.prim_func
def main(X: T.Buffer((64,), "float32"), Y: T.Buffer((4, 64), "float32")):
    t = T.launch_thread("threadIdx.x", 64)
    mask: T.uint32 = T.tvm_warp_activemask()
    Y[0, t] = T.tvm_warp_shuffle(mask, X[t], 3, 16, 32)
    Y[1, t] = T.tvm_warp_shuffle_up(mask, X[t], 2, 16, 32)
    Y[2, t] = T.tvm_warp_shuffle_down(mask, X[t], 3, 8, 32)
    Y[3, t] = T.tvm_warp_shuffle_xor(mask, X[t], 5, 32, 32)
