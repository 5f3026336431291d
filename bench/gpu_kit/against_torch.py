"""against_torch NETWORK PRECISION BUILT EXPECTED.npy: times tenon's launcher beside PyTorch.

Each runs as a CUDA graph. It prints both times in microseconds, and then both peaks of memory.
"""

import ctypes
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .cases import Array, difference
from .machine import VALUES_DIFFER
from .models import TOLERANCES
from .networks import NETWORKS, Network

WARM_UPS, ROUNDS, REPLAYS = 5, 9, 50


class TorchLayers:
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.add, self.dense = torch.add, functional.linear
        self.relu, self.gelu = functional.relu, functional.gelu

    def upload(self, array: Array) -> Any:
        tensor = torch.from_numpy(array)
        tensor = tensor.to(self.dtype) if tensor.is_floating_point() else tensor
        # cuDNN's kernels for tensor cores want the channels last.
        order = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
        return tensor.contiguous(memory_format=order).to("cuda")

    def look_up(self, table: Any, indices: Any) -> Any:
        return functional.embedding(indices, table)

    def normalize(self, x: Any, scale: Any, bias: Any) -> Any:
        return functional.layer_norm(x, scale.shape, scale, bias, 1e-12)

    def bias_of_mask(self, mask: Any) -> Any:
        return (1 - mask[:, None, None, :].to(self.dtype)) * -10000

    def attend(self, q: Any, k: Any, v: Any, bias: Any, heads: int, size: int) -> Any:
        by_head = [x.unflatten(2, (heads, size)).transpose(1, 2) for x in (q, k, v)]
        return functional.scaled_dot_product_attention(*by_head, bias).transpose(1, 2).flatten(2)

    def convolve(self, x: Any, weights: Any, bias: Any, stride: int) -> Any:
        return functional.conv2d(x, weights, bias, stride, weights.shape[-1] // 2)

    def max_pool(self, x: Any) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean_of_pixels(self, x: Any) -> Any:
        return x.mean((2, 3))


def in_torch(network: Network, precision: str) -> Callable[[], Any]:
    layers = TorchLayers(getattr(torch, precision))
    weights = {name: layers.upload(array) for name, array in network.weights.items()}
    inputs = [layers.upload(array) for array in network.inputs.values()]
    return lambda: network.forward(layers, weights, *inputs)


def in_tenon(network: Network, built: Path, expected: Array) -> Callable[[], Any]:
    """All its memory comes from PyTorch's allocator, so that both are counted alike."""
    library = ctypes.CDLL(str(built / "model.so"))
    library.model_workspace_bytes.restype = ctypes.c_int64
    library.model_last_error.restype = ctypes.c_char_p
    constants = np.fromfile(built / "model_constants.bin", np.uint8)
    workspace = np.zeros(library.model_workspace_bytes(), np.uint8)
    arrays = [constants, *network.inputs.values(), np.zeros_like(expected), workspace]
    tensors = [torch.from_numpy(array).to("cuda") for array in arrays]

    def launch() -> Any:
        weights, *arguments = (ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if library.model_set_constants(weights) or library.model_launch(*arguments, stream):
            raise RuntimeError(library.model_last_error().decode())
        return tensors[-2]

    return launch


class Captured:
    """A model's graph, its result, and the most bytes that it had allocated."""

    def __init__(self, make: Callable[[], Callable[[], Any]]) -> None:
        before = torch.cuda.memory_allocated()
        self.forward, self.graph, stream = make(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        # On the graph's own stream, since cuBLAS keeps a workspace for each.
        with torch.cuda.stream(stream):
            for _ in range(WARM_UPS):
                self.forward()
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()  # cuDNN's search does not count
        with torch.cuda.graph(self.graph, stream=stream):
            self.result = self.forward()
        self.bytes = torch.cuda.max_memory_allocated() - before

    def microseconds(self) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(REPLAYS):
            self.graph.replay()
        stop.record()
        stop.synchronize()
        return float(1e3 * start.elapsed_time(stop) / REPLAYS)


def main() -> int:
    name, precision, built, expected_file = sys.argv[1:]
    network, expected = NETWORKS[name](), np.load(expected_file)
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    ours = Captured(lambda: in_tenon(network, Path(built).resolve(), expected))
    theirs = Captured(lambda: in_torch(network, precision))
    ours.result.zero_()  # so that it is the graph's result that is checked
    # They take turns, so that both meet the same clocks and heat.
    rounds = [(ours.microseconds(), theirs.microseconds()) for _ in range(ROUNDS)]
    times = [statistics.median(each) for each in zip(*rounds, strict=True)]
    print("figures:", *times, ours.bytes, theirs.bytes)
    # By default PyTorch's convolutions round float32 as float16 would.
    found, peers = (each.result.float().cpu().numpy() for each in (ours, theirs))
    if how := difference(peers, expected, TOLERANCES["float16"]):
        raise SystemExit(f"PyTorch runs another model than NumPy: {how}")
    if how := difference(found, expected, TOLERANCES[precision]):
        print(how)
        return VALUES_DIFFER
    return 0


if __name__ == "__main__":
    sys.exit(main())
