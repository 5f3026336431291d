"""The cache never gives code that the compiler would not give now, and still saves its work."""

import json
import os
import shutil
import time

import harness
import numpy as np
import pytest
from c_tools import COMPILERS, shell

PROGRAM = """
    def main(Y: T.Buffer((1,), "int32")):
        Y[0] = T.call_extern("int32", "gain")
"""
FROM_HEADER = '#include "gain.h"\nint gain(void) { return GAIN; }'
FROM_MACRO = "int gain(void) { return GAIN; }"


class Project:
    """A program whose result is what the C function `gain` gives."""

    def __init__(self, folder, compiler):
        self.folder, self.flags = folder / "a project", []
        self.env = {"TENON_CACHE": folder / "cache", "CC": compiler, "TMPDIR": folder / "t mp"}
        for path in (self.folder, self.env["TMPDIR"]):
            path.mkdir()
        self.program = harness.script(self.folder, PROGRAM)
        self.write("gain.c", FROM_HEADER)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def header(self, name, gain):
        return self.write(name, f"#define GAIN {gain}\n")

    def script(self, name, body):
        path = self.write(name, f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def binary(self, name, gain, archiver="rcs"):
        """An object or an archive that defines `gain`, in the stead of the source."""
        self.write("gain.c", "int unused;")
        source = self.write("closed.c", FROM_MACRO)
        target = self.folder / name
        target.parent.mkdir(exist_ok=True)
        compiled = target.with_suffix(".o")
        shell("cc", "-c", "-fPIC", f"-DGAIN={gain}", source, "-o", compiled)
        if target.suffix == ".a" and not (archiver == "rcsT" and target.exists()):
            shell("ar", archiver, target, compiled)

    def run(self, cwd="."):
        """Gives the result, and whether it came from the cache."""
        time.sleep(0.02)  # a file as new as the compiler's start is not trusted
        flags = [
            f"--set=c.sources={self.folder}/gain.c",
            f"--set=host.flags={json.dumps(self.flags)}",
        ]
        args = ["run", self.program, "-p", "mcu", "--output", "y.npy", *flags]
        hit = harness.metrics(*args, env=self.env, cwd=self.folder / cwd)["host.cache_hit"]
        return np.load(self.folder / cwd / "y.npy").item(), bool(hit)

    def gives(self, gain):
        """Checks that the next run compiles, and the one after does not."""
        assert [self.run(), self.run()] == [(gain, False), (gain, True)]


@pytest.fixture(params=COMPILERS)
def project(request, tmp_path):
    return Project(tmp_path, request.param)


@pytest.mark.parametrize("flags", [["-Iin c#"], ["-isystem", "in c#"], ["-iquote", "in c#"]])
def test_a_header_that_keeps_its_size_and_date(project, flags):
    project.flags = [*flags, "-I."]
    project.write("in c#/gain.h", '#include "deep/value.h"')
    path = project.header("in c#/deep/value.h", 2)
    project.gives(2)
    before = path.stat()
    project.header("in c#/deep/value.h", 5)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.gives(5)


def test_a_forced_header(project):
    project.write("gain.c", FROM_MACRO)
    project.flags = ["-includeforced.h"]
    for gain in (2, 3):
        project.header("forced.h", gain)
        project.gives(gain)


def test_a_new_header_that_is_found_first(project):
    project.flags = ["-Iabsent", "-Iempty", "-Ilast"]
    project.write("gain.c", f'#define NAME "gain.h"\n#include NAME\n{FROM_MACRO}')
    (project.folder / "empty").mkdir()
    for gain, folder in enumerate(["last", "empty", "absent"]):
        project.header(f"{folder}/gain.h", gain)
        project.gives(gain)


def test_a_new_header_beside_the_one_that_includes_it(project):
    project.flags = ["-Iinclude"]
    project.write("gain.c", FROM_HEADER.replace("gain.h", "deep/outer.h"))
    project.write("include/deep/outer.h", '#include "gain.h"')
    for gain, folder in enumerate(["include", "include/deep"]):
        project.header(f"{folder}/gain.h", gain)
        project.gives(gain)


def test_a_header_that_was_sought_in_vain(project):
    project.flags = ["-I."]
    optional = "#if __has_include(<gain.h>)\n#include <gain.h>\n#else\n#define GAIN 1\n#endif\n"
    project.write("gain.c", optional + FROM_MACRO)
    project.gives(1)
    project.header("gain.h", 2)
    project.gives(2)


def test_relative_flags_in_another_folder(project):
    project.flags = ["-I."]
    project.header("gain.h", 1)
    project.header("other/gain.h", 2)
    assert [project.run()[0], project.run("other")[0], project.run()[0]] == [1, 2, 1]


@pytest.mark.parametrize(
    "linker", [name for name in ("bfd", "gold", "lld") if shutil.which(f"ld.{name}")]
)
@pytest.mark.parametrize(
    ("name", "flags"),
    [("gain.o", ["gain.o"]), ("my lib/libgain.a", ["-Lmy lib", "-lgain"])],
)
def test_what_is_linked(project, linker, name, flags):
    project.flags = [f"-fuse-ld={linker}", *flags]
    for gain in (2, 3):
        project.binary(name, gain)
        project.gives(gain)


def test_a_new_library_that_is_found_first(project):
    project.flags = ["-Lfirst", "-Wl,-L,second", "-lgain"]
    for gain, folder in enumerate(["second", "first"]):
        project.binary(f"{folder}/libgain.a", gain)
        project.gives(gain)


def test_nested_response_files(project):
    project.write("gain.c", FROM_MACRO)
    project.flags = ["@outer"]
    project.write("outer", "-O1 '@the inner'")
    for gain in (2, 3):
        project.write("the inner", f"-DGAIN={gain}")
        project.gives(gain)


@pytest.mark.parametrize("variable", ["CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH"])
def test_the_environment(project, variable):
    for gain in (2, 3):
        if variable == "LIBRARY_PATH":
            project.flags = ["-lgain"]
            project.binary(f"{gain}/libgain.a", gain)
        else:
            project.header(f"{gain}/gain.h", gain)
    for gain in (2, 3):
        project.env[variable] = project.folder / str(gain)
        project.gives(gain)


def test_what_a_wrapper_starts_and_mentions(project):
    project.write("gain.c", FROM_MACRO)
    compiler = project.env["CC"]
    inner = project.script("inner", f'exec {compiler} -DGAIN="$WANTED" "$@"')
    project.env["CC"] = project.script("outer", f'exec "{inner}" -DNOTE="${{WANTED}}" "$@"')
    for gain in (2, 3):
        project.env["WANTED"] = gain
        project.gives(gain)
    project.script("inner", f'exec {compiler} -DGAIN=4 "$@"')
    project.gives(4)


def test_a_header_that_changes_while_the_compiler_runs(project):
    project.flags = ["-I."]
    project.header("gain.h", 2)
    edit = "grep -q 3 gain.h || echo '#define GAIN 3' > gain.h"
    project.env["CC"] = project.script("slow", f'{project.env["CC"]} "$@" || exit\n{edit}')
    assert project.run() == (2, False)
    project.gives(3)


def test_what_no_tool_reports_is_not_cached(project):
    project.flags = ["libthin.a"]
    for gain in (2, 3):
        project.binary("libthin.a", gain, "rcsT")
        assert project.run() == (gain, False)
    project.flags = []
    data = r'__asm__(".pushsection .rodata\ndata: .incbin \"data.bin\"\n.popsection");'
    hidden = '__attribute__((visibility("hidden"))) extern const char data[];'
    project.write("gain.c", f"{data}\n{hidden}\nint gain(void) {{ return data[0]; }}")
    for gain in (4, 5):
        project.write("data.bin", chr(gain))
        assert project.run() == (gain, False)


def test_a_compiler_that_cannot_report_still_compiles(project):
    refusal = 'case "$*" in *--dependency-file*) exit 1;; esac'
    project.env["CC"] = project.script("old", f'{refusal}\nexec {project.env["CC"]} "$@"')
    project.flags = ["-I."]
    for gain in (2, 3):
        project.header("gain.h", gain)
        assert project.run() == (gain, False)
