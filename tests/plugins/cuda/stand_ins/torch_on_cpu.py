"""For a rehearsal of the GPU kit: `python` with a PyTorch whose "cuda" is the CPU.

Streams, events and graphs take any call and do nothing, and assert_close compares nothing.
"""

import runpy
import sys
from unittest import mock

import torch


class OnCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        def moved(value):
            return "cpu" if isinstance(value, str) and value == "cuda" else value

        named = {key: moved(value) for key, value in (kwargs or {}).items()}
        if function is torch.Tensor.to:
            named["copy"] = True
        return function(*map(moved, args), **named)


for name in ["CUDAGraph", "Event", "Stream", "current_stream", "graph", "stream", "synchronize"]:
    assert hasattr(torch.cuda, name)
    setattr(torch.cuda, name, mock.MagicMock())
torch.cuda.current_stream.return_value.cuda_stream = 0
torch.cuda.Event.return_value.elapsed_time.return_value = 1.0
for name in ["memory_allocated", "max_memory_allocated", "reset_peak_memory_stats"]:
    assert hasattr(torch.cuda, name)
    setattr(torch.cuda, name, lambda: 0)
torch.testing.assert_close = mock.create_autospec(torch.testing.assert_close)

is_module = sys.argv[1] == "-m"
del sys.argv[: 2 if is_module else 1]
with OnCpu():
    (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
