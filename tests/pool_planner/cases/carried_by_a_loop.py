# RUN: opt %s --pass plan-pools --verify
# `state` is last mentioned before `late` is first, but the loop comes round to it again.
# `early` and `late` do share, and the private buffer of a parallel loop is left alone.
@T.prim_func
def main(Y: T.Buffer((4,), "int32")):
    state = T.alloc_buffer((1,), "int32")
    state[0] = 1
    for i in range(4):
        early = T.alloc_buffer((1,), "int32")
        late = T.alloc_buffer((1,), "int32")
        early[0] = state[0] * 2
        state[0] = early[0]
        late[0] = i
        Y[i] = late[0]
    for j in T.parallel(4):
        own = T.alloc_buffer((1,), "int32")
        own[0] = j
        Y[j] = Y[j] + own[0]
