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
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     I.module_global_infos({"pools": [I.pool(name="workspace", alignment=4, used=8)]})
#
#     @T.prim_func(entry=True, outputs=[0])
#     def main(Y: T.Buffer((4,), "int32")):
#         state = T.allocate([1], "int32", "global.workspace", offset=0)
#         state_1 = T.decl_buffer((1,), "int32", data=state, scope="global.workspace")
#         state_1[0] = 1
#         for i in range(4):
#             early = T.allocate([1], "int32", "global.workspace", offset=4)
#             early_1 = T.decl_buffer((1,), "int32", data=early, scope="global.workspace")
#             late = T.allocate([1], "int32", "global.workspace", offset=4)
#             late_1 = T.decl_buffer((1,), "int32", data=late, scope="global.workspace")
#             early_1[0] = state_1[0] * 2
#             state_1[0] = early_1[0]
#             late_1[0] = i
#             Y[i] = late_1[0]
#         for j in T.parallel(4):
#             own = T.decl_buffer((1,), "int32")
#             own[0] = j
#             Y[j] = Y[j] + own[0]
