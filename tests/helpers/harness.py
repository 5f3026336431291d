"""Drives the command line for tests. TENON_BUILD names the build folder; TENON_DATA the data."""

import json
import os
import subprocess
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD", ROOT / "build")).resolve()
PROGRAMS = ROOT / "examples" / "programs"
TENON = BUILD / "bin" / "tenon"


def maybe(*texts):
    """Warnings that may come, or not."""
    return texts


def check_warnings(messages, expected):
    allowed = (expected,) if isinstance(expected, str) else expected or ()
    warnings = [line for line in messages.splitlines() if "warning: " in line]
    unexpected = [line for line in warnings if not any(text in line for text in allowed)]
    assert not unexpected, "unexpected warnings:\n" + "\n".join(unexpected)
    assert warnings or not isinstance(expected, str), f"no warning: {expected}"


def tenon(*args, status=0, warns=None, env=None, cwd=None, binary=TENON):
    """Runs the command and checks its exit status; `env` adds to the environment.

    `warns` is a text that every warning holds, and then there must be one; or a `maybe`.
    """
    command = [str(word) for word in (binary, *args)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
        cwd=cwd,
        timeout=600,
    )
    assert done.returncode == status, f"{' '.join(command)}\n{done.stderr[-4000:]}"
    check_warnings(done.stderr, warns)
    return done


def script(folder, source, name="program.py"):
    """Writes TVMScript to a file. A bare `def` becomes a prim func whose body is on line 3."""
    text = textwrap.dedent(source).lstrip("\n")
    path = Path(folder) / name
    path.write_text("@T.prim_func\n" + text if text.startswith("def ") else text)
    return path


def input_flags(inputs, folder):
    """Saves a list of arrays, or a dict of them by name, and gives the flags that pass them."""
    named = inputs.items() if isinstance(inputs, dict) else [("", array) for array in inputs]
    flags = []
    for index, (name, array) in enumerate(named):
        path = Path(folder) / f"input{index}.npy"
        np.save(path, array)
        flags += ["--input", f"{name}={path}" if name else path]
    return flags


def run(program, inputs, *args, outputs=1, pipeline=None, **options):
    """Runs a program and gives its outputs: the first few, or those in a list of names."""
    names = [""] * outputs if isinstance(outputs, int) else outputs
    with tempfile.TemporaryDirectory() as folder:
        flags = input_flags(inputs, folder) + (["-p", pipeline] if pipeline else [])
        paths = [Path(folder) / f"output{index}.npy" for index in range(len(names))]
        for name, path in zip(names, paths, strict=True):
            flags += ["--output", f"{name}={path}" if name else path]
        tenon("run", program, *flags, *args, **options)
        return [np.load(path) for path in paths]


def metrics(*args, **options):
    return json.loads(tenon(*args, "--json", **options).stdout)["metrics"]


def data(relative):
    """A path in the public data. Without TENON_DATA the test is skipped."""
    if not os.environ.get("TENON_DATA"):
        pytest.skip("TENON_DATA is not set")
    path = Path(os.environ["TENON_DATA"]) / relative
    assert path.exists(), f"{path} is missing"
    return path
