"""Times one workload of bench/mesh.py in a peer, with one thread in each process.

Usage: mesh_peer.py openblas|matmul|mlp FOLDER REPEAT [RANK RANKS]. It prints the median in
microseconds. Inputs are sharded beforehand, and results stay on their ranks.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def median_us(work: Callable[[], object], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def in_dtensor(workload: str, folder: Path, repeat: int, rank: int, ranks: int) -> float:
    import torch
    import torch.distributed as dist
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    mesh = init_device_mesh("cpu", (ranks,))
    layouts = {
        "matmul": {"a": Shard(0), "b": Replicate()},
        "mlp": {"x": Replicate(), "w1": Shard(1), "w2": Shard(0)},
    }[workload]
    on = {
        name: distribute_tensor(torch.from_numpy(np.load(folder / f"{name}.npy")), mesh, [layout])
        for name, layout in layouts.items()
    }

    def matmul() -> object:
        return (on["a"] @ on["b"]).to_local()

    def mlp() -> object:
        partial = torch.relu(on["x"] @ on["w1"]) @ on["w2"]
        # Reading an element waits for the all-reduce.
        return partial.redistribute(mesh, [Replicate()]).to_local()[0, 0].item()

    dist.barrier()
    result = median_us(matmul if workload == "matmul" else mlp, repeat)
    dist.barrier()
    dist.destroy_process_group()
    return result


def main() -> None:
    workload, folder, repeat = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    if workload == "openblas":
        a, b = np.load(folder / "a.npy"), np.load(folder / "b.npy")
        c = np.empty((len(a), b.shape[1]), a.dtype)
        print(median_us(lambda: np.matmul(a, b, out=c), repeat))
    else:
        print(in_dtensor(workload, folder, repeat, int(sys.argv[4]), int(sys.argv[5])))


if __name__ == "__main__":
    main()
