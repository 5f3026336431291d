"""Writes a reader's first inputs, from the project's tests and examples: seeds.py READER FOLDER."""

import ast
import copy
import io
import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
sys.path += [
    str(TESTS / folder)
    for folder in ("helpers", "plugins/cuda", "plugins/ethosu_reorder", "plugins/onnx")
]

import ethosu_streams  # noqa: E402
import harness  # noqa: E402
import node_cases  # noqa: E402
import numpy as np  # noqa: E402
import random_graphs  # noqa: E402
import test_launch  # noqa: E402
from onnx import numpy_helper  # noqa: E402


def files(*patterns):
    return [path.read_bytes() for pattern in patterns for path in harness.ROOT.glob(pattern)]


def literals(pattern, mark):
    """The string constants in these tests that hold the mark."""
    for source in files(pattern):
        for node in ast.walk(ast.parse(source)):
            if (
                isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and mark in node.value
            ):
                yield textwrap.dedent(node.value).lstrip("\n").encode(errors="replace")


def tvmscript(_):
    scripts = files("examples/programs/*.py", "tests/**/programs/*.py", "tests/**/cases/*.py")
    yield from (script.partition(b"# EXPECT:")[0] for script in scripts)
    for text in literals("tests/**/test_*.py", "def "):
        yield b"@T.prim_func\n" + text if text.startswith(b"def ") else text


def pipeline(_):
    yield from files("pipelines/*.toml", "examples/**/*.toml")
    yield from literals("tests/**/test_*.py", " = ")
    pools = b'extends = "pack"\n[[info.pools]]\nname = "sram"\nsize = "64 KiB"\n'
    yield pools + b"\0plan-pools.place_io=true"
    yield pools + b'[set]\ntvmscript.vscale = 2\n\0tvmscript.dialect=["a", 1.5]'


def tflite(folder):
    for dtype in ("int8", "int16", "float32"):
        for name in random_graphs.operators_for(dtype):
            graph = random_graphs.RandomGraph(1, dtype).grow(1, [name], [1, 4, 4, 2])
            yield graph.model.write(folder / "seed").read_bytes()


def onnx(_):
    for case in node_cases.all_cases():
        model = copy.deepcopy(case.model)
        # Small inputs become weights, so that those which steer a shape are known.
        for each, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
            if node_cases.is_ordinary(value) and value.size <= 8:
                model.graph.initializer.append(
                    numpy_helper.from_array(np.asarray(value), each.name)
                )
        if model.ByteSize() <= 2048:
            yield model.SerializeToString()


def vela(folder):
    yield ethosu_streams.small_model(folder / "seed").read_bytes()


def launch(folder):
    yield test_launch.binary(test_launch.TAGS, None)
    yield test_launch.binary(test_launch.TAGS, [0, 0, 0, 0])
    info = {"name": "k", "arg_types": test_launch.ARGUMENTS, "arg_extra_tags": [0, 0, 0, 0]}
    for key in ("launch_param_tags", "thread_axis_tags"):
        yield json.dumps({"func_info": {"k": {**info, key: test_launch.TAGS}}}).encode()


def csv(_):
    yield from literals("tests/plugins/pool_planner/*.py", "size")
    yield b'id,lower,upper,size,alignment,hint,gaps,offset\n"a",0,9,8,4,0,2-3 5-7@0:4,16\n'


def npy(_):
    def saved(write, *args, **options):
        write(file := io.BytesIO(), *args, **options)
        return file.getvalue()

    x = np.arange(6).reshape(2, 3)
    for version in (1, 2, 3):
        for dtype in ("?", "u1", ">i2", "<f2", ">f4", "<i8", "<f8"):
            for array in (x, x.T, x[0, 0], x[:0]):
                yield saved(np.lib.format.write_array, np.asarray(array, dtype), (version, 0))
    for save in (np.savez, np.savez_compressed):
        yield saved(save, x)
        yield saved(save, a=x, b=x.T)


def manifest(folder):
    for plugin in (harness.BUILD / "lib" / "tenon").glob("*.so"):
        command = ["objcopy", "-O", "binary", "-j", ".tenon.manifest", plugin, folder / "text"]
        subprocess.run(command, check=True)
        yield (folder / "text").read_bytes().partition(b"\0")[0]
    source = r'__attribute__((section(".tenon.manifest"))) char m[] = "abi = 1\nname = \"a\"";'
    command = ["cc", "-shared", "-nostdlib", "-s", "-Wl,-N", "-o", folder / "a.so", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True, capture_output=True)
    yield (folder / "a.so").read_bytes()


if __name__ == "__main__":
    reader, target = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        for index, seed in enumerate(globals()[reader](Path(scratch))):
            (Path(target) / f"seed{index}").write_bytes(seed)
