"""The GPU and the toolkit, or what stands in for them; and the commands that a step runs there."""

import collections
import ctypes
import enum
import os
import shlex
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

KIT = Path(__file__).resolve().parents[1]
SOURCES = KIT / "gpu_kit"
TENON = KIT / "tenon"
STAND_INS = KIT / "stand_ins"

# The kit's own programs end with this if all their calls worked, but a value was wrong.
VALUES_DIFFER = 3

Word = str | Path | int


class Failed(Exception):
    pass


class LeftOut(Exception):
    pass


class OutOfTime(Exception):
    pass


class Mode(enum.Enum):
    GPU = enum.auto()
    REHEARSAL = enum.auto()
    EMULATION = enum.auto()


def ask_driver(library: str) -> tuple[str, str]:
    """The first GPU's architecture, and a description."""
    try:
        driver = ctypes.CDLL(library)
    except OSError as error:
        raise Failed(f"{error}. With no GPU, use --rehearse or --emulate") from None
    gpu, major, minor, version = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(gpu), 0)
        or driver.cuDeviceGetName(name, len(name), gpu)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, gpu)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, gpu)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    )
    if status != 0:
        raise Failed(f"the driver shows no GPU: CUDA error {status}")
    arch = f"sm_{major.value}{minor.value}"
    release = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return arch, f"{name.value.decode()}, {arch}, with a driver for CUDA {release}"


def find_toolkit() -> Path:
    beside_nvcc = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1]
    for folder in (os.environ.get("CUDA_HOME"), "/usr/local/cuda", beside_nvcc):
        if folder and Path(folder, "bin/nvcc").exists():
            return Path(folder)
    raise Failed("the CUDA toolkit was not found: set CUDA_HOME")


class Machine:
    def __init__(self, mode: Mode, work: Path, settings: list[str]) -> None:
        self.mode, self.work = mode, work
        self.settings = [f"--set={setting}" for setting in settings]
        self.ratios: dict[str, list[float]] = collections.defaultdict(list)  # by benchmark's kind
        self.compiling = threading.Lock()
        self.compiled: set[Path] = set()
        self.environment = {**os.environ, "TENON_CACHE": str(work / "cache")}
        self.environment.pop("TENON_PLUGIN_PATH", None)
        self.prepend("PYTHONPATH", KIT)
        self.description = "No GPU: small programs run under cuda-emulate"
        if mode is Mode.EMULATION:
            return
        self.toolkit = find_toolkit()
        self.environment["CUDA_HOME"] = str(self.toolkit)
        self.append("PATH", self.toolkit / "bin")
        self.append("LD_LIBRARY_PATH", self.toolkit / "lib64")
        self.prepend("LD_LIBRARY_PATH", TENON / "lib")
        if mode is Mode.GPU:
            self.arch, self.description = ask_driver("libcuda.so.1")
            return
        os.environ.setdefault("DRIVER_ARCH", "90")
        self.arch, self.description = ask_driver(str(STAND_INS / "libcuda.so.1"))
        self.prepend("PATH", STAND_INS)
        self.prepend("LD_LIBRARY_PATH", STAND_INS)
        self.environment |= {
            "LD_PRELOAD": "libtoolkit.so",
            "DRIVER_ARCH": os.environ["DRIVER_ARCH"],
            "DRIVER_SHARED": str(227 * 1024),
            "DRIVER_LOG": os.devnull,
        }

    def prepend(self, name: str, folder: Path) -> None:
        self.environment[name] = f"{folder}:{self.environment.get(name, '')}".strip(":")

    def append(self, name: str, folder: Path) -> None:
        self.environment[name] = f"{self.environment.get(name, '')}:{folder}".strip(":")


@dataclass
class Job:
    """One step's folder and time."""

    machine: Machine
    folder: Path
    deadline: float
    notes: list[str] = field(default_factory=list)  # for the results, if it passes

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime("its share of the budget was spent")
        return left

    def need_gpu(self) -> None:
        if self.machine.mode is Mode.EMULATION:
            raise LeftOut("the emulator cannot run it")

    def differs(self, how: str) -> None:
        """A stand-in computes nothing, so a rehearsal's values mean nothing."""
        if self.machine.mode is not Mode.REHEARSAL:
            raise Failed(how)

    def attempt(self, *command: Word) -> tuple[int, str]:
        """The exit status, and all that was printed."""
        words, log, seconds = (
            [str(word) for word in command],
            self.folder / "log",
            self.seconds_left(),
        )
        with log.open("wb") as file:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=self.folder,
                env=self.machine.environment,
                start_new_session=True,
            )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise OutOfTime(f"stopped after {seconds:.0f} s\n{shlex.join(words)}") from None
        return status, log.read_text(errors="replace")

    def run(self, *command: Word, compares: bool = False) -> str:
        status, printed = self.attempt(*command)
        if compares and status == VALUES_DIFFER:
            self.differs(printed)
        elif status != 0:
            raise Failed(f"status {status}\n{shlex.join(map(str, command))}\n{shortened(printed)}")
        return printed

    def tenon(self, *words: Word) -> str:
        return self.run(TENON / "bin/tenon", *words)

    def nvcc(self, *words: Word) -> str:
        # A stand-in can take the runtime's place only if that is a shared library.
        runtime = "shared" if self.machine.mode is Mode.REHEARSAL else "static"
        nvcc = self.machine.toolkit / "bin/nvcc"
        return self.run(nvcc, f"-arch={self.machine.arch}", "-cudart", runtime, *words)

    def launcher(self, program: Path, *flags: str) -> Path:
        """Builds the standalone launcher as a library, and notes whether registers spill."""
        self.tenon("build", program, "-p", "cuda", "-o", "built", *flags, *self.machine.settings)
        as_library = ["-shared", "-Xcompiler", "-fPIC", "-o", "built/model.so"]
        if "spilled" in self.nvcc("built/model.cu", "-Xptxas", "-warn-spills", *as_library):
            self.notes.append("registers spill")
        return self.folder / "built/model.so"

    def program(self, source: str, *flags: Word) -> Path:
        """One of the kit's own, compiled once for all steps."""
        path = self.machine.work / Path(source).stem
        with self.machine.compiling:
            if path not in self.machine.compiled:
                self.nvcc("-O2", "-std=c++20", SOURCES / source, "-o", path, "-ldl", *flags)
                self.machine.compiled.add(path)
        return path


def shortened(printed: str) -> str:
    """A compiler's first lines matter most, and Python's last."""
    lines = [line[:300] for line in printed.splitlines()]
    return "\n".join(lines if len(lines) <= 30 else [*lines[:15], "...", *lines[-15:]])
