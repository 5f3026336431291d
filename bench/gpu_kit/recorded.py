"""Cases that were recorded when the kit was made: see tests/helpers/gpu_kit_cases.py."""

import functools
import json
from pathlib import Path

import numpy as np

from .cases import Case, Check
from .machine import KIT


def read_case(source: Path, _folder: Path) -> Case:
    facts = json.loads((source / "case.json").read_text())
    with np.load(source / "arrays.npz") as arrays:
        inputs = [arrays[f"arr_{index}"] for index in range(len(arrays) - 1)]
        expected = arrays["expected"]
    program = source / facts["program"]
    return Case(program, inputs, expected, facts["tolerance"], run_flags=facts["flags"])


def checks(group: str) -> list[Check]:
    sources = sorted((KIT / "recorded" / group).iterdir())
    return [Check(f"{group}/{each.name}", functools.partial(read_case, each)) for each in sources]
