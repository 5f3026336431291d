@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scan(x_: T.handle, y_: T.handle, scale: T.float32):
        T.func_attr({"target": T.target("llvm")})
        n = T.int32()
        x = T.match_buffer(x_, (n,), "float32")
        y = T.match_buffer(y_, (n,), "float32")
        sums = T.alloc_buffer((n + 1,), "float32")
        assert x[0] >= T.float32(0), "the first is negative"
        sums[0] = T.float32(0)
        for i in range(n):
            sums[i + 1] = sums[i] + x[i]
        for i in range(n):
            y[i] = sums[i + 1] * scale

    @T.prim_func(private=True)
    def shift(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32"), step: T.int32):
        T.func_attr({"target": T.target("c")})
        data = T.allocate_const([5, 3, 2], "int32", [3])
        table = T.decl_buffer((3,), "int32", data=data)
        for i in range(1, 8):
            y[i] = x[i - 1] + T.Cast("float32", table[(step - i) % 3])

    @T.prim_func(private=True)
    def mark(y: T.Buffer((8,), "float32"), value: T.float32):
        T.func_attr({"target": T.target("llvm")})
        y[7] = T.Cast("float32", T.Cast("float16", value) * T.float16(0.5))

    @T.prim_func
    def main(x_: T.handle, gain: T.Buffer((1,), "float32"), out: T.Buffer((4, 8), "float32")):
        n = T.int32()
        x = T.match_buffer(x_, (n,), "float32")
        doubled = T.alloc_buffer((n,), "float32")
        sums = T.alloc_buffer((n,), "float32")
        twice = T.alloc_buffer((n,), "float32")
        for i in range(n):
            doubled[i] = x[i] * T.float32(2)
        Module.scan(doubled, sums, T.float32(0.5))
        Module.scan(sums, twice, gain[0])
        for r in range(3):
            row = T.decl_buffer((8,), "float32", data=out.data, elem_offset=r * 8)
            for i in range(8):
                row[i] = twice[(i - r - 1) % n]
            Module.shift(row, row, r)
        if gain[0] > T.float32(1):
            last = T.decl_buffer((8,), "float32", data=out.data, elem_offset=24)
            Module.mark(last, gain[0])
