"""Runs one TVMScript program on seeded inputs in several ways, and compares what they give."""

import ast
import dataclasses
import json
import math
import os
import pickle
import re
import resource
import signal
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]

# Calls of code that the program does not hold, and instructions of targets that tenon lacks.
EXTERN = re.compile(r"T\.(call_extern|call_pure_extern|\w*call_c?packed|call_llvm|lookup_param)")
THREADS = re.compile(r"T\.(thread_binding|launch_thread)\(")
COOPERATION = re.compile(r"T\.(launch_thread|tvm_|ptx)|\"warp\"")
# Tried in turn while the interpreter finds the inputs unfit: each symbol, and the integers' range.
ATTEMPTS = ((8, range(4)), (128, range(1, 4)), (1, range(1, 2)), (16, range(1)))
UNFIT = re.compile(r"out of bounds|by zero|does not fit in|shift by|assertion|valid shape|extent")
MOST_BYTES = 1 << 28


class Refused(Exception):
    """tenon ended with status 1."""


class TooLarge(Exception):
    """It needs more time or memory than it is given."""


class Fault(Exception):
    """A crash, a hang or a wrong result."""


@dataclasses.dataclass
class Limits:
    seconds: int  # of CPU time, for one run
    interpreted: float  # steps; a program that has more is not tried
    compiled: float
    peer_every: int  # of the programs that tenon runs in two ways, one in so many is the peer's too


def limit_time(seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def isolated(work: Callable[[], Any], seconds: int) -> Any:
    """The result, or the exception as a value. The peer may crash or hang on these programs."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            limit_time(seconds)
            signal.alarm(20 * seconds)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            try:
                result = work()
            except Exception as error:
                result = RuntimeError(str(error))
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(result, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as source:
        data = source.read()
    return pickle.loads(data) if os.waitpid(child, 0)[1] == 0 and data else RuntimeError("it died")


def steps_in(node: ast.AST) -> float:
    """How many statements run, as far as constant loop bounds tell."""
    if not isinstance(node, ast.stmt | ast.Module):
        return 0
    if not hasattr(node, "body"):
        launches = ast.unparse(node).partition("T.launch_thread")[2]
        return -extent_in(launches) if launches else int(".axis." not in ast.unparse(node))
    total = 0.0
    for child in reversed(list(ast.iter_child_nodes(node))):
        steps = steps_in(child)
        total = total * -steps if steps < 0 else total + steps
    if isinstance(node, ast.For) and isinstance(node.iter, ast.Call):
        bounds = [extent_in(ast.unparse(bound)) for bound in node.iter.args]
        is_range = len(bounds) == 2 and ast.unparse(node.iter.func) != "T.grid"
        total *= max(bounds[1] - bounds[0], 1) if is_range else math.prod(bounds)
    return total


def extent_in(text: str) -> int:
    found = re.fullmatch(r"(?:\(.*, )?(?:T\.int64\()?(\d+)\)*", text)
    return max(int(found[1]), 1) if found else 1


def extent_of(described: Any, symbol: int) -> int:
    if not isinstance(described, list):
        return described if isinstance(described, int) else symbol
    if len(described) != 3:
        return symbol
    a, b = (extent_of(part, symbol) for part in described[1:])
    results = {"add": a + b, "sub": a - b, "mul": a * b, "min": min(a, b), "max": max(a, b)}
    return results.get(described[0], divmod(a, b or 1)[described[0].endswith("mod")])


def seeded_inputs(params: list[dict[str, Any]], symbol: int, integers: range) -> Arrays:
    """Floats are multiples of 1/4, so that most sums are exact in any order."""
    random = np.random.default_rng(symbol)
    arrays = {}
    for param in params:
        shape = [max(extent_of(extent, symbol), 0) for extent in param["shape"]]
        if math.prod(shape) * 4 > MOST_BYTES:
            raise TooLarge
        name = param["dtype"].replace("handle", "uint64")
        dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
        if "float" in name:
            values = random.integers(integers.start or -4, 5, shape, np.int8) / np.float32(4)
        else:
            values = random.integers(
                0 if name == "bool" else integers.start,
                2 if name == "bool" else integers.stop,
                shape,
                np.int8,
            )
        arrays[param["name"]] = np.asarray(symbol if "symbol" in param else values).astype(dtype)
    return arrays


def difference(a: Arrays, b: Arrays) -> str | None:
    for name, left in a.items():
        right = b[name].view(left.dtype).reshape(left.shape)
        if left.tobytes() == right.tobytes():
            continue
        if left.dtype.kind not in "fV":
            return name
        tolerance = {2: 2e-2, 4: 1e-4, 8: 1e-9}[left.itemsize]
        if left.dtype.kind == "V":
            left, right = left.view(ml_dtypes.bfloat16), right.view(ml_dtypes.bfloat16)
        left, right = left.astype(np.float64), right.astype(np.float64)
        finite = np.abs(left[np.isfinite(left)])
        typical = float(np.median(finite)) if finite.size else 0
        if not np.allclose(left, right, tolerance, tolerance * max(typical, 1e-2), equal_nan=True):
            return name
    return None


@dataclasses.dataclass
class Trial:
    tenon: Path
    folder: Path
    limits: Limits
    peer: Any  # tvm_peer, or None

    def call(self, *words: object, seconds: int = 20) -> str:
        done = subprocess.run(
            [self.tenon, *map(str, words)],
            capture_output=True,
            text=True,
            errors="replace",
            preexec_fn=lambda: limit_time(seconds),
        )
        if done.returncode in (-signal.SIGXCPU, -signal.SIGKILL):
            raise TooLarge if words[0] == "run" else Fault(f"error: no answer in {seconds} s")
        if done.returncode != 0:
            raise (Refused if done.returncode == 1 else Fault)(done.stderr or "error: it died")
        return done.stdout

    def saved(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def for_peer(self, script: Path) -> str:
        return self.call("opt", script, "--set=tvmscript.print_as=v0.26")

    def run(self, script: Path, pipeline: str, entry: str, given: Arrays, out: list[str]) -> Arrays:
        words = ["run", script, "-p", pipeline, "--entry", entry]
        for index, name in enumerate(given):
            np.save(self.folder / f"in{index}.npy", given[name])
            words += ["--input", f"{name}={self.folder}/in{index}.npy"]
        for index, name in enumerate(out):
            words += ["--output", f"{name}={self.folder}/out{index}.npy"]
        self.call(*words, seconds=self.limits.seconds * (1 if pipeline == "interpret" else 2))
        return {name: np.load(self.folder / f"out{index}.npy") for index, name in enumerate(out)}

    def check(self, printed: str, original: str | None, entry: str) -> set[str]:
        """Which ways ran, and agreed. `original` is the source if the peer's version wrote it."""
        script = self.saved("program.py", printed)
        self.call("build", script, "-p", "interpret", "--entry", entry, "-o", self.folder / "built")
        params = json.loads((self.folder / "built" / "manifest.json").read_text())["params"]
        is_graph = re.search(rf"@R\.function.*\n *def {re.escape(entry)}\(", printed) is not None
        out = [param["name"] for param in params if param["role"] != "input"]
        taken = [param for param in params if not is_graph or param["role"] == "input"]
        is_gpu = THREADS.search(printed) is not None and "Idx." in printed
        # Threads that only share out loops must give what the loops give, barriers or none.
        reference = script
        if is_gpu and not COOPERATION.search(printed):
            serial = re.sub(r'T\.thread_binding\((.*), thread="[\w.]+"', r"T.serial(\1", printed)
            reference, original = self.saved("serial.py", serial), None

        steps = steps_in(ast.parse(printed))
        pipeline = "cuda-emulate" if is_gpu else "host"
        if steps > (self.limits.interpreted if is_gpu else self.limits.compiled):
            self.call("opt", script, "-p", pipeline, "--entry", entry)
            raise TooLarge
        results: dict[str, Arrays] = {}
        refusals = []
        for symbol, integers in ATTEMPTS:
            given = seeded_inputs(taken, symbol, integers)
            try:
                if steps <= self.limits.interpreted:
                    results["interpreter"] = self.run(reference, "interpret", entry, given, out)
                break
            except TooLarge:
                break
            except Refused as refusal:
                if is_gpu and re.search("race on|pending copy", str(refusal)):
                    break
                refusals.append(refusal)
                if not UNFIT.search(str(refusal)) or len(refusals) == len(ATTEMPTS):
                    raise refusals[0] from None
        try:
            results[pipeline] = self.run(script, pipeline, entry, given, out)
        except Fault:
            # Compiled code does not check its accesses: the interpreter may know of a bad one.
            if not results and not is_gpu:
                self.run(script, "interpret", entry, given, out)
            raise

        # TVM leaves the leading zeros of 0 undefined.
        is_plain = (reference != script or not is_gpu) and "T.clz" not in printed
        is_drawn = len(results) == 1 or zlib.crc32(printed.encode()) % self.limits.peer_every == 0
        is_small = steps <= self.limits.compiled / 10
        if self.peer is not None and out and is_plain and is_drawn and is_small:
            theirs = self.run_peer(reference, original, entry, given)
            if theirs is not None and len(theirs) == len(params):
                named = zip((param["name"] for param in params), theirs, strict=True)
                results["tvm"] = dict(named)
        first, *others = results
        for other in others:
            if (name := difference(results[first], results[other])) is not None:
                raise Fault(f"error: {first} and {other} differ; in '{name}'")
        return set(results)

    def run_peer(self, script: Path, original: str | None, entry: str, given: Arrays) -> Any:
        try:
            source = original or self.for_peer(script)
        except Refused:
            return None
        arguments = list(given.values())
        theirs = isolated(lambda: self.peer.run(source, entry, arguments), self.limits.seconds)
        return None if isinstance(theirs, Exception) else theirs
