"""Builds plugins and projects as their authors would."""

import os
import shutil
import subprocess

import harness
import pytest

INCLUDE = harness.ROOT / "sdk" / "include"
EXPORTS = f"-Wl,--version-script={harness.ROOT}/sdk/cmake/exports.map"
MODEL = harness.ROOT / "examples" / "model" / "model.tflite"
PICTURE = MODEL.with_name("input.npy")
SCORES = "-126 -126 124 -128"


def command(*words, cwd=None, env=None, status=0):
    """Gives what it printed."""
    done = subprocess.run(
        [str(word) for word in words],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, f"{words}\n{done.stdout[-4000:]}"
    return done.stdout


def need(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")


def build_scaffold(folder, name, language, kind="pass", tenon=harness.TENON):
    """Makes it, builds it and runs its own test, by the commands in its README."""
    harness.tenon("new", name, "--lang", language, "--kind", kind, cwd=folder, binary=tenon)
    project = folder / name
    if language == "rust":
        need("cargo")
    steps = (project / "README.md").read_text().split("```sh\n")[1].split("```")[0]
    flags = "-Wall -Wextra -Werror"
    env = {"CARGO_NET_OFFLINE": "true", "RUSTFLAGS": "-D warnings"}
    env["PATH"] = f"/usr/bin:{os.environ['PATH']}"  # Debian's Rust is the oldest that must work
    command("sh", "-ec", steps, cwd=project, env={**env, "CFLAGS": flags, "CXXFLAGS": flags})
    return project
