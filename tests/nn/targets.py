"""The ways to run a model, as arguments of `tenon run`."""

from pathlib import Path

CPU_FLAGS = {
    "portable": [],
    "avx2": ["avx2", "fma"],
    "avx512-vnni": ["avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"],
}
ISAS = list(CPU_FLAGS)
TARGETS = ["interpret", *ISAS]


def arguments(target, simde=False):
    if target == "interpret":
        return ["-p", "interpret"]
    present = Path("/proc/cpuinfo").read_text().split()
    simde = simde or any(flag not in present for flag in CPU_FLAGS[target])
    return ["--set", f"select-target.isa={target}", *(["--set", "host.simde=true"] * simde)]
