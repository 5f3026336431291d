"""The SDK's crate rewrites trees, serves as a packer, and lays its structs out as C does."""

import shutil
from pathlib import Path

import harness
import numpy as np
import pytest
from building import INCLUDE, command, need

PROGRAM = """
    def main(X: T.Buffer((3, 4), "int32"), Y: T.Buffer((3, 4), "int32")):
        for i in range(3):
            Row = T.decl_buffer((4,), "int32")
            for j in range(4):
                twice: T.int32 = X[i, j] * 2
                Row[j] = twice + i
            for j in range(4):
                Y[i, j] = Row[3 - j]
        for k in range(X[0, 1]):
            Y[0, 0] = Y[0, 0] + 100
    """


@pytest.fixture(scope="module")
def crab(tmp_path_factory):
    need("cargo")
    folder = tmp_path_factory.mktemp("rust")
    harness.tenon("new", "crab", "--lang", "rust", cwd=folder)
    shutil.copy(Path(__file__).with_name("rust_plugin.rs"), folder / "crab" / "src" / "lib.rs")
    command("cargo", "build", "--offline", cwd=folder / "crab")
    return ["--plugin-path", folder / "crab" / "target" / "debug"]


def test_it_unrolls_loops_that_bind_names_and_remarks_on_the_rest(crab, tmp_path):
    program = harness.script(tmp_path, PROGRAM)
    done = harness.tenon("opt", program, *crab, "--pass", "crab-unroll", "--remarks")
    assert done.stdout.count("for ") == 1
    assert "program.py:10:" in done.stderr and "not constant" in done.stderr
    (tmp_path / "unrolled.py").write_text(done.stdout)
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    expected = x[:, ::-1] * 2 + np.arange(3)[:, None]
    expected[0, 0] += 100
    np.testing.assert_array_equal(harness.run(tmp_path / "unrolled.py", [x])[0], expected)


def test_it_serves_as_the_packer(crab, tmp_path):
    (tmp_path / "two.csv").write_text("id,lower,upper,size\na,0,1,64\nb,1,2,32\n")
    (tmp_path / "crab.toml").write_text('extends = "pack"\n[services]\n"tenon.packer/1" = "crab"\n')
    arguments = ["build", tmp_path / "two.csv", *crab, "-o", tmp_path / "out"]
    assert harness.metrics(*arguments)["pack.height"] == 64
    assert harness.metrics(*arguments, "-p", tmp_path / "crab.toml")["pack.height"] == 96


def test_its_structs_have_the_sizes_of_the_headers(crab, tmp_path):
    program = harness.script(tmp_path, PROGRAM)
    figures = harness.metrics("opt", program, *crab, "--pass", "crab-measure")
    sizes = {name: int(size) for name, size in figures.items() if name[0].isupper()}
    assert len(sizes) == 22
    headers = ["device", "importer", "kind_services", "packer"]
    lines = [f"#include <tenon/{name}.h>" for name in headers] + ["#define TenonTensor DLTensor"]
    lines += [f'_Static_assert(sizeof(Tenon{name}) == {sizes[name]}, "");' for name in sizes]
    (tmp_path / "sizes.c").write_text("\n".join(lines) + "\n")
    command("cc", "-fsyntax-only", f"-I{INCLUDE}", tmp_path / "sizes.c")
