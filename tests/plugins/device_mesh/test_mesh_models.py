"""Models that get their mesh from the pipeline."""

import json

import harness
import numpy as np
import pytest
from mesh_tools import floats, func, module, pipeline, run, tensor

LOOPBACK = "--set=mesh.collectives=loopback"
WIDTH, HIDDEN, WORDS, TOKENS = 128, 512, 3000, 48
TABLE, UP, BIAS, DOWN = floats(
    (WORDS, WIDTH), (WIDTH, HIDDEN), (HIDDEN,), (HIDDEN, WIDTH), scale=0.2
)
WEIGHT_BYTES = TABLE.nbytes + UP.nbytes + BIAS.nbytes + DOWN.nbytes


@pytest.fixture
def network(tmp_path):
    """An embedding and two dense layers."""
    onnx = pytest.importorskip("onnx")
    node, value = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    weights = {"table": TABLE, "up": UP, "bias": BIAS, "down": DOWN}
    graph = onnx.helper.make_graph(
        [
            node("Gather", ["table", "ids"], ["rows"]),
            node("MatMul", ["rows", "up"], ["product"]),
            node("Add", ["product", "bias"], ["shifted"]),
            node("Tanh", ["shifted"], ["layer/hidden"]),
            node("MatMul", ["layer/hidden", "down"], ["y"]),
        ],
        "network",
        [value("ids", onnx.TensorProto.INT64, (1, TOKENS))],
        [value("y", onnx.TensorProto.FLOAT, (1, TOKENS, WIDTH))],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), tmp_path / "network.onnx")
    return tmp_path / "network.onnx"


def built(model, folder, *flags, **options):
    return harness.metrics("build", model, "-o", folder / "out", *flags, **options)


def test_weights_are_shared_out_and_stay_between_runs(network, tmp_path):
    limit = WEIGHT_BYTES // 2
    ids = np.random.default_rng(0).integers(-WORDS, WORDS, (1, TOKENS))
    flags = (*pipeline(tmp_path, [3], memory=limit), LOOPBACK, "--repeat=2")
    (y,), metrics = run(network, [ids], flags)
    np.testing.assert_allclose(y, np.tanh(TABLE[ids] @ UP + BIAS) @ DOWN, rtol=1e-4, atol=1e-4)
    assert WEIGHT_BYTES / 3 < metrics["mesh.memory_bytes"] <= limit


def test_a_model_runs_on_gpus_by_its_pipeline_alone(network, tmp_path):
    ids = np.random.default_rng(0).integers(-WORDS, WORDS, (1, TOKENS))
    flags = pipeline(tmp_path, [2], "mesh-cuda-emulate", memory=WEIGHT_BYTES * 2 // 3)
    (y,), metrics = run(network, [ids], flags)
    np.testing.assert_allclose(y, np.tanh(TABLE[ids] @ UP + BIAS) @ DOWN, rtol=1e-4, atol=1e-4)
    assert metrics["mesh.bytes_received"] > 0 and metrics["cuda.single_thread_launches"] == 0


def test_the_totals_count_the_arena(network, tmp_path):
    flags = pipeline(tmp_path, [2])
    arena = built(network, tmp_path, *flags)["mesh.arena_bytes"]
    assert f"{arena:,}" in harness.tenon("build", network, *flags, "-o", tmp_path / "out").stdout


def test_a_limit_below_a_share_of_the_weights_is_refused(network, tmp_path):
    flags = pipeline(tmp_path, [2], memory=WEIGHT_BYTES // 2 - 1)
    done = harness.tenon("build", network, *flags, "-o", tmp_path / "out", status=1)
    assert "no layout was found that fits" in done.stderr


def test_a_placement_by_name_holds(network, tmp_path):
    def placements_of_hidden(*placements):
        built(network, tmp_path, *pipeline(tmp_path, [2], placements=placements))
        shards = json.loads((tmp_path / "out/manifest.json").read_text())["mesh_schedule"]["shards"]
        return {each["placement"] for each in shards if each["name"] == "layer/hidden"}

    assert placements_of_hidden() == placements_of_hidden("layer/hidden=S[2]") == {"S[2]"}
    assert "S[1]" in placements_of_hidden("layer/hidden=S[1]")


@pytest.mark.parametrize(
    ("placements", "message"),
    [
        (["nothing=R"], "'nothing' in shard.placements is no input or operator's result"),
        (["ids"], "must have the form NAME=PLACEMENT"),
        (["ids=R, R"], "one item for each of the mesh's 1 axes"),
        (["ids=S[2]"], "has no axis 2"),
        (["ids=R", "ids=S[0]"], "repeats a name"),
    ],
)
def test_wrong_placements(network, tmp_path, placements, message):
    flags = pipeline(tmp_path, [2], placements=placements)
    done = harness.tenon("build", network, *flags, "-o", tmp_path / "out", status=1)
    assert message in done.stderr


def test_work_is_split_only_where_it_pays(tmp_path):
    shapes = dict.fromkeys("abc", (256, 256))
    loops = """
        for i, j in T.grid(256, 256):
            c[i, j] = T.float32(0)
        for i, k, j in T.grid(256, 256, 256):
            c[i, j] = c[i, j] + a[i, k] * b[k, j]
        """
    matrix = tensor((256, 256), dtype="float32")
    source = module(
        [],
        [func("product", shapes, loops, "float32")],
        {"a": matrix, "b": matrix},
        [f"c = R.call_tir(Module.product, (a, b), {matrix})", "return c"],
    )
    program = harness.script(tmp_path, source)
    halved = built(program, tmp_path, *pipeline(tmp_path, [2]))
    assert halved["mesh.bytes_predicted"] == 128 * 256 * 4
    slow_link = pipeline(tmp_path, [2], gigabytes_per_second=0.01)
    whole = built(program, tmp_path, *slow_link, warns="every device does all the work")
    assert whole["mesh.bytes_predicted"] == 0


@pytest.mark.parametrize(("name", "ranks", "memory"), [("ad01", 2, "150 KiB"), ("kws", 4, "1 MiB")])
def test_tflite_models_are_split_and_exact(tmp_path, name, ranks, memory):
    folder = harness.data(f"models/{name}")
    flags = (*pipeline(tmp_path, [ranks], memory=memory), LOOPBACK)
    (y,), metrics = run(folder / "model.tflite", [np.load(folder / "input_0.npy")], flags)
    np.testing.assert_array_equal(y, np.load(folder / "output_0.npy"))
    assert metrics["mesh.bytes_received"] > 0


def test_relax_operators_take_distributed_tensors(tmp_path):
    params = {"a": tensor((4, 6), "S[1]", "float32"), "b": tensor((6, 8), "S[0]", "float32")}
    source = module([(2,)], [], params, ["return R.matmul(a, b)"])
    printed = harness.tenon("opt", harness.script(tmp_path, source), "--pass", "check-loops").stdout
    a, b = floats((4, 6), (6, 8))
    for program, flags in [(source, ()), (printed, ("-p", "interpret"))]:
        (c,), _ = run(program, [a, b], flags)
        np.testing.assert_allclose(c, a @ b, atol=1e-5)


def test_the_search_is_exact_where_three_tensors_have_three_users(tmp_path):
    shape, kind = (6, 6), tensor((6, 6))
    loops = "for i, j in T.grid(6, 6):\n    d[i, j] = a[i, j] + b[j, i] * c[i, j]"
    lines = [f"{name} = R.call_tir(Module.mix, (x, y, x), {kind})" for name in "abc"]
    users = {"d": "a, b, c", "e": "b, c, a", "f": "c, a, b"}
    lines += [f"{name} = R.call_tir(Module.mix, ({users[name]}), {kind})" for name in users]
    params = {"x": tensor(shape, "S[0]"), "y": tensor(shape, "S[1]")}
    mix = func("mix", dict.fromkeys("abcd", shape), loops)
    program = harness.script(tmp_path, module([(2,)], [mix], params, [*lines, "return d, e, f"]))
    done = harness.tenon("opt", program, "--pass", "shard", "--remarks", "--json")
    assert "guess" not in done.stderr
    # Each of a, b and c is needed by rows and by columns, so gathering the two inputs is the least.
    assert json.loads(done.stdout)["metrics"]["mesh.bytes_predicted"] == 2 * 3 * 6 * 4
