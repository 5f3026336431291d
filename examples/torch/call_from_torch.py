#!/usr/bin/env python3
"""Calls a kernel from PyTorch, directly and from a CUDA graph.

tenon build examples/programs/dyn_reduce.py -p cuda -o out
nvcc -arch=native -shared -Xcompiler -fPIC out/model.cu -o out/model.so
examples/torch/call_from_torch.py out/model.so
"""

import ctypes
import sys

import torch


class MirroredDot:
    """(x * x.flip(1)).sum(1), with the signatures in out/model.h."""

    def __init__(self, path: str) -> None:
        pointer, extent = ctypes.c_void_p, ctypes.c_int32
        self.library = ctypes.CDLL(path)
        self.library.model_launch.argtypes = [pointer, pointer, extent, extent, pointer, pointer]
        self.library.model_workspace_bytes.restype = ctypes.c_int64
        self.library.model_last_error.restype = ctypes.c_char_p

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        x = x.to("cuda", torch.float32).contiguous()
        y = x.new_empty(len(x))
        workspace = x.new_empty(self.library.model_workspace_bytes(*x.shape), dtype=torch.uint8)
        stream = torch.cuda.current_stream().cuda_stream
        arguments = (x.data_ptr(), y.data_ptr(), *x.shape, workspace.data_ptr(), stream)
        if self.library.model_launch(*arguments) != 0:
            raise RuntimeError(self.library.model_last_error().decode())
        return y


def check(x: torch.Tensor, y: torch.Tensor) -> None:
    torch.testing.assert_close(y, (x * x.flip(1)).sum(1), rtol=1e-3, atol=1e-2)


def main() -> None:
    kernel = MirroredDot(sys.argv[1])
    for shape in [(8, 100), (0, 100), (8, 20_000)]:
        x = torch.randn(shape, device="cuda")
        check(x, kernel(x))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = kernel(x)
    x.normal_()
    graph.replay()
    check(x, y)
    print("the results match")


if __name__ == "__main__":
    main()
