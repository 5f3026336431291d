"""The pipeline `pack` on CSV files and on the public instances."""

import csv
import gzip
import json
import os
import random
import signal
import subprocess

import harness
import numpy as np
import pytest
from packing import Buffer, assert_valid, plan, refused, write

CLEAN = "id,lower,upper,size\na,0,3,4096\nb b,3,9,1024\nc,0,9,4\né,2,5,1048576\n"


def source(tmp_path, text):
    path = tmp_path / "given.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN + "Total,5,26,1053700",
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n"
        + CLEAN.replace(",", ";").replace("1048576", "1.048.576").replace("4096", "4096,0"),
        "Buffers of my model,,,\n,,,\n" + CLEAN.replace("\nc", "\n\n,,,\nc") + "\n\n",
        "".join('"' + line.replace(",", '", "') + '",\n' for line in CLEAN.splitlines()),
        CLEAN.replace("id,lower,upper,size", " Buffer ID ,START,Upper,Size"),
        CLEAN.replace("4096", '"4,096"').replace("1024", "0x400"),
        "note,size,end,begin,id\nx,4096,2,0,a\n,1024,8,3,b b\n,4,8,0,c\n,1048576,4,2,é",
    ],
    ids=[
        "excel",
        "mac",
        "total",
        "utf16",
        "german",
        "title",
        "quoted",
        "header",
        "numbers",
        "inclusive",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_plan(tmp_path, text):
    expected, metrics = plan(source(tmp_path, CLEAN), tmp_path)
    assert metrics["pack.height"] == 1048576 + 4096 + 4
    warns = harness.maybe("left out" if "total" in str(text).lower() else "ignored: 'note'")
    assert plan(source(tmp_path, text), tmp_path, warns=warns)[0] == expected


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("id,lower,size\na,0,1", 1, "the column 'upper' is missing"),
        ("id,lower,upper,end,size\n", 1, "two columns for 'upper'"),
        ("id,lower,upper,size\n\na,0,1,2,3", 3, "has 5 cells"),
        ("id,lower,upper,size\na,0,1", 2, "'size' must be a whole number"),
        ("id,lower,upper,size\na,0,1,1E+06", 2, "written out in full"),
        ("id;lower;upper;size\na;0;1;1.024", 2, "not '1.024'"),
        ("id,lower,upper,size\na,2,1,4", 2, "ends before it begins"),
        ("id,lower,upper,size\na,0,1,-4", 2, "cannot be negative"),
        ('id,lower,upper,size\n"a,0,1,4\nb,0,1,4', 2, "never closed"),
        ("id,lower,upper,size,alignment\na,0,1,4,0", 2, "alignment must be at least 1"),
        ("id,lower,upper,size,gaps\na,0,4,4,1-9", 2, "within the lifetime"),
        ("id,lower,upper,size,gaps\na,0,4,4,1-2@0:5", 2, "does not have"),
        ("id,lower,upper,size,alignment,offset\na,0,1,4,4,2", 2, "not a multiple"),
        ("id,lower,upper,size,offset\na,0,2,4,0\nb,1,3,4,3", 3, "'b' overlaps 'a' of line 2"),
    ],
)
def test_mistakes_have_their_line(tmp_path, text, line, cause):
    message = refused(source(tmp_path, text), tmp_path)
    assert f"given.csv:{line}: error: " in message and cause in message


def test_buffers_with_no_time_or_no_size_take_no_space(tmp_path):
    rows, metrics = plan(
        source(tmp_path, "id,lower,upper,size\na,1,1,4\nb,0,3,0\nc,0,3,8"), tmp_path, capacity=8
    )
    assert [row["offset"] for row in rows] == ["0", "0", "0"] and metrics["pack.height"] == 8


def test_names_stay_text_and_a_plan_reads_back(tmp_path):
    names = ["=cmd|' /C calc'!A0", "@x", 'a,"b"\nc', "-1", "'+x"]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names[:-1]] + ["''+x"]
    rows, _ = plan(
        source(tmp_path, "id,lower,upper,size\n" + "".join(f"{q},0,1,8\n" for q in quoted)),
        tmp_path,
    )
    assert [row["id"] for row in rows] == ["'" + names[0], "'@x", names[2], "-1", "''+x"]
    again, _ = plan(source(tmp_path, (tmp_path / "out" / "plan.csv").read_bytes()), tmp_path)
    assert again == rows


def test_another_planners_plan_is_checked_and_measured(tmp_path):
    path = source(tmp_path, "id,lower,upper,size,offset\na,0,2,4,0\nb,2,3,4,10")
    _, metrics = plan(path, tmp_path)
    assert metrics == {"pack.height": 14, "pack.lower_bound": 4, "pack.optimal": 0}
    assert "would need 2 more" in refused(path, tmp_path, "--set", "plan-pools.capacity=12")


@pytest.mark.parametrize("algorithm", ["search", "skyline", "greedy_by_size", "hill_climb"])
def test_gaps_alignment_and_pins_together(tmp_path, algorithm):
    rng = random.Random(5)
    buffers = [Buffer(0, 40, 16, pin=32)]
    for _ in range(40):
        lower, size = rng.randrange(30), rng.randint(2, 50)
        gaps = rng.choice(
            [[], [(lower + 1, lower + 3, 0, 0)], [(lower + 2, lower + 4, 1, size // 2)]]
        )
        buffers.append(
            Buffer(lower, lower + rng.randint(4, 12), size, rng.choice([1, 3, 8]), gaps=gaps)
        )
    rows, metrics = plan(write(tmp_path, buffers), tmp_path, algorithm=algorithm)
    offsets = [int(row["offset"]) for row in rows]
    assert_valid(buffers, offsets)
    assert metrics["pack.height"] == max(
        at + b.size for b, at in zip(buffers, offsets, strict=True)
    )


def read_instance(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [
            [int(row[key]) for key in ("lower", "upper", "size")] for row in csv.DictReader(file)
        ]


def write_instance(tmp_path, rows):
    return source(
        tmp_path, "id,lower,upper,size\n" + "".join("x,{},{},{}\n".format(*row) for row in rows)
    )


@pytest.mark.parametrize("name", "ABCDEFGHIJK")
def test_the_challenging_instances_fit_even_shuffled_and_reversed(tmp_path, name):
    given = read_instance(harness.data(f"packing/minimalloc/{name}.1048576.csv"))
    mirrored = [[-upper, -lower, size] for lower, upper, size in given]
    random.Random(0).shuffle(mirrored)
    for instance in (given, mirrored):
        rows, _ = plan(write_instance(tmp_path, instance), tmp_path, capacity=1048576)
        lower, upper, size = np.array(instance).T
        bottom = np.array([int(row["offset"]) for row in rows])
        meet = (lower[:, None] < upper) & (bottom[:, None] < bottom + size)
        assert (meet & meet.T).sum() == len(rows) and (bottom + size).max() <= 1048576


def test_impossible_is_told_from_out_of_budget(tmp_path):
    path = harness.data("packing/minimalloc/D.1048576.csv")
    assert "impossible" in refused(path, tmp_path, "--set", "plan-pools.capacity=986111")
    short = ["--set", "plan-pools.capacity=990000", "--set", "plan-pools.effort=0.002"]
    assert "out of budget" in refused(path, tmp_path, *short)


@pytest.mark.parametrize(
    "name", ["idealloc-iopddl/G_1", "idealloc-iree/mobilebert", "idealloc-somas/pangu_2.6B"]
)
def test_real_models_reach_the_best_known_height_every_time_alike(tmp_path, name):
    with open(harness.data("packing/results.tsv")) as file:
        known = {row["instance"]: row for row in csv.DictReader(file, delimiter="\t")}[
            f"{name}.csv"
        ]
    rows, metrics = plan(harness.data(f"packing/{name}.csv"), tmp_path)
    assert metrics["pack.lower_bound"] == int(known["lower_bound"])
    assert metrics["pack.height"] <= int(known["best_measured_height"]) * 1.001
    assert plan(harness.data(f"packing/{name}.csv"), tmp_path)[0] == rows


def test_an_interrupt_keeps_the_best_plan_so_far(tmp_path):
    args = [
        "build",
        harness.data("packing/minimalloc/J.1048576.csv"),
        "-o",
        tmp_path / "out",
        "--json",
    ]
    terminal, child_side = os.openpty()
    command = [harness.TENON, *args, "--set", "plan-pools.effort=1e6"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=child_side) as search:
        progress = os.read(terminal, 100)
        search.send_signal(signal.SIGINT)
        printed, _ = search.communicate(timeout=60)
    assert b"plan-pools: 0%" in progress and search.returncode == 0
    assert json.loads(printed)["metrics"]["pack.optimal"] == 0
    assert (tmp_path / "out" / "plan.csv").exists()


def test_a_declared_pool_limits_and_aligns_a_table(tmp_path):
    path = source(tmp_path, "id,lower,upper,size,alignement\na,0,2,8,1\nb,1,3,4,1")
    pipeline = tmp_path / "pool.toml"
    args = ["build", path, "-p", pipeline, "-o", tmp_path / "out"]
    pool = "extends = 'pack'\n[[info.pools]]\nname = 'sram'\nalignment = 16\nsize = "
    pipeline.write_text(pool + "19")
    assert "impossible" in harness.tenon(*args, status=1, warns="ignored: 'alignement'").stderr
    pipeline.write_text(pool + "20")
    harness.tenon(*args, warns="ignored: 'alignement'")
    (planned,) = json.loads((tmp_path / "out" / "manifest.json").read_text())["pools"]
    assert (planned["name"], planned["bytes"]) == ("sram", 20)
