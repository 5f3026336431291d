"""Writes mesh programs, and runs them on each back end."""

import json
import math
import shutil
import tempfile
import textwrap
from pathlib import Path

import harness
import numpy as np
import pytest

INTERPRETED = ("-p", "interpret")
COMPILED = ("-p", "mesh", "--set", "mesh.collectives=loopback")
MPI = ("-p", "mesh")
HOST = ()
EMULATED = ("-p", "mesh-cuda-emulate")
ON_FAR_DEVICE = (
    *INTERPRETED,
    f"--plugin-path={harness.BUILD}/tests/plugins/device_mesh/plugins",
    "--set=mesh-interpreter.local=far",
)

needs_mpi = pytest.mark.skipif(
    not (harness.BUILD / "lib/tenon/mpi.so").exists(), reason="the plugin mpi was not built"
)
ON_MPI = pytest.param(MPI, marks=needs_mpi, id="mpi")
STAND_IN = harness.BUILD / "tests/plugins/device_mesh/nccl_stand_in.so"
needs_nccl = pytest.mark.skipif(not STAND_IN.exists(), reason="the plugin nccl was not built")


def mpirun(ranks, *flags):
    """The words that start a job on this machine."""
    quick = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--bind-to", "none"]
    return [
        shutil.which("mpirun"),
        "--allow-run-as-root",
        "--oversubscribe",
        *quick,
        "-n",
        ranks,
        *flags,
    ]


def on_stand_in(folder, ranks):
    settings = [
        "mesh.collectives=nccl",
        f"nccl.library={STAND_IN}",
        f"nccl.driver={STAND_IN}",
        f"nccl.rendezvous={folder}/id",
    ]
    flags = (*MPI, *[f"--set={setting}" for setting in settings])
    return {"flags": flags, "launcher": mpirun(ranks), "env": {"NCCL_STAND_IN_LOG": folder / "log"}}


def pipeline(folder, shape, extends="mesh", **options):
    lines = [f'extends = "{extends}"', "[[info.mesh]]", f"shape = {list(shape)}", "[set]"]
    lines += [f"shard.{key} = {json.dumps(value)}" for key, value in options.items()]
    path = folder / "on_mesh.toml"
    path.write_text("\n".join(lines))
    return "-p", path


def tensor(shape, placement=None, dtype="int32", mesh=0):
    if placement is None:
        return f'R.Tensor({tuple(shape)}, "{dtype}")'
    return f'R.DTensor({tuple(shape)}, "{dtype}", "mesh[{mesh}]", "{placement}")'


def func(name, shapes, body, dtype="int32"):
    params = ", ".join(
        f'{key}: T.Buffer({tuple(shape)}, "{dtype}")' for key, shape in shapes.items()
    )
    statements = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@T.prim_func(private=True)\ndef {name}({params}):\n{statements}\n"


def module(meshes, funcs, params, lines, header=""):
    """A mesh is a shape, or a shape and device ids."""
    grids = [
        mesh if isinstance(mesh[0], tuple) else (mesh, range(math.prod(mesh))) for mesh in meshes
    ]
    infos = ", ".join(f"R.device_mesh({shape}, {list(ids)})" for shape, ids in grids)
    signature = ", ".join(f"{name}: {kind}" for name, kind in params.items())
    graph = f"@R.function\ndef main({signature}):\n" + "".join(f"    {line}\n" for line in lines)
    members = [
        f'I.module_global_infos({{"mesh": [{infos}]}})\n' if infos else "",
        header,
        *funcs,
        graph,
    ]
    return "@I.ir_module\nclass Module:\n" + textwrap.indent("\n".join(members), "    ")


def run(program, inputs, flags=INTERPRETED, outputs=1, launcher=(), has_nan=False, **options):
    """Gives the outputs and the metrics. With no NaN, the traffic must be what was predicted."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(program, str):
            program = harness.script(folder, program)
        paths = [Path(folder) / f"output{index}.npy" for index in range(outputs)]
        words = [*launcher, harness.TENON, "run", program, *flags, "--json"]
        words += harness.input_flags(inputs, folder) + [f"--output={path}" for path in paths]
        metrics = json.loads(harness.tenon(*words[1:], binary=words[0], **options).stdout)[
            "metrics"
        ]
        assert has_nan or metrics.get("mesh.bytes_received") == pytest.approx(
            metrics.get("mesh.bytes_predicted")
        )
        return [np.load(path) for path in paths], metrics


def floats(*shapes, scale=1.0):
    random = np.random.default_rng(0)
    return [(random.standard_normal(shape) * scale).astype(np.float32) for shape in shapes]


def integers(*shapes):
    random = np.random.default_rng(0)
    return [random.integers(-9, 10, shape, np.int32) for shape in shapes]


def all_pairs(grid, shape, pairs):
    """Redistributes once for each pair. Each source is the sum of six layers, split over the axes
    that are partial, so that every device holds a real part of it."""
    total = func(
        "total",
        {"layers": (6, *shape), "out": shape},
        f"""
        for i, j in T.grid{shape}:
            out[i, j] = 0
            for layer in range(6):
                out[i, j] = out[i, j] + layers[layer, i, j]
        """,
    )
    stacked = {"R": "R", "P": "S[0]", "S[0]": "S[1]", "S[1]": "S[2]"}
    lines = []
    for n, (source, target) in enumerate(pairs):
        layers = ", ".join(stacked[item] for item in source)
        lines += [
            f'x{n} = R.dist.annotate_sharding(x, "mesh[0]", "{layers}")',
            f"a{n} = R.dist.call_tir(Module.total, x{n}, {tensor(shape, ', '.join(source))})",
            f'b{n} = R.dist.redistribute(a{n}, "mesh[0]", "{", ".join(target)}")',
        ]
    lines.append("return " + ", ".join(f"b{n}" for n in range(len(pairs))))
    return module([grid], [total], {"x": tensor((6, *shape))}, lines)
