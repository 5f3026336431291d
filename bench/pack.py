"""Measures the packer on public instances, beside MiniMalloc and SuperMalloc.

    pack.py challenging DATA --minimalloc BINARY   A to K at their capacity (needs omnimalloc)
    pack.py real DATA [--effort N]                 every instance in results.tsv
    pack.py scaling                                generated instances, up to a million buffers

Times are CPU seconds. tenon's and MiniMalloc's are of the whole command, and SuperMalloc's of its
search alone. tenon checks each of its own plans with an independent sweep.
"""

import argparse
import csv
import gzip
import json
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TENON = Path(__file__).resolve().parents[1] / "build" / "bin" / "tenon"
CAPACITY = 1048576
LIMIT = 20  # a peer's seconds on one instance; past that, it counts as this

Instance = list[tuple[int, int, int]]  # lower, upper, size


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


def run(*command: str | Path) -> Run:
    # Through GNU time, since a child's peak memory would otherwise start at this process's.
    timed = ["/usr/bin/time", "-f", "%M", *map(str, command)]
    with subprocess.Popen(
        timed, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout is not None and child.stderr is not None
        output, messages = child.stdout.read(), child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed: {messages}")
    return Run(usage.ru_utime + usage.ru_stime, int(messages.split()[-1]) / 1024, output)


def read(path: Path) -> Instance:
    text = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    ).decode()
    return [
        (int(r["lower"]), int(r["upper"]), int(r["size"]))
        for r in csv.DictReader(text.splitlines())
    ]


def write(instance: Instance, folder: Path) -> Path:
    rows = (
        f"{name},{lower},{upper},{size}\n" for name, (lower, upper, size) in enumerate(instance)
    )
    (folder / "in.csv").write_text("id,lower,upper,size\n" + "".join(rows))
    return folder / "in.csv"


def tenon(path: Path, option: str) -> tuple[Run, dict[str, int]]:
    done = run(
        TENON, "build", path, "-o", path.parent / "out", "--json", "--set", f"plan-pools.{option}"
    )
    return done, json.loads(done.output)["metrics"]


def supermalloc(instance: Instance) -> float:
    """Its own interface only minimises. This asks its core just to fit, on one thread, and rotates
    its three rankings with a doubling budget, as MiniMalloc does."""
    from omnimalloc import Allocation, _cpp

    start = time.process_time()
    whole = _cpp.Partition.from_allocations(
        [
            Allocation(id=name, size=size, start=lower, end=upper)
            for name, (lower, upper, size) in enumerate(instance)
        ]
    )
    ranked = [whole.reorder(ranking).with_bound(CAPACITY + 1) for ranking in ("WAT", "TAW", "TWA")]
    nodes = 2 * len(instance)
    rules = dict.fromkeys(
        ["canonical", "dominance", "floor_inference", "monotonic_floor", "decompose"], True
    )
    while not any(
        _cpp.try_solve_many([each], CAPACITY + 1, nodes, **rules, timeout=None, num_threads=1)
        for each in ranked
    ):
        nodes *= 2
        if time.process_time() - start > LIMIT:
            break
    return min(time.process_time() - start, LIMIT)


def challenging(data: Path, minimalloc: Path, folder: Path) -> None:
    for form in ("as given", "shuffled and reversed"):
        totals = [0.0, 0.0, 0.0]
        for source in sorted(data.glob(f"minimalloc/?.{CAPACITY}.csv")):
            instance = read(source)
            if form != "as given":
                end = max(upper for _, upper, _ in instance)
                instance = [(end - upper, end - lower, size) for lower, upper, size in instance]
                random.Random(1).shuffle(instance)
            path = write(instance, folder)
            flags = [
                f"--input={path}",
                f"--output={folder}/peer.csv",
                f"--capacity={CAPACITY}",
                f"--timeout={LIMIT}s",
            ]
            peer = run("sh", "-c", '"$@"; true', "sh", minimalloc, *flags).seconds
            times = [tenon(path, f"capacity={CAPACITY}")[0].seconds, peer, supermalloc(instance)]
            totals = [total + each for total, each in zip(totals, times, strict=True)]
            print(source.name[0], *(f"{each:7.3f}" for each in times), flush=True)
        ours, mini, best = totals
        print(
            f"{form}: tenon {ours:.2f} s, MiniMalloc {mini:.1f} s ({ours / mini:.3f}), "
            f"SuperMalloc {best:.1f} s ({ours / best:.3f})"
        )


def real(data: Path, effort: float, folder: Path) -> None:
    print("instance, height, % over the best known, % over the lower bound, seconds, MB")
    for row in csv.DictReader((data / "results.tsv").read_text().splitlines(), delimiter="\t"):
        done, metrics = tenon(write(read(data / row["instance"]), folder), f"effort={effort}")
        height = metrics["pack.height"]
        over = (
            100 * height / int(row[key]) - 100 for key in ("best_measured_height", "lower_bound")
        )
        print(
            f"{row['instance']:32}{height:14}",
            *(f"{each:8.4f}" for each in over),
            f"{done.seconds:6.2f}{done.megabytes:5.0f}",
            flush=True,
        )


def scaling(folder: Path) -> None:
    """Like a training step: most buffers are brief, and a tenth live until the mirrored time."""
    for effort in (1, 0):
        for count in (10_000, 100_000, 1_000_000):
            rng = random.Random(0)
            instance: Instance = []
            for now in range(count):
                is_kept = now < count // 2 and rng.random() < 0.2
                upper = count - now if is_kept else now + 1 + int(rng.expovariate(1 / 20))
                instance.append((now, upper, rng.randint(1, 16) << rng.randint(4, 20)))
            done, metrics = tenon(write(instance, folder), f"effort={effort}")
            over = 100 * metrics["pack.height"] / metrics["pack.lower_bound"] - 100
            print(
                f"effort {effort}, {count:7} buffers: {done.seconds:6.3f} s, "
                f"{done.megabytes:4.0f} MB, {over:.4f}% over the bound"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["challenging", "real", "scaling"])
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds results.tsv")
    parser.add_argument("--minimalloc", type=Path)
    parser.add_argument("--effort", type=float, default=1)
    args = parser.parse_args()
    if (args.part != "scaling" and not args.data) or (
        args.part == "challenging" and not args.minimalloc
    ):
        parser.error("this part needs the data, and `challenging` also --minimalloc")
    with tempfile.TemporaryDirectory() as folder:
        if args.part == "challenging":
            challenging(args.data, args.minimalloc, Path(folder))
        elif args.part == "real":
            real(args.data, args.effort, Path(folder))
        else:
            scaling(Path(folder))


if __name__ == "__main__":
    main()
