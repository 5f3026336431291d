"""Starting, joining and ending jobs of several processes."""

import os
import shutil
import subprocess

import harness
import numpy as np
import pytest
from mesh_tools import (
    MPI,
    all_pairs,
    floats,
    func,
    integers,
    module,
    mpirun,
    needs_mpi,
    needs_nccl,
    on_stand_in,
    run,
    tensor,
)

pytestmark = needs_mpi
MATMUL = harness.PROGRAMS / "matmul_2d_mesh.py"


def check_matmul(program=MATMUL, flags=MPI, **options):
    a, b = floats((12, 18), (18, 30))
    [c], metrics = run(program, [a, b], flags, **options)
    np.testing.assert_allclose(c, a @ b, atol=1e-5)
    assert metrics["mesh.bytes_received"] == 648


def test_joins_a_job_with_a_spare_rank():
    check_matmul(launcher=mpirun(7))


def test_a_built_folder_runs_with_resident_inputs(tmp_path):
    harness.tenon("build", MATMUL, *MPI, "-o", tmp_path / "out", "--precompile")
    check_matmul(
        tmp_path / "out",
        ("--repeat", 3, "--set", "mesh.resident=a,b", "--set", "host.compiler=false"),
        warns="the precompiled library is used",
    )


def test_a_job_that_is_too_small(tmp_path):
    launcher, *words = mpirun(2, harness.TENON, "run", MATMUL, *MPI)
    inputs = harness.input_flags(floats((12, 18), (18, 30)), tmp_path)
    assert (
        "needs 6 ranks, but the MPI job has 2"
        in harness.tenon(*words, *inputs, binary=launcher, status=1).stderr
    )


def test_one_failing_rank_ends_all_with_its_message(tmp_path):
    body = "for i in range(6):\n    assert a[i] != 4, 'a four'\n    b[i] = a[i]"
    lines = [f"return R.call_tir(Module.copy, x, {tensor((6,))})"]
    source = module(
        [(3,)], [func("copy", {"a": (6,), "b": (6,)}, body)], {"x": tensor((6,), "S[0]")}, lines
    )
    flags = harness.input_flags([np.arange(6, dtype=np.int32)], tmp_path)
    output = tmp_path / "y.npy"
    done = harness.tenon(
        "run", harness.script(tmp_path, source), *MPI, *flags, "--output", output, status=1
    )
    assert "device 2 failed" in done.stderr and "program.py:9" in done.stderr
    assert done.stderr.count("a four") == 1
    assert not output.exists()


def test_a_rank_that_cannot_read_its_input_ends_the_job(tmp_path):
    inputs = harness.input_flags(floats((12, 18), (18, 30)), tmp_path)
    command = [harness.TENON, "run", MATMUL, *MPI, "--output", tmp_path / "c.npy"]
    launcher, *words = mpirun(
        5, *command, *inputs, ":", "-n", 1, *command, "--input", tmp_path / "no.npy"
    )
    assert (
        "no.npy: error: cannot read it" in harness.tenon(*words, binary=launcher, status=1).stderr
    )
    assert not (tmp_path / "c.npy").exists()


@pytest.fixture
def two_hosts():
    """Two network namespaces, joined by a cable to each other and to nothing else."""
    names = [f"tenon-{os.getpid()}-{side}" for side in "ab"]
    commands = [f"netns add {name}" for name in names]
    commands.append(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
    for number, name in enumerate(names, 1):
        commands += [f"-n {name} address add 192.0.2.{number}/24 dev cable"]
        commands += [f"-n {name} link set {link} up" for link in ("cable", "lo")]
    if not shutil.which("ip"):
        pytest.skip("network namespaces cannot be made here: there is no `ip`")
    try:
        for command in commands:
            done = subprocess.run(["ip", *command.split()], capture_output=True, text=True)
            if done.returncode != 0:
                pytest.skip(f"network namespaces cannot be made here: {done.stderr.strip()}")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_ranks_on_two_hosts(two_hosts, tmp_path):
    first, second = two_hosts
    enter = tmp_path / "enter"  # in place of ssh
    enter.write_text(
        f"#!/bin/sh\nshift\nexec ip netns exec {second} unshare --uts "
        'sh -c "echo second >/proc/sys/kernel/hostname; $*"\n'
    )
    enter.chmod(0o755)
    inside = ["ip", "netns", "exec", first]

    def bytes_on_the_cable():
        return int(
            subprocess.check_output([*inside, "cat", "/sys/class/net/cable/statistics/rx_bytes"])
        )

    launcher = [*inside, "mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", 4]
    launcher += ["--host", "192.0.2.1:2,192.0.2.2:2", "--mca", "plm_rsh_agent", enter]
    launcher += [
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        "self,tcp",
        "--mca",
        "mpi_yield_when_idle",
        1,
    ]
    shape = (600, 500)
    source = module(
        [(2, 2)],
        [],
        {"x": tensor(shape, "S[0], S[1]")},
        [f"y: {tensor(shape, 'R, R')} = x", "return y"],
    )
    [x] = integers(shape)
    [y], metrics = run(source, [x], MPI, launcher=launcher)
    np.testing.assert_array_equal(y, x)
    assert metrics["mesh.bytes_received"] == x.nbytes * 3 / 4
    assert bytes_on_the_cable() >= x.nbytes


@needs_nccl
def test_nccl_call_sequence(tmp_path):
    check_matmul(**on_stand_in(tmp_path, 6))
    assert not (tmp_path / "id").exists()
    for rank in range(6):
        saving = ["Recv 6 240"] * 5 if rank == 0 else ["Send 6 240"]
        calls = (tmp_path / f"log{rank}").read_text().splitlines()
        assert [call for call in calls if call[0].isupper()] == [
            *[f"UseGpu 0 {rank}", "Init 6 6", "Split 3 0", "Split 2 0"],
            *[f"AllGather 3 {6 * 6 * 4}", f"AllGather 2 {9 * 10 * 4}", *saving, "AllReduce 6 2"],
            *["Destroy 2 0", "Destroy 3 0", "Destroy 6 0"],
        ]


@needs_nccl
def test_nccl_takes_uneven_collectives_apart(tmp_path):
    items = ["R", "S[0]", "S[1]", "P"]
    pairs = [((source,), (target,)) for source in items for target in items]
    [x] = integers((6, 4, 9))
    results, _ = run(
        all_pairs((3,), (4, 9), pairs), [x], outputs=len(pairs), **on_stand_in(tmp_path, 3)
    )
    for y in results:
        np.testing.assert_array_equal(y, x.sum(0))
    calls = set((tmp_path / "log1").read_text().split())
    assert {"AllGather", "AllReduce", "ReduceScatter", "Reduce", "Send", "Recv"} <= calls


@needs_nccl
def test_nccl_says_what_is_missing(tmp_path):
    source = harness.script(tmp_path, module([(1,)], [], {"x": tensor((2,), "R")}, ["return x"]))
    flags = ["--set=mesh.collectives=nccl", f"--set=nccl.driver={tmp_path}/none.so"]
    error = harness.tenon(
        "run", source, *MPI, *flags, *harness.input_flags(integers(2), tmp_path), status=1
    ).stderr
    assert "NCCL needs" in error and "none.so" in error
