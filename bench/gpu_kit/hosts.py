"""tenon within other programs: its allocators and streams, its launcher, NCCL and PyTorch."""

import importlib.util
import sys
from functools import partial
from pathlib import Path

from .cases import Case, file_flags, judge_output, random
from .machine import KIT, SOURCES, STAND_INS, TENON, Job, LeftOut, Mode, Word
from .models import accumulator
from .schedule import Step

DYN_REDUCE = KIT / "recorded/shared/dyn_reduce/program.py"

ONE_RANK = """@I.ir_module
class Module:
    I.module_global_infos({"mesh": [R.device_mesh((1,), [0])]})

    @R.function
    def main(x: R.Tensor((6, 40), "float32")):
        share = R.ccl.scatter_from_worker0(x, 1)
        total = R.ccl.allreduce(R.add(share, share), "sum")
        return R.ccl.allgather(R.ccl.allreduce(total, "max"), 1)
"""


def application(job: Job, *words: Word) -> None:
    """See application.cu."""
    headers = [f"-I{TENON}/include", f"-I{TENON}/include/tenon/deps"]
    job.run(
        job.program("application.cu", *headers, f"-L{TENON}/lib", "-ltenon"), *words, compares=True
    )


def allocator(name: str, job: Job) -> None:
    job.need_gpu()
    application(job, "allocator", name)


def streams(job: Job) -> None:
    job.need_gpu()
    case = accumulator(job.folder)
    job.tenon("build", case.program, "-p", "cuda", *case.build_flags, "-o", "built")
    application(job, "streams", "built")


def growing_shared_memory(job: Job) -> None:
    job.need_gpu()
    application(job, "growth", DYN_REDUCE)


def launcher(is_embedded: bool, job: Job) -> None:
    job.need_gpu()
    case = accumulator(job.folder)
    embedded = f"--set=cuda.embedded_bytes={0 if is_embedded else 1}"
    library = job.launcher(case.program, *case.build_flags, embedded)
    application(job, "launcher", library, *([] if is_embedded else ["built/model_constants.bin"]))


def find_nccl(job: Job) -> Path:
    """The system's, or the one that pip installs beside PyTorch."""
    if job.machine.mode is Mode.REHEARSAL:
        return STAND_INS / "libtoolkit.so"
    folders: list[str | Path] = [
        *job.machine.environment["LD_LIBRARY_PATH"].split(":"),
        *Path("/usr/lib").glob("*-linux-gnu"),
        "/usr/lib64",
        *(Path(each, "nvidia/nccl/lib") for each in sys.path),
    ]
    for folder in folders:
        if (library := Path(folder, "libnccl.so.2")).exists():
            return library
    raise LeftOut("NCCL is not installed")


def nccl(pipeline: str, job: Job) -> None:
    job.need_gpu()
    if not (TENON / "lib/tenon/nccl.so").exists():
        raise LeftOut("this tenon was built without NCCL's header")
    (job.folder / "program.py").write_text(ONE_RANK)
    x = random("float32", 6, 40)
    case = Case(job.folder / "program.py", [x], x + x)
    settings = [
        "mesh.collectives=nccl",
        f"nccl.library={find_nccl(job)}",
        "nccl.rendezvous=meeting",
    ]
    flags = [f"--set={setting}" for setting in settings]
    job.tenon("run", case.program, "-p", pipeline, *flags, *file_flags(job, case))
    judge_output(job, case)


def python_with_torch(job: Job) -> list[Word]:
    job.need_gpu()
    if importlib.util.find_spec("torch") is None:
        raise LeftOut("PyTorch is not installed")
    is_rehearsal = job.machine.mode is Mode.REHEARSAL
    return [sys.executable, STAND_INS / "torch_on_cpu.py"] if is_rehearsal else [sys.executable]


def torch_example(job: Job) -> None:
    python = python_with_torch(job)
    job.run(*python, SOURCES / "call_from_torch.py", job.launcher(DYN_REDUCE))


def torch_tensors(job: Job) -> None:
    job.run(*python_with_torch(job), "-m", "gpu_kit.torch_tensors", DYN_REDUCE)


ALLOCATORS = ["best-fit", "pooled", "naive"]
MESH_PIPELINES = [path.stem for path in sorted(TENON.glob("lib/tenon/mesh*.toml"))]
STEPS = [
    *(Step(f"allocators/{name}", partial(allocator, name)) for name in ALLOCATORS),
    Step("hosts/streams", streams),
    Step("hosts/growing_shared_memory", growing_shared_memory),
    Step("hosts/launcher_with_its_weights", partial(launcher, True)),
    Step("hosts/launcher_given_weights", partial(launcher, False)),
    *(
        Step(f"nccl/{each}", partial(nccl, each))
        for each in MESH_PIPELINES
        if "emulate" not in each
    ),
    Step("torch/example", torch_example),
    Step("torch/tensors", torch_tensors),
]
