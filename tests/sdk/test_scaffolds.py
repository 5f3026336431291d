"""`tenon new` makes plugins that build, keep the rules and run."""

import shutil
import textwrap

import harness
import numpy as np
import pytest
from building import EXPORTS, INCLUDE, MODEL, PICTURE, SCORES, build_scaffold, command, need
from tflite_models import ModelWriter


def check_softsign(folder, pipeline):
    """As a custom operator of a model, and in a script with a symbolic extent."""
    x = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)
    model = ModelWriter()
    source = model.input(x.shape, np.float32)
    model.custom_operator("Softsign", [source], [model.tensor(x.shape, np.float32)])
    text = """
        from tvm.script import relax as R

        @R.function
        def main(x: R.Tensor(("n", 3, 5), "float32")):
            return R.my_first.softsign(x)
        """
    (folder / "open.py").write_text(textwrap.dedent(text))
    for program in (model.write(folder / "custom.tflite"), folder / "open.py"):
        (y,) = harness.run(program, [x], pipeline=pipeline)
        np.testing.assert_array_equal(y, x / (1 + abs(x)))
    (folder / "whole.py").write_text(textwrap.dedent(text).replace("float32", "int32"))
    said = harness.tenon("opt", folder / "whole.py", "-p", pipeline, status=1).stderr
    assert "whole.py:6:" in said and "float32" in said


@pytest.mark.parametrize(
    "kind", ["pass", "codegen", "allocator", "importer", "device", "isa", "operator"]
)
@pytest.mark.parametrize("language", ["c", "cpp", "rust"])
def test_a_scaffold_passes_its_own_test(tmp_path, language, kind):
    folder = tmp_path / "a b é"
    folder.mkdir()
    project = build_scaffold(folder, "my-first", language, kind)
    assert not any("PLUGIN_" in path.read_text() for path in project.glob("*.*"))
    if kind == "operator":
        check_softsign(tmp_path, project / "pipeline.toml")
    if kind in ("pass", "allocator", "isa"):
        done = harness.tenon("run", MODEL, "-p", project / "pipeline.toml", "--input", PICTURE)
        assert SCORES in done.stdout
    if (language, kind) == ("cpp", "pass"):
        assert len((project / "plugin.cpp").read_text().splitlines()) < 40


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("../up", 2, "a name is"),
        ("it's", 2, "a name is"),
        ("9lives", 2, "a name is"),
        ("simplify", 1, "already uses"),
        ("taken", 1, "already exists"),
    ],
)
def test_a_bad_name_makes_nothing(tmp_path, name, status, cause):
    (tmp_path / "taken").mkdir()
    assert cause in harness.tenon("new", name, cwd=tmp_path, status=status).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]


def test_plugins_from_four_toolchains_work_in_one_process(tmp_path):
    need("cargo")
    plugins = tmp_path / "plugins"
    plugins.mkdir()
    compilers = {
        "gnu": ["g++"],
        "llvm": ["clang++-19", "-stdlib=libc++"],
        "static": ["g++", "-static-libstdc++", "-static-libgcc"],
    }
    # Each one does its work, or throws if it is told to.
    throws = 'if (longest < 0) throw Error("no loop is that short");\n  return rewrite('
    for name, compiler in compilers.items():
        harness.tenon("new", name, cwd=tmp_path)
        source = tmp_path / name / "plugin.cpp"
        source.write_text(source.read_text().replace("return rewrite(", throws))
        flags = ["-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", EXPORTS, f"-I{INCLUDE}"]
        command(*compiler, *flags, source, "-o", plugins / f"{name}.so")
    harness.tenon("new", "rust", "--lang", "rust", cwd=tmp_path)
    command("cargo", "build", "--offline", cwd=tmp_path / "rust")
    shutil.copy(tmp_path / "rust" / "target" / "debug" / "librust.so", plugins)
    names = [*compilers, "rust"]
    loops = "".join(
        f"    for i in range({count}):\n        A[i] = i\n" for count in (2, 3, 4, 5, 6)
    )
    program = harness.script(tmp_path, f'def main(A: T.Buffer((6,), "int32")):\n{loops}')
    flags = ["--plugin-path", plugins, "--dump-after", "all"]
    for longest, name in enumerate(names, 2):
        flags += ["--pass", name, "--set", f"{name}.longest={longest}"]
    for is_stripped in (False, True):
        if is_stripped:
            command(shutil.which("strip"), *plugins.iterdir())
        dumps = harness.tenon("opt", program, *flags).stderr.split("# after")[1:]
        assert [dump.count("T.unroll") for dump in dumps] == [0, 1, 2, 3, 4]
        for name in compilers:
            done = harness.tenon("opt", program, *flags, "--set", f"{name}.longest=-1", status=1)
            assert "no loop is that short" in done.stderr


def test_a_pipelines_generator_replaces_the_targets_unless_it_is_a_supplement(tmp_path):
    harness.tenon("new", "lister", "--lang", "c", "--kind", "codegen", cwd=tmp_path)
    project = tmp_path / "lister"
    (project / "build").mkdir()
    source = (project / "plugin.c").read_text()
    alone = source.replace("provides = ['supplement']", "")
    for name, text, level in [("beside", source, 2), ("alone", alone, 2), ("older", alone, 1)]:
        (project / "plugin.c").write_text(text)
        flags = ["-shared", "-fPIC", f"-I{INCLUDE}", f"-DTENON_ABI_LEVEL={level}"]
        command("cc", *flags, "plugin.c", "-o", "build/lister.so", cwd=project)
        harness.tenon("build", "example.py", "-p", "pipeline.toml", "-o", name, cwd=project)
        assert (project / name / "functions.txt").exists()
        assert (project / name / "model.c").exists() == (name != "alone")
