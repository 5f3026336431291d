"""Checks tenon on this machine's GPU, and then times it."""

import argparse
import fnmatch
import tempfile
import time
from pathlib import Path

from . import benchmarks, hosts, layers, models, products, recorded
from .cases import compared, sanitized
from .machine import Failed, Machine, Mode
from .schedule import Group, Results, run_groups


def all_groups(precision: str) -> list[Group]:
    """The most important first. Each has the share of the budget by which it must have ended."""
    kernels, whole = recorded.checks("shared"), recorded.checks("models") + models.checks(precision)
    everything = [*kernels, *products.CHECKS, *layers.CHECKS, *whole]
    return [
        Group(0.20, [compared(check) for check in kernels]),
        Group(0.35, [compared(check) for check in products.CHECKS]),
        Group(0.40, [compared(check) for check in layers.CHECKS]),
        Group(0.50, [compared(check) for check in whole]),
        Group(0.60, [sanitized(check) for check in everything if check.is_small]),
        Group(0.70, hosts.STEPS),
        Group(0.80, benchmarks.steps(precision)),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 KIT", description=__doc__)
    add = parser.add_argument
    add("--results", type=Path, default=Path("results.txt"), help="gets each result as it comes")
    add("--budget", type=float, default=450, metavar="SECONDS", help="for all steps together")
    add("--only", action="append", metavar="PATTERN", help="steps by name, such as 'bench/*'")
    add("--list", action="store_true", help="name the steps, and run none")
    add("--set", action="append", default=[], metavar="STEP.OPTION=VALUE", help="for each build")
    add("--precision", choices=["float16", "float32"], default="float16", help="of whole models")
    add("--keep", type=Path, metavar="FOLDER", help="keep each step's files there")
    modes = parser.add_mutually_exclusive_group()
    for flag, mode, text in [
        ("--rehearse", Mode.REHEARSAL, "with no GPU: run every step against stand-ins"),
        ("--emulate", Mode.EMULATION, "with no GPU: run the small programs under cuda-emulate"),
    ]:
        modes.add_argument(flag, dest="mode", action="store_const", const=mode, help=text)
    parser.set_defaults(mode=Mode.GPU)
    return parser.parse_args()


def main() -> int:
    start = time.monotonic()
    arguments = parse_arguments()
    groups = all_groups(arguments.precision)
    names = [step.name for group in groups for step in group.steps]
    chosen = {name for each in arguments.only or ["*"] for name in fnmatch.filter(names, each)}
    if not chosen:
        raise SystemExit("error: no step has such a name; --list names them")
    if arguments.list:
        print("\n".join(name for name in names if name in chosen))
        return 0
    for group in groups:
        group.steps = [step for step in group.steps if step.name in chosen]
    with tempfile.TemporaryDirectory() as scratch, arguments.results.open("w") as file:
        results = Results(file, start)
        try:
            work = (arguments.keep or Path(scratch)).resolve()
            machine = Machine(arguments.mode, work, arguments.set)
        except Failed as failure:
            results.write(f"error: {failure}")
            return 1
        results.write(machine.description)
        run_groups(machine, groups, arguments.budget, results)
        for line in benchmarks.means(machine):
            results.write(line)
        return results.finish()
