"""Hands PyTorch's tensors on the GPU to the Python package, and takes its result back."""

import sys

import tenon
import torch


def main() -> None:
    model = tenon.compile(sys.argv[1], "cuda")
    x = torch.randn((8, 100), device="cuda")
    expected = (x * x.flip(1)).sum(1)
    torch.testing.assert_close(torch.from_dlpack(model(x)), expected, rtol=1e-3, atol=1e-3)
    y = torch.zeros_like(expected)
    model.bind([x], [y])()
    torch.testing.assert_close(y, expected, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    main()
