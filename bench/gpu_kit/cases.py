"""A program with its inputs and what must come of them; and the two steps that are made of one."""

import shutil
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .machine import TENON, Failed, Job, LeftOut, Mode, shortened
from .schedule import Step

Array = NDArray[Any]

# best-fit maps whole pages, within which memcheck would see no tensor's end.
SANITIZED_PIPELINE = 'extends = "cuda"\n\n[run]\nallocator = "naive"\n'


@dataclass
class Case:
    program: Path
    inputs: Sequence[Array]
    expected: Array
    tolerance: float = 0  # for integers in steps; for floats a share of the typical value
    build_flags: Sequence[str] = ()
    run_flags: Sequence[str] = ()
    is_built_first: bool = False  # so that its extents stay symbolic, and the driver gets PTX


@dataclass
class Check:
    name: str
    make: Callable[[Path], Case]  # writes the program into that folder
    is_small: bool = True  # enough for the emulator and for compute-sanitizer


def random(dtype: str, *shape: int, seed: int = 0) -> Array:
    generator = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape, np.float32).astype(dtype)
    return generator.integers(-128, 128, shape).astype(dtype)


def relax(folder: Path, body: str, **params: Array | tuple[tuple[int | str, ...], str]) -> Path:
    """Writes a Relax function. Each parameter is like an array, or has a shape and a dtype."""
    types = {
        name: each if isinstance(each, tuple) else (each.shape, str(each.dtype))
        for name, each in params.items()
    }
    head = ", ".join(f"{name}: R.Tensor{each!r}" for name, each in types.items())
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    (folder / "program.py").write_text(f"@R.function\ndef main({head}):\n{lines}\n")
    return folder / "program.py"


def difference(found: Array, expected: Array, tolerance: float) -> str | None:
    """How two arrays of one shape differ, if they do. A NaN always does."""
    wanted = expected.astype(np.float64)
    scale = np.sqrt(np.mean(wanted**2)) + np.abs(wanted) if expected.dtype.kind == "f" else 1
    with np.errstate(invalid="ignore"):
        wrong = np.argwhere(~(np.abs(found.astype(np.float64) - wanted) <= tolerance * scale))
    if len(wrong) == 0:
        return None
    first = tuple(wrong[0].tolist())
    return (
        f"{len(wrong)} of {found.size} values differ, within {wrong.min(0).tolist()} to "
        f"{wrong.max(0).tolist()}; at {list(first)} is {found[first]}, not {expected[first]}"
    )


def file_flags(job: Job, case: Case) -> list[str]:
    for index, array in enumerate(case.inputs):
        np.save(job.folder / f"input_{index}.npy", array)
    inputs = [f"--input=input_{index}.npy" for index in range(len(case.inputs))]
    return [*inputs, "--output=output.npy", *case.run_flags]


def judge_output(job: Job, case: Case) -> None:
    found = np.load(job.folder / "output.npy")
    (job.folder / "output.npy").unlink()
    if (found.dtype, found.shape) != (case.expected.dtype, case.expected.shape):
        wanted = f"{case.expected.dtype}{list(case.expected.shape)}"
        raise Failed(f"the result is {found.dtype}{list(found.shape)}, not {wanted}")
    if how := difference(found, case.expected, case.tolerance):
        job.differs(how)


def compared(check: Check) -> Step:
    def work(job: Job) -> None:
        is_emulated = job.machine.mode is Mode.EMULATION
        if is_emulated and not check.is_small:
            raise LeftOut("too large to emulate")
        case = check.make(job.folder)
        pipeline = "cuda-emulate" if is_emulated else "cuda"
        source = [str(case.program), "-p", pipeline, *case.build_flags, *job.machine.settings]
        if case.is_built_first:
            job.tenon("build", *source, "-o", "built", *([] if is_emulated else ["--precompile"]))
        job.tenon("run", *(["built"] if case.is_built_first else source), *file_flags(job, case))
        judge_output(job, case)

    return Step(check.name, work)


def sanitized(check: Check) -> Step:
    def work(job: Job) -> None:
        job.need_gpu()
        sanitizer = shutil.which("compute-sanitizer", path=job.machine.environment["PATH"])
        if sanitizer is None:
            raise LeftOut("compute-sanitizer is not installed")
        case = check.make(job.folder)
        (job.folder / "naive.toml").write_text(SANITIZED_PIPELINE)
        as_cubin = ["--precompile", f"--set=cuda.architecture={job.machine.arch}"]
        flags = [*as_cubin, *case.build_flags, *job.machine.settings]
        job.tenon("build", case.program, "-p", "naive.toml", "-o", "built", *flags)
        run = [str(TENON / "bin/tenon"), "run", "built", *file_flags(job, case)]
        for tool in ("memcheck", "racecheck", "synccheck"):
            status, printed = job.attempt(sanitizer, "--tool", tool, "--error-exitcode", 1, *run)
            if "Device not supported" in printed:
                raise LeftOut("compute-sanitizer does not support this device")
            # A hazard that racecheck only warns of leaves the status alone.
            if status != 0 or "SUMMARY: 0 " not in printed:
                raise Failed(f"{tool} gave status {status}\n{shortened(printed)}")
            judge_output(job, case)

    return Step(f"sanitizer/{check.name}", work)
