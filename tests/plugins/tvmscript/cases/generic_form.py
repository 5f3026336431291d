# RUN: opt %s --round-trip
@T.prim_func(_text="not a name", **{"origin": "test"})
def main(A: T.Buffer((8,), "int32", label="in/put")):
    i = T.node("var", _type="int32", label="row")
    with T.node("for", i, 0, 8):
        with T.body() as then:
            A[i] = T.Add(1, 2, **{"exact": True})
        T.node("if", i < 4, then, None, **{"likely": 0.9})
    T.node("store", A, T.node("mul", A[0], 2), 1)
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func(_text="not a name", **{"origin": "test"})
#     def not_a_name(A: T.Buffer((8,), "int32", label="in/put")):
#         i = T.node("var", _type="int32", label="row")
#         with T.node("for", i, 0, 8):
#             with T.body() as body:
#                 A[i] = T.Add(1, 2, **{"exact": T.bool(True)})
#             T.node("if", i < 4, body, **{"likely": T.float32(0.9)})
#         A[1] = A[0] * 2
