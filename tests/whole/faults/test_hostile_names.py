"""No name in a model, a script or a pipeline becomes code, or part of a command."""

import json
import re
import subprocess

import harness
import numpy as np
import pytest
import tflite_models

# Each way out of a string, a comment or a line is followed by @, which no valid C holds.
WAYS_OUT = ['"', "'", "*/", "\n", "\r", "\\\n", '\\"', '??/"', "*??/\n/", "*\\\n/", "%s%n", "{}"]
NAME = "-" + "".join(f"{way}@" for way in WAYS_OUT) + "$(touch ran)`touch ran`é\\"
TEXT = json.dumps(NAME, ensure_ascii=False)
FILE = NAME.replace("/", "")
X = np.arange(4, dtype=np.float32)

SCRIPT = f"""
@T.prim_func
def main(x: T.handle, y: T.handle, k: T.Annotated[T.int32, {{"label": {TEXT}}}]):
    T.func_attr({{"global_symbol": {TEXT}}})
    X = T.match_buffer(x, (4,), "float32")
    Y = T.match_buffer(y, (4,), "float32")
    assert k > 0, {TEXT}
    for i in LOOP:
        with T.block({TEXT}):
            j = T.axis.spatial(4, i)
            Y[j] = X[j] + T.Cast("float32", k)
"""
GPU_LOOP = 'T.thread_binding(4, thread="threadIdx.x")'


def script(folder, loop="range(4)"):
    return harness.script(folder, SCRIPT.replace("LOOP", loop), FILE + ".py")


def model(folder):
    writer = tflite_models.ModelWriter()
    x = writer.input([4], np.float32, name=NAME)
    hidden, y = (writer.tensor([4], np.float32, name=NAME + end) for end in "hy")
    weights = writer.constant(X)
    writer.graph.tensors[weights].name = writer.graph.name = NAME + "w"
    writer.operator("ADD", [x, weights], [hidden])
    writer.operator("MUL", [hidden, hidden], [y])
    writer.graph.outputs.append(y)
    return writer.write(folder / (FILE + ".tflite"))


def pools(folder, **keys):
    fields = "".join(f"{key} = {value}\n" for key, value in keys.items())
    (folder / "p.toml").write_text(f'extends = "mcu"\n[[info.pools]]\n{fields}')
    return folder / "p.toml"


def assert_only_text(folder):
    """Has the C preprocessor remove comments, and looks outside the strings that are left."""
    sources = [path for path in folder.iterdir() if path.suffix in (".c", ".h", ".cu", ".hip")]
    assert len(sources) == 2
    for path in sources:
        text = re.sub(r"^ *#\s*(include|if|el|endif|error).*", "", path.read_text(), flags=re.M)
        for flags in ([], ["-trigraphs"]):
            command = ["cc", "-E", "-P", "-dD", "-w", *flags, "-xc", "-"]
            code = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
            assert "@" not in re.sub(r'"(\\.|[^"\\\n])*"', "", code.stdout)


@pytest.mark.parametrize("pipeline", ["host", "mcu"])
def test_in_c(tmp_path, pipeline):
    pipeline = pools(tmp_path, name=TEXT) if pipeline == "mcu" else pipeline
    out = tmp_path / FILE
    for program, inputs, expected in [
        (model(tmp_path), [X], 4 * X * X),
        (script(tmp_path), [X, np.int32(2)], X + 2),
    ]:
        harness.tenon("build", program, "-p", pipeline, "-o", out)
        assert_only_text(out)
        assert harness.run(out, inputs, cwd=tmp_path)[0].tolist() == expected.tolist()
    flags = harness.input_flags([X, np.int32(0)], tmp_path)
    assert NAME.replace("\r", "\n") in harness.tenon("run", out, *flags, status=1).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("language", ["cuda", "hip"])
def test_in_cuda(tmp_path, language):
    flags = ["-p", "cuda", "--set", f"cuda.language={language}", "-o", tmp_path / "out"]
    harness.tenon("build", script(tmp_path, GPU_LOOP), *flags)
    assert_only_text(tmp_path / "out")


def test_a_source_file_is_no_flag_and_no_command(tmp_path):
    source = tmp_path / (FILE + ".c")
    source.write_text("float twice(float x) { return 2 * x; }")
    program = harness.script(
        tmp_path,
        """
        def main(X: T.Buffer((4,), "float32"), Y: T.Buffer((1,), "float32")):
            Y[0] = T.call_extern("float32", "twice", X[3])
        """,
    )
    setting = f"c.sources=[{json.dumps(source.name)}]"
    assert harness.run(program, [X], "--set", setting, cwd=tmp_path)[0].tolist() == [6]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("pipeline", "loop"), [("host", "range(4)"), ("cuda", GPU_LOOP)])
def test_what_must_be_a_name_in_c_is_refused(tmp_path, pipeline, loop):
    def refusal(program, *flags):
        out = tmp_path / "out"
        done = harness.tenon("build", program, "-p", pipeline, "-o", out, *flags, status=1)
        assert not out.exists()
        return done.stderr

    prefix = f"{'c' if pipeline == 'host' else 'cuda'}.prefix={NAME}"
    assert "the prefix" in refusal(script(tmp_path, loop), "--set", prefix)
    source = SCRIPT.replace("LOOP", loop).replace("X[j]", f'T.call_extern("float32", {TEXT})')
    assert "is not the name of a" in refusal(harness.script(tmp_path, source))


@pytest.mark.parametrize("section", [".a\n.byte 1\n#", '.a,"ax"', ".a;nop"])
def test_a_section_is_no_assembly(tmp_path, section):
    pipeline = pools(tmp_path, name='"sram"', section=json.dumps(section))
    done = harness.tenon("build", model(tmp_path), "-p", pipeline, "-o", tmp_path / "out", status=1)
    assert "p.toml:2:1: error: a section's name may hold only" in done.stderr


def test_nor_is_the_section_of_a_pool_that_a_script_has_planned(tmp_path):
    pipeline = pools(tmp_path, name='"sram"', section='".plain"')
    planned = harness.tenon("opt", model(tmp_path), "-p", pipeline).stdout
    program = harness.script(tmp_path, planned.replace(".plain", ".a\\n.byte 1"))
    pipeline.write_text('[[pass]]\nuse = "flatten"\n[codegen]\nuse = "c"')
    done = harness.tenon("build", program, "-p", pipeline, "-o", tmp_path / "out", status=1)
    assert "a section's name may hold only" in done.stderr
