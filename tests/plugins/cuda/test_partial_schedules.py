"""Programs as they stand midway through TVM's scheduling or lowering."""

import harness
import numpy as np
import pytest

X = np.arange(64, dtype=np.int32) ** 2
SIGNATURE = 'def main(X: T.Buffer((64,), "int32"), Y: T.Buffer((64,), "int32")):'


def test_loops_between_kernels_run_on_one_thread(tmp_path):
    source = f"""
        {SIGNATURE}
            S = T.alloc_buffer((64,), "int32")
            for t in T.thread_binding(64, thread="threadIdx.x"):
                S[t] = X[t] + 1
            for i in range(1, 64):
                S[i] += S[i - 1]
            for t in T.thread_binding(64, thread="threadIdx.x"):
                Y[t] = S[63 - t]
    """
    program = harness.script(tmp_path, source)
    (got,) = harness.run(program, [X], pipeline="cuda-emulate")
    assert got.tolist() == np.cumsum(X + 1)[::-1].tolist()
    done = harness.tenon("build", program, "-p", "cuda", "-o", tmp_path / "out", "--remarks")
    assert "program.py:6:5: remark: this runs in one thread" in done.stderr


@pytest.mark.parametrize("pipeline", ["interpret", "cuda-emulate"])
def test_a_reduction_that_is_already_lowered_is_not_lowered_again(tmp_path, pipeline):
    source = f"""
        {SIGNATURE}
            share = T.alloc_buffer((1,), "int32", scope="local")
            total = T.alloc_buffer((1,), "int32", scope="local")
            for t in T.thread_binding(32, thread="threadIdx.x"):
                share[0] = 0
                for k in range(2):
                    with T.block("own"):
                        r = T.axis.reduce(64, k * 32 + t)
                        share[0] = share[0] + X[r]
                with T.block("all"):
                    r = T.axis.reduce(32, t)
                    T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0)
                    T.tvm_thread_allreduce(T.uint32(1), share[0], True, total[0], t)
                Y[t] = total[0]
                Y[t + 32] = share[0]
    """
    (got,) = harness.run(harness.script(tmp_path, source), [X], pipeline=pipeline)
    assert got.tolist() == [X.sum()] * 32 + (X[:32] + X[32:]).tolist()


def test_a_reduce_axis_that_picks_the_target_reduces_nothing(tmp_path):
    source = f"""
        {SIGNATURE}
            for t in T.thread_binding(64, thread="threadIdx.x"):
                with T.block("b"):
                    r = T.axis.reduce(64, t)
                    Y[r] = X[r] + 1
    """
    (got,) = harness.run(harness.script(tmp_path, source), [X], pipeline="cuda-emulate")
    assert got.tolist() == (X + 1).tolist()


def test_two_counters_on_one_axis_cannot_be_used_together(tmp_path):
    source = f"""
        {SIGNATURE}
            for i in T.thread_binding(16, thread="blockIdx.x"):
                for j in T.thread_binding(4, thread="blockIdx.x"):
                    Y[i * 4 + j] = X[j]
    """
    done = harness.tenon("opt", harness.script(tmp_path, source), "-p", "cuda", status=1)
    assert "program.py:4:9: error: 'i' and 'j' are both blockIdx.x" in done.stderr
