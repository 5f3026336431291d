#!/usr/bin/env python3
"""Counts how many TVMScript programs in a folder tenon reads, prints and reads back equal.

Each .py file is one program. Failures are grouped by cause. The exit status is 1 if any program
made tenon crash, hang or report a fault of its own; programs that it refuses only lower the share.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FAULT = "FAULT: "


def cause_of(message: str) -> str:
    """The message without what varies between programs: places, numbers and their own names."""
    text = message.partition("error: ")[2].partition("\n")[0].partition("; ")[0]
    text = re.sub(r"'(?![TIR]\.)[^' ]*'", "'_'", text)
    return re.sub(r"\b\d+\b", "N", text)[:110]


def check(command: list[str], program: Path) -> str | None:
    """The cause of the failure, or None."""
    try:
        done = subprocess.run(
            [*command, str(program)], capture_output=True, text=True, errors="replace", timeout=20
        )
    except subprocess.TimeoutExpired:
        return FAULT + "no answer in 20 s"
    if done.returncode == 0:
        return None
    cause = cause_of(done.stderr)
    return cause if done.returncode == 1 else f"{FAULT}status {done.returncode}: {cause}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build" / "bin" / "tenon")
    parser.add_argument("--dialect", default="detect")
    parser.add_argument("--causes", type=int, default=20, help="how many to list")
    args = parser.parse_args()
    programs = sorted(args.programs.glob("*.py"))
    if not programs:
        parser.error(f"{args.programs} holds no .py file")

    command = [str(args.tenon), "opt", "--round-trip", f"--set=tvmscript.dialect={args.dialect}"]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda program: check(command, program), programs))
    failures: dict[str, list[Path]] = defaultdict(list)
    for program, cause in zip(programs, results, strict=True):
        if cause is not None:
            failures[cause].append(program)

    passed = results.count(None)
    print(f"{passed} of {len(programs)} read and round-trip ({passed / len(programs):.1%})")
    ranked = sorted(
        failures, key=lambda cause: (not cause.startswith(FAULT), -len(failures[cause]))
    )
    for cause in ranked[: args.causes]:
        print(f"{len(failures[cause]):5}  {cause}  [{failures[cause][0].name}]")
    return int(any(cause.startswith(FAULT) for cause in failures))


if __name__ == "__main__":
    sys.exit(main())
