"""The layout and the barriers. Each numbered test is a weakness of Apache TVM's merge."""

import re
import textwrap

import harness
import numpy as np
import pytest

HEAD = """\
def main(x: T.handle, Y: T.Buffer((32,), "int32")):
    n = T.int32()
    X = T.match_buffer(x, (n,), "int32")
    t = T.launch_thread("threadIdx.x", 32)
"""
SYNC = 'T.tvm_storage_sync("shared.dyn")'
X = np.arange(64, dtype=np.int32) * 7 % 50
t = np.arange(32)


class Kernel:
    """Buffers are given as NAME=(size, dtype). Y starts at 0."""

    def __init__(self, folder, lines, **buffers):
        declared = [
            f'{name} = T.decl_buffer(({size},), "{dtype}", scope="{scope or "shared.dyn"}")'
            for name, (size, dtype, scope) in ((k, (*v, "")[:3]) for k, v in buffers.items())
        ]
        body = "\n".join([*declared, "Y[t] = 0", *lines])
        self.path = harness.script(folder, HEAD + textwrap.indent(body, "    "))

    def check(self, expected, *settings):
        """Gives the bytes and the barriers."""
        flags = [word for each in settings for word in ("--set", f"merge-shared.{each}")]
        (result,) = harness.run(self.path, [X], *flags, pipeline="cuda-emulate")
        np.testing.assert_array_equal(result, expected)
        metrics = figures(self.path, *flags)
        return metrics["dyn_shared.bytes"], metrics["dyn_shared.barriers"]

    def offsets(self, warns=None):
        text = harness.tenon("opt", self.path, "-p", "cuda-emulate", warns=warns).stdout
        found = re.findall(r"(\w+): .*dyn_shared\[T.int64\((\d+)\)\]", text)
        return {name: int(offset) for name, offset in found}


def figures(path, *flags):
    out = path.parent / "out"
    return harness.metrics("build", path, "-p", "cuda", "-o", out, *flags)


def fill(name, size):
    return (
        f"for c in range(({size} + 31) // 32):\n    if c * 32 + t < {size}:\n"
        f"        {name}[c * 32 + t] = X[(c * 32 + t) % 64]"
    )


def use(name, size):
    return f'Y[t] = Y[t] + T.Cast("int32", {name}[({size} - 1 - t) % ({size})])'


def used(*sizes):
    return sum(X[(size - 1 - t) % size % 64] for size in sizes)


def phase(**sizes):
    fills = [fill(name, size) for name, size in sizes.items()]
    return [*fills, SYNC, *(use(name, size) for name, size in sizes.items()), SYNC]


def ints(**sizes):
    return {name: (size, "int32") for name, size in sizes.items()}


def test_1_fused_slots_never_overlap_a_live_buffer(tmp_path):
    lines = [fill("C", 32), *phase(A=32), *phase(B=64), use("C", 32), SYNC, *phase(D=96)]
    kernel = Kernel(tmp_path, lines, **ints(A=32, B=64, C=32, D=96))
    assert kernel.check(used(32, 64, 32, 96))[0] == 384


def test_2_symbolic_sizes_share_with_each_other_and_with_constants(tmp_path):
    lines = [*phase(A="n"), *phase(B="2 * n"), *phase(C=100)]
    kernel = Kernel(tmp_path, lines, **ints(A="n", B="2 * n", C=100))
    assert kernel.check(used(64, 128, 100), "extent=64")[0] == 512
    assert kernel.offsets() == {"A": 0, "B": 0, "C": 0}


def test_3_tiny_buffers_get_offsets(tmp_path):
    kernel = Kernel(tmp_path, phase(A=1, B=3, C=1), A=(1, "int32"), B=(3, "int8"), C=(1, "int16"))
    assert kernel.check(used(1, 3, 1))[0] == 9


def test_4_alignment_follows_the_widest_access_and_wastes_nothing(tmp_path):
    vector = "if t < 8:\n    V[t * 4 : t * 4 + 4] = X[t * 4 : t * 4 + 4]"
    lines = [*phase(F=25), vector, *phase(Q=101, G=7)[:-1], use("V", 32)]
    buffers = {"F": (25, "float32"), "Q": (101, "int8"), "G": (7, "float32"), "V": (32, "int32")}
    kernel = Kernel(tmp_path, lines, **buffers)
    assert kernel.check(used(25, 101, 7, 32))[0] == 101 + 28 + 128
    assert (kernel.offsets()["G"] % 4, kernel.offsets()["V"] % 16) == (0, 0)


def test_5_pointers_are_uses_and_get_their_offsets(tmp_path):
    pointer = 'p: T.handle("int32", "shared.dyn") = T.address_of(A[8])'
    view = 'P = T.decl_buffer((24,), "int32", data=p, scope="shared.dyn")'
    lines = [fill("A", 32), pointer, view, *phase(B=64), "Y[t] = Y[t] + P[t % 24]"]
    assert Kernel(tmp_path, lines, **ints(A=32, B=64)).check(used(64) + X[8 + t % 24])[0] == 384

    lines = [*phase(A=32), *phase(B=32), 'T.call_extern("void", "inspect", A.data, B.data)']
    kernel = Kernel(tmp_path, lines, **ints(A=32, B=32))
    assert sorted(kernel.offsets(warns="may race").values()) == [0, 128]


def test_6_a_copy_holds_its_bytes_until_the_wait(tmp_path):
    copy = ['T.ptx_cp_async("int32", A.data, t, X.data, t, 4)', "T.ptx_commit_group()", SYNC]
    wait = ["T.ptx_wait_group(0)", SYNC]
    for lines, size in [([*copy, *phase(B=32), *wait], 256), ([*copy, *wait, *phase(B=32)], 128)]:
        assert Kernel(tmp_path, lines, **ints(A=32, B=32)).check(used(32))[0] == size


def test_7_barriers_follow_the_bytes(tmp_path):
    apart = [
        fill("A", 32),
        fill("B", 32),
        use("A", 32),
        fill("C", 32),
        use("B", 32),
        "Y[t] += C[t]",
    ]
    assert Kernel(tmp_path, apart, **ints(A=32, B=32, C=32)).check(used(32, 32) + X[t])[1] == 1

    widths = ["A[t] = X[t]", "Y[t] = A[t]", "B[t] = X[t]", "Y[t] += B[t]"]
    kernel = Kernel(tmp_path, widths, A=(32, "int32"), B=(32, "int8"))
    assert kernel.check(2 * X[t]) == (160, 0)
    assert kernel.check(2 * X[t], "add_barriers=true") == (128, 1)

    twice = ["A[t] = 1", "A[31 - t] = X[t]", "Y[t] = A[31 - t]"]
    assert Kernel(tmp_path, twice, **ints(A=32)).check(X[t])[1] == 1


@pytest.mark.parametrize(("size", "length"), [(40, 40), ("n", 64)])
def test_8_phases_of_a_loop_share(size, length, tmp_path):
    body = textwrap.indent("\n".join([*phase(A=size), *phase(B=size)]), "    ")
    kernel = Kernel(tmp_path, ["for i in range(3):", body], **ints(A=size, B=size))
    assert kernel.check(6 * used(length), "extent=64")[0] == 4 * length


def test_8_but_not_with_what_an_iteration_inherits(tmp_path):
    turn = ["if i == 0:\n    A[t] = X[t]", SYNC, use("A", 32), SYNC, *phase(B=32)]
    lines = ["for i in range(3):", textwrap.indent("\n".join(turn), "    ")]
    assert Kernel(tmp_path, lines, **ints(A=32, B=32)).check(6 * used(32))[0] == 256


@pytest.mark.parametrize("order", ["ABCD", "DCBA", "BDAC"])
def test_9_packing_reaches_the_peak_in_any_order_and_says_so(order, tmp_path):
    sizes = {"A": 32, "B": 32, "C": 32, "D": 64}
    lines = [fill("A", 32), fill("B", 32), fill("C", 32), SYNC, use("A", 32), use("C", 32), SYNC]
    lines += [*phase(D=64), use("B", 32)]
    kernel = Kernel(tmp_path, lines, **ints(**{name: sizes[name] for name in order}))
    assert kernel.check(used(32, 32, 32, 64))[0] == 384
    figures(kernel.path, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Shared memory of kernel 1" in page and "proven optimal" in page


# The tenth is in test_launch.py.


@pytest.mark.parametrize(("name", "size"), [("dyn_mixed", 389), ("wmma_gemm", 5120)])
def test_examples_take_their_peak(name, size, tmp_path):
    text = (harness.PROGRAMS / f"{name}.py").read_text()
    for source in (text, text.replace(SYNC, "pass")):
        metrics = figures(harness.script(tmp_path, source))
        assert (metrics["dyn_shared.bytes"], metrics["dyn_shared.barriers"]) == (size, 3)


def test_two_stages_need_one_barrier(tmp_path):
    loop = "for i in range(n):\n    A[i % 2 * 32 + t] = X[t]\n    Y[t] += A[i % 2 * 32 + 31 - t]"
    assert Kernel(tmp_path, [loop], **ints(A=64)).check(64 * used(32))[1] == 1


def test_a_barrier_gains_space_only_to_fit(tmp_path):
    lines = [fill("A", 64), use("A", 64), fill("B", 64), use("B", 64)]
    kernel = Kernel(tmp_path, lines, **ints(A=64, B=64))
    assert kernel.check(used(64, 64)) == (512, 2)
    assert kernel.check(used(64, 64), "limit=300") == (256, 3)
    done = harness.tenon(
        "opt", kernel.path, "-p", "cuda", "--set", "merge-shared.limit=200", status=1
    )
    assert "B: 256 bytes, in use from line 15 to line 16" in done.stderr


def test_static_buffers_are_folded_on_request(tmp_path):
    kernel = Kernel(
        tmp_path, [*phase(A=32), *phase(B=64)], A=(32, "int32"), B=(64, "int32", "shared")
    )
    assert kernel.check(used(32, 64))[0] == 128
    assert kernel.check(used(32, 64), "fold_static=true")[0] == 256


@pytest.mark.parametrize(
    ("lines", "size", "message"),
    [
        (["if t < 9:\n    A[t] = 1\n    Y[t] = A[8 - t]"], 32, "not all threads get there"),
        (["A[t] = 1", "A[t] = A[31 - t]"], 32, "it is one statement"),
        (["A[0] = 1"], "X[0]", "must be known when the kernel is launched"),
    ],
)
def test_refuses(lines, size, message, tmp_path):
    path = Kernel(tmp_path, lines, **ints(A=size)).path
    assert message in harness.tenon("opt", path, "-p", "cuda", status=1).stderr
