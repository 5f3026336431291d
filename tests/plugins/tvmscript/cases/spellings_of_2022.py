# RUN: opt %s --round-trip
import tvm
from tvm.script import tir as T


@tvm.script.ir_module
class Before:
    @T.prim_func
    def main(source: T.Buffer[(64,), "int8"], scale: T.Ptr[T.float32], out: T.handle) -> None:
        T.func_attr({"global_symbol": "main", "tir.noalias": True})
        axis = T.var("int32")
        rows = T.var("int32")
        Out = T.match_buffer(out, [rows, 16], dtype="int8")
        T.preflattened_buffer(source, [4, 16], dtype="int8", data=source.data)
        Scale = T.buffer_decl([1], dtype="float32", data=scale)
        staged = T.allocate([64], "int8", "global", annotations={"disable_lower_builtin": True})
        with T.attr(T.iter_var(axis, None, "DataPar", ""), "pragma_cycles", 12):
            T.evaluate(T.call_extern("stage", source[0], 64, staged[0], dtype="handle"))
        T.attr(T.iter_var(axis, None, "DataPar", ""), "pragma_cycles", 30)
        for i in T.serial(0, rows):
            with T.block("row"):
                vi = T.axis.S(rows, i)
                T.reads([staged[0:64], Scale[0]])
                T.writes([Out[vi, 0:16]])
                Row = T.match_buffer(Out[vi, 0:16], [16], dtype="int8", offset_factor=1)
                Row[T.ramp(0, 1, 16)] = T.broadcast(staged[vi / 2], 16)
# EXPECT:
# # dialect: v0.18
# from tvm.script import ir as I
# from tvm.script import tir as T
#
#
# @I.ir_module
# class Module:
#     @T.prim_func
#     def main(source: T.Buffer((64,), "int8"), scale: T.handle("float32"), Out_handle: T.handle):
#         rows = T.int32()
#         Out = T.match_buffer(Out_handle, (rows, 16), "int8")
#         T.func_attr({"global_symbol": "main", "tir.noalias": T.bool(True)})
#         Scale = T.decl_buffer((1,), "float32", data=scale)
#         staged = T.allocate([64], "int8", "global", annotations={"disable_lower_builtin": T.bool(True)})
#         staged_1 = T.decl_buffer((64,), "int8", data=staged)
#         with T.attr(None, "pragma_cycles", 12):
#             T.call_extern("handle", "stage", source[0], 64, staged_1[0])
#         with T.attr(None, "pragma_cycles", 30):
#             for i in range(rows):
#                 with T.block("row"):
#                     vi = T.axis.spatial(rows, i)
#                     Row_offset = T.int32()
#                     Row = T.match_buffer(Out[vi, 0:16], (16,), "int8", elem_offset=Row_offset)
#                     T.reads(staged_1[0:64], Scale[0])
#                     T.writes(Out[vi, 0:16])
#                     Row[0:16] = T.Broadcast(staged_1[T.Div(vi, 2)], 16)
