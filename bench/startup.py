"""How long the command takes to start, and what plugins that are not used add to that."""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UNUSED = 200


def make_plugins(tenon: Path, folder: Path) -> None:
    """Copies of the C++ scaffold, each under a name of its own."""
    subprocess.run([tenon, "new", "unused000"], cwd=folder, check=True, capture_output=True)
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", f"-I{ROOT}/sdk/include"]
    library = folder / "unused000.so"
    subprocess.run(["c++", *flags, folder / "unused000/plugin.cpp", "-o", library], check=True)
    for number in range(1, UNUSED):
        name = f"unused{number:03}"
        (folder / f"{name}.so").write_bytes(
            library.read_bytes().replace(b"unused000", name.encode())
        )


def milliseconds(command: list[str | Path]) -> tuple[float, float]:
    """By the clock, and of the processor."""

    def spent() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = spent()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = spent()
    return 1e3 * (after[0] - before[0]), 1e3 * (after[1] - before[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=ROOT / "build/bin/tenon")
    tenon = parser.parse_args().tenon.resolve()
    with tempfile.TemporaryDirectory() as folder:
        make_plugins(tenon, Path(folder))
        run: list[str | Path] = [tenon, "run", f"{folder}/unused000/example.py"]
        commands = {
            "tenon plugins": [tenon, "plugins"],
            "tenon run": run,
            f"tenon run, {UNUSED} more plugins": [*run, "--plugin-path", folder],
        }
        rounds = [[milliseconds(list(each)) for each in commands.values()] for _ in range(101)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        clock, processor = (statistics.median(each) for each in zip(*times, strict=True))
        print(f"{name:32}{clock:6.1f} ms, {processor:5.1f} ms of processor time")


if __name__ == "__main__":
    main()
