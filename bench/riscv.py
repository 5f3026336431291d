"""Instructions, flash and RAM on emulated RISC-V, beside plain C on the same board, as Markdown.

    bench/riscv.py --tenon build/bin/tenon DIR

DIR is as for cortex_m.py. A row is printed only if the outputs equal the recorded one.
"""

import argparse
from pathlib import Path

from cortex_m import PEER, measure

PLAIN_C = ["--set", "select-target.isa=portable", "--set", "qemu.board=virt-rv32"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("models", type=Path)
    arguments = parser.parse_args()
    print("| | Instructions | Plain C's | Ratio | Flash | Workspace | Plain C's |")
    print("|---" + "|---:" * 6 + "|")
    for name in PEER:
        folder = arguments.models / name
        plain = measure(arguments.tenon, folder, "rv32", False, *PLAIN_C)
        for core in ("rv32", "rv32v"):
            own = measure(arguments.tenon, folder, core, False)
            cells = [
                f"{name}, `{core}`",
                f"{own['run.instructions']:,}",
                f"{plain['run.instructions']:,}",
                f"{own['run.instructions'] / plain['run.instructions']:.2f}",
                f"{own['run.flash_bytes']:,}",
                f"{own['pools.workspace.bytes']:,}",
                f"{plain['pools.workspace.bytes']:,}",
            ]
            print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
