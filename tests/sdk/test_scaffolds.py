"""`tenon new` makes plugins that build, keep the rules and run."""

import shutil

import harness
import pytest
from building import EXPORTS, INCLUDE, MODEL, PICTURE, SCORES, build_scaffold, command, need


@pytest.mark.parametrize("kind", ["pass", "codegen", "allocator", "importer", "device"])
@pytest.mark.parametrize("language", ["c", "cpp", "rust"])
def test_a_scaffold_passes_its_own_test(tmp_path, language, kind):
    folder = tmp_path / "a b é"
    folder.mkdir()
    project = build_scaffold(folder, "my-first", language, kind)
    assert not any("PLUGIN_" in path.read_text() for path in project.glob("*.*"))
    if kind in ("pass", "allocator"):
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
    need("rustc")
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
    flags = ["--edition=2021", "--crate-type=cdylib", "-o", plugins / "rust.so"]
    command("rustc", *flags, tmp_path / "rust" / "src" / "lib.rs")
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
