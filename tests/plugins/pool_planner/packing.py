"""What the packer's tests share: writing instances, reading plans, and a checker that is naive."""

import csv
import json
from dataclasses import dataclass, field
from itertools import combinations

import harness


@dataclass
class Buffer:
    lower: int
    upper: int
    size: int
    alignment: int = 1
    pin: int = -1
    gaps: list = field(default_factory=list)  # (start, stop, first byte kept, end of those kept)

    def held(self, time):
        """The bytes, counted from its own start, that it holds at a time."""
        for start, stop, low, high in self.gaps:
            if start <= time < stop:
                return low, high
        return (0, self.size) if self.lower <= time < self.upper else (0, 0)


def collide(a, at_a, b, at_b):
    for time in range(max(a.lower, b.lower), min(a.upper, b.upper)):
        (low_a, high_a), (low_b, high_b) = a.held(time), b.held(time)
        if max(at_a + low_a, at_b + low_b) < min(at_a + high_a, at_b + high_b):
            return True
    return False


def assert_valid(buffers, offsets):
    placed = list(zip(buffers, offsets, strict=True))
    assert all(at >= 0 and at % b.alignment == 0 and b.pin in (-1, at) for b, at in placed)
    assert not any(collide(*first, *second) for first, second in combinations(placed, 2))


def write(folder, buffers):
    lines = ["id,lower,upper,size,alignment,gaps,offset"]
    for name, b in enumerate(buffers):
        gaps = " ".join(f"{start}-{stop}@{low}:{high}" for start, stop, low, high in b.gaps)
        lines.append(f"b{name},{b.lower},{b.upper},{b.size},{b.alignment},{gaps},{b.pin}")
    path = folder / "buffers.csv"
    path.write_text("\n".join(lines))
    return path


def plan(source, folder, *args, warns=None, **options):
    """The plan's rows and the metrics."""
    flags = [
        word for key, value in options.items() for word in ("--set", f"plan-pools.{key}={value}")
    ]
    done = harness.tenon(
        "build", source, "-p", "pack", "-o", folder / "out", "--json", *flags, *args, warns=warns
    )
    with open(folder / "out" / "plan.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)), json.loads(done.stdout)["metrics"]


def refused(source, folder, *args):
    done = harness.tenon("build", source, "-p", "pack", "-o", folder / "no", *args, status=1)
    assert not (folder / "no").exists()
    return done.stderr
