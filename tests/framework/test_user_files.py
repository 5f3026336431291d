"""No command replaces or removes an input, or a file that no build wrote; modes are kept."""

import json
import os
import shutil
import stat
import subprocess
import tarfile
import tempfile

import harness
import numpy as np
import pytest
from probing import MODEL, PICTURE, PROBE, X, add_one

HELPER = "int helper(void) { return 1; }\n"


def snapshot(folder):
    """Each entry with its mode, and its bytes or what it links to."""

    def state(path):
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return path.lstat().st_mode, held

    return {str(path.relative_to(folder)): state(path) for path in folder.rglob("*")}


def refused(folder, *args):
    """Runs in the folder, checks that all there stays as it was, and gives the message."""
    before = snapshot(folder)
    message = harness.tenon(*args, cwd=folder, status=1).stderr
    assert snapshot(folder) == before
    return message


def build(folder, *flags, out="out", warns=None):
    return harness.tenon("build", MODEL, "-p", "mcu", "-o", out, *flags, cwd=folder, warns=warns)


@pytest.fixture
def project(tmp_path):
    """A folder with one input of each sort, and the command that reads them all."""
    shutil.copy(MODEL, tmp_path / "m.tflite")
    shutil.copy(PICTURE, tmp_path / "x.npy")
    (tmp_path / "helper.c").write_text(HELPER)
    (tmp_path / "flags.txt").write_text("-O1")
    (tmp_path / "notes.txt").write_text("for a stranger's pass")
    (tmp_path / "base.toml").write_text("extends = 'mcu'\n[codegen]\nsources = ['helper.c']")
    step = "[[pass]]\nuse = 'echo'\nafter = 'plan-pools'\nfile = 'notes.txt'"
    (tmp_path / "top.toml").write_text(f"extends = 'base.toml'\n{step}")
    shutil.copytree(PROBE, tmp_path / "vendor")
    flags = ["-p", "top.toml", "--plugin-path", "vendor", "--set", "host.flags=@flags.txt"]
    return ["run", "m.tflite", "--input", "x.npy", *flags]


WRITERS = ["--output={}", "--report={}", "--set=best-fit.trace={}", "--set=echo.log={}"]
INPUTS = [
    "m.tflite",
    "x.npy",
    "top.toml",
    "base.toml",
    "helper.c",
    "flags.txt",
    "notes.txt",
    "vendor/probe.so",
]


def test_the_project_runs(tmp_path, project):
    outputs = [writer.format(f"out{index}") for index, writer in enumerate(WRITERS)]
    assert not harness.tenon(*project, *outputs, cwd=tmp_path).stderr
    assert np.load(tmp_path / "out0").tolist() == [[-126, -126, 124, -128]]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("name", INPUTS)
def test_no_writer_takes_an_input_under_any_name(tmp_path, project, writer, name):
    (tmp_path / "soft").symlink_to(name)
    (tmp_path / "hard").hardlink_to(tmp_path / name)
    for path in (name, "soft", "hard", f"vendor/../{name}"):
        message = refused(tmp_path, *project, writer.format(path), "--timings")
        assert "would overwrite this input" in message and " ms " not in message


@pytest.mark.parametrize("writer", WRITERS[:3])
@pytest.mark.parametrize("name", ["manifest.json", "model.c"])
def test_the_files_of_a_folder_that_is_run_are_inputs(tmp_path, writer, name):
    build(tmp_path)
    message = refused(tmp_path, "run", "out", "--input", PICTURE, writer.format(f"out/{name}"))
    assert "would overwrite this input" in message


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [("--output=means={}", WRITERS[0])]
    + [(a, b) for index, a in enumerate(WRITERS) for b in WRITERS[index + 1 :]],
)
def test_two_outputs_with_one_path(tmp_path, project, first, second, exists):
    (tmp_path / "here").symlink_to(".")
    if exists:
        (tmp_path / "y").touch()
    message = refused(tmp_path, *project, first.format("y"), second.format("here/y"), "--timings")
    assert "would both" in message and " ms " not in message


@pytest.mark.parametrize("report", ["out", "out/", "out/model.c", "out/manifest.json"])
def test_a_report_is_not_a_file_of_the_artifact(tmp_path, report):
    assert "would both" in refused(tmp_path, "build", MODEL, "-o", "out", "--report", report)


def test_devices_and_standard_output_are_written_in_place(tmp_path):
    args = ["run", add_one(tmp_path), "-p", "interpret", *harness.input_flags([X], tmp_path)]
    harness.tenon(*args, "--output", "/dev/null", "--report", "/dev/null")
    with tempfile.TemporaryFile() as file:
        subprocess.run([harness.TENON, *args, "--output", "/dev/stdout"], stdout=file, check=True)
        np.testing.assert_array_equal(np.load(file), X + 1)


@pytest.mark.parametrize("writer", WRITERS[:3])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_output_keeps_its_mode_and_its_link(tmp_path, project, writer, mode):
    target = tmp_path / "vendor" / "result"
    target.touch()
    target.chmod(mode)
    (tmp_path / "link").symlink_to(target)
    harness.tenon(*project, writer.format("link"), cwd=tmp_path)
    assert (tmp_path / "link").is_symlink() and target.read_bytes()
    assert stat.S_IMODE(target.stat().st_mode) == mode


@pytest.mark.parametrize("writer", WRITERS[:3])
def test_a_link_that_leads_nowhere_stays(tmp_path, project, writer):
    (tmp_path / "link").symlink_to("absent")
    assert "cannot write" in refused(tmp_path, *project, writer.format("link"))
    assert "leads nowhere" in refused(tmp_path, "build", MODEL, "-o", "link")
    assert "already exists" in refused(tmp_path, "new", "link")


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_rebuild_keeps_modes(tmp_path, is_shared):
    build(tmp_path)
    if is_shared:
        (tmp_path / "out" / "main.c").touch()
    modes = {".": 0o750, "model.c": 0o600, "manifest.json": 0o664, "zephyr": 0o700}
    for name, mode in modes.items():
        (tmp_path / "out" / name).chmod(mode)
    before = snapshot(tmp_path)
    build(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("model.c", "int mine;"),
        ("model.cmake", ""),
        ("test", "a file where a folder is needed"),
        ("manifest.json", '{\n  // an extension\n  "name": "mine"\n}'),
        ("manifest.json", '{"format": 1, "files": ["notes.txt"]}'),
        ("manifest.json", '{"format": 2, "files": ["notes.txt"], "params": []}'),
    ],
)
def test_a_build_refuses_a_file_that_no_build_wrote(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "notes.txt").write_text("mine")
    assert f"{name}: error" in refused(tmp_path, "build", MODEL, "-p", "mcu", "-o", ".")


def test_a_link_in_the_place_of_a_built_file_is_the_users(tmp_path):
    build(tmp_path)
    (tmp_path / "mine.c").write_text(HELPER)
    (tmp_path / "out" / "model.c").unlink()
    (tmp_path / "out" / "model.c").symlink_to("../mine.c")
    assert "not tenon's" in refused(tmp_path, "build", MODEL, "-p", "mcu", "-o", "out")
    build(tmp_path, "--set", "c.prefix=other")
    assert (tmp_path / "out" / "model.c").is_symlink()


@pytest.mark.parametrize("named", ["out/helper.c", "link/helper.c", "helper.c"])
def test_a_source_in_the_folder_is_used_and_never_touched(tmp_path, named):
    source = tmp_path / "out" / "helper.c"
    source.parent.mkdir()
    (tmp_path / "link").symlink_to("out")
    for path in (source, tmp_path / "helper.c"):
        path.write_text(HELPER)
    inode = source.stat().st_ino
    for _ in range(2):
        build(tmp_path, "--set", f"c.sources={named}")
    harness.tenon("build", "out", "-o", "out", "--precompile", cwd=tmp_path)
    assert "helper.c" in json.loads((tmp_path / "out/manifest.json").read_text())["files"]
    (tmp_path / "helper.c").write_text("int another;")
    refused(tmp_path, "build", MODEL, "-o", "out", "--set", "c.sources=helper.c")
    build(tmp_path)
    assert source.read_text() == HELPER and source.stat().st_ino == inode


def test_a_copy_of_a_source_is_the_builds(tmp_path):
    for text in ("int first;", HELPER):
        (tmp_path / "helper.c").write_text(text)
        build(tmp_path, "--set", "c.sources=helper.c")
        assert (tmp_path / "out" / "helper.c").read_text() == text
    build(tmp_path)
    assert not (tmp_path / "out" / "helper.c").exists()


def test_a_built_file_that_an_option_reads_is_spared(tmp_path):
    harness.tenon("build", MODEL, "-p", "pack", "-o", "out", cwd=tmp_path)
    build(tmp_path, "--set", "record-answers.reference=out/model.tflite")
    assert (tmp_path / "out" / "model.tflite").exists()


@pytest.fixture
def released(tmp_path):
    """A folder of the first release, whose manifest also lists a source."""
    with tarfile.open(harness.ROOT / "tests/abi/released/1/stored.tar.gz") as stored:
        stored.extractall(tmp_path)
    out = (tmp_path / "artifact").rename(tmp_path / "out")
    (out / "helper.c").write_text(HELPER)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["files"].append("helper.c")
    (out / "manifest.json").write_text(json.dumps(manifest))
    return out


@pytest.mark.parametrize("first", [None, ["out"], [MODEL, "--set=c.sources=helper.c"]])
def test_a_released_folder_is_rebuilt_and_keeps_the_source_that_it_lists(tmp_path, released, first):
    (tmp_path / "helper.c").write_text(HELPER)
    if first:
        harness.tenon("build", *first, "-o", "out", cwd=tmp_path)
    for _ in range(2):
        assert not build(tmp_path).stderr
        assert (released / "helper.c").read_text() == HELPER
        assert not list(released.rglob("stripes*"))


def test_what_may_be_a_source_in_a_released_folder_is_copied_first(tmp_path, released):
    (tmp_path / "helper.c").write_text(HELPER)
    build(tmp_path, "--set", "c.sources=helper.c")
    (tmp_path / "helper.c").write_text("int newer;")
    build(tmp_path, "--set", "c.sources=helper.c", warns="helper.c.orig")
    assert (released / "helper.c").read_text() == "int newer;"
    assert (released / "helper.c.orig").read_text() == HELPER
