"""TVM's rules and the search, on TVMScript."""

import csv
import json
import os
import re

import ethosu_chains as chains
import harness
import pytest
from ethosu_chains import compute, copy, hinted

SEEDS = int(os.environ.get("TENON_SEEDS", "24"))
BRUTE_FORCE_STEPS = int(os.environ.get("TENON_BRUTE_FORCE_STEPS", "100000"))


def settings(**options):
    return [
        word
        for key, value in options.items()
        for word in ("--set", f"reorder-copies.{key}={str(value).lower()}")
    ]


def build(path, **options):
    folder = path.parent / "out"
    found = harness.metrics("build", path, "-p", "ethos-u", "-o", folder, *settings(**options))
    metrics = {key.removeprefix("ethosu."): value for key, value in found.items()}
    return metrics, (folder / "module.py").read_text()


@pytest.fixture
def example(tmp_path):
    """The cycles and sizes of the example in TVM's pull request 11591."""
    rows = [(320, 256, 288, 2304), (320, 256, 128, 576), (320, 256, 288, 2304), (192, 256)]
    rows += [(300, 324), (500, 324, 128, 576), (432, 484), (432, 484), (432, 484)]
    rows += [(504, 572, 144, 768)]
    return harness.script(tmp_path, chains.script_of([chains.Layer(*row) for row in rows]))


@pytest.mark.parametrize("npu", ["u55", "u65"])
@pytest.mark.parametrize(
    ("options", "cycles", "peak"),
    [
        ({"max_copy_movements": 0}, 10280, 968),
        ({"max_copy_movements": 1}, 8908, 1112),
        ({"max_copy_movements": 2}, 8380, 1112),
        ({"reorder_by_cycles": True}, 8296, 1112),
        ({}, 9064, 968),
        ({"sram_bytes": 1112}, 8296, 1112),
    ],
)
def test_the_example_of_tvms_review(example, npu, options, cycles, peak):
    metrics, _ = build(example, npu=npu, **options)
    assert (metrics["cycles_before"], metrics["peak_bytes_before"]) == (10280, 968)
    assert (metrics["cycles_after"], metrics["peak_bytes_after"]) == (cycles, peak)


def test_free_timing(example):
    metrics, _ = build(example, timing="free", max_copy_movements=1)
    assert (metrics["cycles_before"], metrics["cycles_after"]) == (8380, 8296)


def test_the_order_by_cycles_is_tvms(example):
    _, text = build(example, reorder_by_cycles=True)
    assert " ".join(chains.order_in(text)) == "w0 w1 k0 w2 k1 w5 k2 k3 k4 k5 k6 w9 k7 k8 k9"


def test_what_is_shown(example, tmp_path):
    build(example, tradeoff=True)
    out = tmp_path / "out"
    assert (out / "tradeoff.csv").read_text().split()[1:] == ["968,9064,9064", "1112,8296,8296"]
    build(example, max_copy_movements=0)
    rows = list(csv.DictReader((out / "operations.csv").open()))
    assert list(rows[1].values())[1:] == [
        "depthwise_conv2d 1",
        "2304",
        "320",
        "2304",
        "copy 0",
        "544",
    ]
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    assert max(event["ts"] + event["dur"] for event in events if event["ph"] == "X") == 10280
    harness.tenon("opt", example, "-p", "ethos-u", "--round-trip")


def test_too_little_sram(example, tmp_path):
    flags = settings(sram_bytes=900)
    done = harness.tenon("build", example, "-p", "ethos-u", "-o", tmp_path / "o", *flags, status=1)
    assert "none needs less than 968" in done.stderr
    assert not (tmp_path / "o").exists()


def assert_live_buffers_are_apart(text, layers, order):
    places = {
        name: (int(offset), int(offset) + int(size))
        for name, size, offset in re.findall(r"([aw]\d+)\w* = .*?[(\[](\d+).*offset=(\d+)", text)
    }
    assert len(places) == len(layers) - 1 + sum(1 for layer in layers if layer.weight_bytes)
    for position, name in enumerate(order):
        if name[0] != "k":
            continue
        index = int(name[1:])
        live = [w for w in order[:position] if w[0] == "w" and int(w[1:]) >= index]
        spans = sorted(places[n] for n in [*live, f"a{index - 1}", f"a{index}"] if n in places)
        assert all(low[1] <= high[0] for low, high in zip(spans, spans[1:], strict=False))
    return max(end for _, end in places.values())


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_search_against_brute_force_and_tvm(tmp_path, seed, record_property):
    layers = chains.random_chain(seed)
    path = harness.script(tmp_path, chains.script_of(layers))
    depth, npu = [(1, "u55"), (2, "u65")][seed % 2]
    machine = chains.Machine(layers, depth)
    for rule in (
        {"max_copy_movements": 0},
        {"max_copy_movements": depth},
        {"reorder_by_cycles": True},
    ):
        by_rule, _ = build(path, npu=npu, **rule)
        limit = int(by_rule["peak_bytes_after"])
        found, text = build(path, npu=npu, sram_bytes=limit)
        order = chains.order_in(text)
        assert machine.replay(order)[0] == found["cycles_after"] <= by_rule["cycles_after"]
        assert assert_live_buffers_are_apart(text, layers, order) <= limit
        best = machine.brute_force(limit, BRUTE_FORCE_STEPS)
        record_property("search", f"brute={best is not None} proven={found['proven_optimal']}")
        if best not in (None, found["cycles_after"]):
            # Few enough bytes are alive in a faster order, so none such may have addresses.
            faster = list(machine.orders_faster_than(found["cycles_after"], limit))
            assert faster and machine.has_addresses(order, limit)
            assert not any(machine.has_addresses(each, limit) for each in faster)


def test_a_long_chain_improves(tmp_path):
    layers = chains.random_chain(1, length=625)
    metrics, text = build(harness.script(tmp_path, chains.script_of(layers)))
    cycles, peak = chains.Machine(layers, 1).replay(chains.order_in(text))
    assert (
        metrics["cycles_bound"]
        <= cycles
        == metrics["cycles_after"]
        < 0.9 * metrics["cycles_before"]
    )
    assert peak <= metrics["peak_bytes_after"] <= metrics["peak_bytes_before"]


BUFFERS = [f'{name} = T.decl_buffer([32], "uint8")' for name in ("a", "v", "w")]
BUFFERS.append('lut = T.decl_buffer([256], "uint8", scope="local")')
FIRST = hinted(100, compute("x[0]", "a[0]"))
LAST = hinted(100, compute("a[0]", "y[0]", "w[0]"))
FILL = hinted(500, copy("flash[0]", 32, "w[0]"))
MODES = [{"max_copy_movements": 3}, {"reorder_by_cycles": True}, {"sram_bytes": 9999}]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("lines", "order"),
    [
        ([FIRST, FILL, LAST], "w k0 k1"),
        ([FIRST, hinted(500, copy("a[0]", 32, "w[0]")), LAST], "k0 w k1"),
        ([FILL, hinted(100, compute("x[0]", "a[0]", "w[0]")), FILL, LAST], "w k0 w k1"),
        ([FIRST, "flash[0] = T.int8(1)", FILL, LAST], "k0 w k1"),
        (
            [
                FIRST,
                FILL,
                copy("flash[0]", 256, "lut[0]"),
                compute("a[0]", "y[0]", "w[0]", None, "LUT"),
            ],
            "w k0 lut k1",
        ),
    ],
    ids=["free", "reads a result", "refills", "foreign store", "lookup table"],
)
def test_dependences_hold_copies_back(tmp_path, mode, lines, order):
    _, text = build(harness.script(tmp_path, chains.function(BUFFERS + lines)), **mode)
    assert " ".join(chains.order_in(text)) == order


@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_dropped(tmp_path, mode):
    lines = [compute("x[0]", "a[0]"), copy("flash[0]", 32, "v[0]"), FILL, LAST, FILL]
    _, text = build(harness.script(tmp_path, chains.function(BUFFERS + lines)), **mode)
    assert sorted(chains.order_in(text)) == ["k0", "k1", "v", "w", "w"]


def test_copies_of_constants_merge(tmp_path):
    lines = [
        f'{name} = T.decl_buffer([{len(data)}], "uint8", data={name}_data)'
        if declared
        else f'{name}_data = T.allocate_const({data}, "uint8", [{len(data)}])'
        for name, data in (("c", [1, 2, 3]), ("d", [4, 5]))
        for declared in (False, True)
    ]
    lines += ['w = T.decl_buffer([3], "uint8")', 'b = T.decl_buffer([2], "uint8")']
    lines += [hinted(10, copy("c[0]", 3, "w[0]")), hinted(20, copy("d[0]", 2, "b[0]"))]
    lines += [compute("x[0]", "y[0]", "w[0]", "b[0]")]
    path = harness.script(tmp_path, chains.function(lines))
    text = harness.tenon("opt", path, "--pass", "merge-copies", "--round-trip").stdout
    assert chains.order_in(text) == ["w", "k0"]
    assert str([1, 2, 3] + [0] * 13 + [4, 5]) in text
    assert "w[0], 16, 0, w[16], 16" in text
    assert '"pragma_compute_cycles_hint", 30' in text


@pytest.mark.parametrize(("second", "order"), [(32, ["v", "k0"]), (64, ["v", "w", "k0"])])
def test_copies_from_a_parameter_merge_only_if_adjacent(tmp_path, second, order):
    lines = [copy("flash[0]", 32, "v[0]"), copy(f"flash[{second}]", 32, "w[0]")]
    lines += [compute("x[0]", "y[0]", "v[0]", "w[0]")]
    path = harness.script(tmp_path, chains.function(BUFFERS + lines))
    assert chains.order_in(harness.tenon("opt", path, "--pass", "merge-copies").stdout) == order
