"""What was built against, named in or stored by a release goes on working."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import harness
import pytest
from public_names import public_names

RELEASES = sorted((Path(__file__).parent / "released").iterdir())
CURRENT = harness.ROOT / "sdk" / "include"
NEXT = harness.BUILD / "tests" / "abi" / "next"
MODEL = harness.ROOT / "examples" / "model" / "model.tflite"
RUN = ["--input", MODEL.with_name("input.npy")]
SCORES = "-126 -126 124 -128"

KERNELS = {"today": {}, "next": {"LD_LIBRARY_PATH": NEXT / "lib"}}
on_both_kernels = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def compile_source(source, output, *flags):
    compiler = ["c++", "-std=c++20"] if source.suffix == ".cpp" else ["cc", "-std=c11"]
    subprocess.run([*compiler, source, "-o", output, *flags], check=True)
    return output


@pytest.fixture(scope="module")
def built(release, tmp_path_factory):
    """The release's samples, from its own headers."""
    folder = tmp_path_factory.mktemp("samples")
    for source in (release / "samples").iterdir():
        flags = [f"-I{release}/include"]
        if source.stem == "host":
            flags += [f"-L{harness.BUILD}/lib", "-ltenon", f"-Wl,-rpath,{harness.BUILD}/lib"]
            compile_source(source, folder / "host", *flags)
        else:
            flags += ["-shared", "-fPIC", f"-Wl,--version-script={release}/exports.map"]
            compile_source(source, folder / f"{source.stem}.so", *flags)
    return folder


@on_both_kernels
def test_old_plugins_keep_the_rules_and_work_together(tmp_path, built, kernel):
    for library in built.glob("*.so"):
        assert "passed      manifest" in harness.tenon("check", library, env=kernel).stdout
    (tmp_path / "seven.old-importer").write_text("7\n")
    (tmp_path / "old.toml").write_text(
        f'extends = "host"\nplugin_paths = ["{built}"]\n[run]\nallocator = "old-allocator"\n'
        '[[pass]]\nuse = "old-pass"\nafter = "simplify"\n'
        '[[pass]]\nuse = "old-cpp-pass"\nafter = "flatten"\n'
    )
    old = ["-p", tmp_path / "old.toml"]
    assert SCORES in harness.tenon("run", MODEL, *RUN, *old, env=kernel).stdout
    arguments = [tmp_path / "seven.old-importer", *old]
    assert (
        "= 7" in harness.tenon("run", *arguments, "--set=run.device=old-device", env=kernel).stdout
    )
    harness.tenon(
        "build", *arguments, "--set=codegen.use=old-codegen", "-o", tmp_path / "out", env=kernel
    )
    assert (tmp_path / "out" / "functions.txt").read_text() == "main\n"


@on_both_kernels
def test_an_old_host_runs_a_model(built, kernel):
    assert "vertical" in harness.tenon(MODEL, binary=built / "host", env=kernel).stdout


def test_old_plugins_pass_a_new_kind_through(tmp_path, built):
    program = harness.script(
        tmp_path,
        """
        def main(A: T.Buffer((2, 4), "int32")):
            for i in range(2):
                T.novelty(T.address_of(A[i, 0]), 2 + 2)
        """,
    )
    passes = [f"--pass={name}" for name in ("flatten", "simplify", "old-cpp-pass", "old-pass")]
    arguments = ["opt", program, "--plugin-path", built, *passes, "--round-trip"]
    printed = harness.tenon(*arguments, env=KERNELS["next"]).stdout
    assert re.search(r"T.unroll\(2\):\s+T.novelty\(T.address_of\(A\w*\[i \* 4\]\), 4\)", printed)
    assert "T.novelty" in harness.tenon(*arguments, status=1).stderr


def test_a_plugin_of_the_next_level_is_refused_today_unless_built_for_today(tmp_path, release):
    source = (release / "samples" / "pass.c").read_text()
    asks = 'host->metric(call, (TenonStr)TENON_STR("answer"), host->answer(call));'
    last = "  return TENON_OK;"
    (tmp_path / "new.c").write_text(
        source.replace(last, f"#if TENON_ABI_LEVEL > 2\n{asks}\n#endif\n{last}")
    )
    flags = [f"-I{NEXT}/include", f"-I{CURRENT}", "-shared", "-fPIC"]
    library = compile_source(tmp_path / "new.c", tmp_path / "new.so", *flags)
    arguments = ["opt", MODEL, "--plugin-path", library, "--pass", "old-pass"]
    assert harness.metrics(*arguments, env=KERNELS["next"])["answer"] == 42
    refusal = harness.tenon(*arguments, status=1).stderr
    assert "new.so" in refusal and "needs ABI level 3, but this tenon offers level 2" in refusal
    compile_source(tmp_path / "new.c", library, *flags, "-DTENON_ABI_LEVEL=1")
    assert "answer" not in harness.metrics(*arguments)


def test_the_cpp_layer_still_builds_old_sources(release):
    for source in release.glob("*/*.cpp"):
        compile_source(source, "/dev/null", f"-I{CURRENT}", "-fsyntax-only")


def test_no_public_name_is_gone(release):
    """A name may move from one plugin to another."""
    owners, now = zip(*(line.split(": ", 1) for line in public_names()), strict=True)
    not_built = {"mpi", "nccl"} - set(owners)
    then = [line.split(": ", 1) for line in (release / "names.txt").read_text().splitlines()]
    assert [name for owner, name in then if name not in now and owner not in not_built] == []


@on_both_kernels
def test_what_was_stored_still_opens(tmp_path, release, kernel):
    with tarfile.open(release / "stored.tar.gz") as stored:
        stored.extractall(tmp_path)
    for arguments in (
        [MODEL, "-p", tmp_path / "pipeline.toml"],
        [tmp_path / "imported.py"],
        [tmp_path / "planned.py", "-p", "interpret"],
        [tmp_path / "artifact"],
    ):
        assert SCORES in harness.tenon("run", *arguments, *RUN, env=kernel).stdout


def differences(release, include, folder):
    """What the headers in `include` change at the release's level; empty if nothing."""
    if not shutil.which("abidiff"):
        pytest.skip("abidiff is not installed")
    headers = sorted((release / "include" / "tenon").glob("*.h"))
    includes = "".join(f"#include <tenon/{header.name}>\n" for header in headers)
    text = "".join(header.read_text() for header in headers)
    # abidiff sees only the types that an exported function reaches, and no constants.
    types = re.findall(
        r"^\} (Tenon\w+);|^typedef \w+\*? (Tenon\w+);|^struct (Tenon\w+) \{", text, re.M
    )
    functions = [
        f"__typeof__({name})" for name in re.findall(r"^TENON_EXPORT .*?(tenon_\w+)\(", text, re.M)
    ]
    uses = ["".join(name) for name in types] + functions
    probe = includes + "".join(f"void probe{n}({use}* p) {{}}\n" for n, use in enumerate(uses))
    (folder / "probe.c").write_text(probe)
    kinds = re.findall(
        r"^TENON_\w+\((\w+),", (release / "include/tenon/kinds.def").read_text(), re.M
    )
    numbers = re.findall(r"\b(TENON_[A-Z_]+) = ", text) + [f"TENON_KIND_{kind}" for kind in kinds]
    prints = [f'printf("{name} %d\\n", {name});' for name in numbers]
    prints += [f"puts({name});" for name in re.findall(r'^#define (\w+) "', text, re.M)]
    (folder / "values.c").write_text(
        f"#include <stdio.h>\n{includes}int main() {{ {' '.join(prints)} }}"
    )
    values = []
    for name, path in (("old", release / "include"), ("new", include)):
        flags = [f"-I{path}", f"-I{CURRENT}", f"-DTENON_ABI_LEVEL={release.name}"]
        compile_source(folder / "probe.c", folder / f"{name}.so", *flags, "-g", "-shared", "-fPIC")
        values.append(
            set(
                subprocess.check_output(
                    compile_source(folder / "values.c", folder / name, *flags), text=True
                ).splitlines()
            )
        )
    done = subprocess.run(
        ["abidiff", "--harmless", folder / "old.so", folder / "new.so"],
        capture_output=True,
        text=True,
    )
    return (done.stdout or done.stderr if done.returncode != 0 else "") + " ".join(
        values[0] - values[1]
    )


@pytest.mark.parametrize("include", [CURRENT, NEXT / "include"], ids=["today", "next"])
def test_the_abi_is_as_released(tmp_path, release, include):
    assert differences(release, include, tmp_path) == ""


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("plugin.h", "} TenonHost;", "void (*ungated)(void);\n} TenonHost;"),
        ("ir.h", "uint32_t line;\n  uint32_t column;", "uint32_t column;\n  uint32_t line;"),
        ("pass.h", "TenonNode module, TenonNode* result", "TenonNode* result, TenonNode module"),
        ("host.h", "tenon_instance_run(TenonInstance* instance", "tenon_instance_run(int instance"),
        ("base.h", "TENON_FAULT = 3", "TENON_FAULT = 4"),
        ("pass.h", "tenon.pass/1", "tenon.pass/2"),
        ("kinds.def", "TENON_KIND(Seq,", 'TENON_KIND(New, "", "", "", "", "", )\nTENON_KIND(Seq,'),
    ],
)
def test_a_canary_is_caught(tmp_path, release, header, old, new):
    path = shutil.copytree(CURRENT, tmp_path / "include") / "tenon" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert differences(release, tmp_path / "include", tmp_path) != ""
