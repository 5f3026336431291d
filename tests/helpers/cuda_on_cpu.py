"""Runs the CUDA source that `tenon build` wrote on the CPU, through the headers in cuda_shim."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np

SHIM = Path(__file__).parent / "cuda_shim"
FLAGS = ["-std=c++20", "-shared", "-fPIC", "-pthread", "-fvisibility-inlines-hidden"]
FLAGS += ["-fno-gnu-unique", f"-I{SHIM}", "-include", "ptx.h"]
INSTRUCTIONS = {
    r"mma\.\S*m16n8k(\d+)\.row\.col\.\w+\.(\w+)\.(\w+)": r'mma(c, a, b, \1, "\2", "\3")',
    r"ldmatrix\.sync\.aligned\.m8n8\.x\d\.trans": "ldmatrix(r, row, true)",
    r"ldmatrix\.sync\.aligned\.m8n8\.x\d": "ldmatrix(r, row, false)",
    r"cp\.async\.c[ag]\.shared\.global \[%0\], \[%1\], (\d+)": r"cp_async(to, from, \1, valid)",
    r"cp\.async\.commit_group": "commit_group()",
    r"cp\.async\.wait_group (\d+)": r"wait_group(\1)",
}


def without_ptx(source):
    for instruction, call in INSTRUCTIONS.items():
        source = re.sub(
            rf'(?s)asm volatile\("{instruction}.*?\);$', f"shim::{call};", source, flags=re.M
        )
    return source


class OnCpu:
    """The launcher and the kernels of a built folder."""

    def __init__(self, folder):
        (folder / "model.cpp").write_text(without_ptx((folder / "model.cu").read_text()))
        command = ["g++", *FLAGS, "model.cpp", "-o", "model.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        self.library = ctypes.CDLL(folder / "model.so")
        self.library.model_workspace_bytes.restype = ctypes.c_int64
        self.library.model_last_error.restype = ctypes.c_char_p
        self.symbols = re.findall(
            r"_t (\w+)[,)]", re.search(r"workspace_bytes\(.*", (folder / "model.h").read_text())[0]
        )

    def launch(self, arrays, state=None, **extents):
        """Gives the status and the last tensor."""
        scalars = [ctypes.c_int64(extents[name]) for name in self.symbols]
        workspace = np.zeros(max(self.library.model_workspace_bytes(*scalars), 0), np.uint8)
        tensors = [aligned(array) for array in (*arrays, workspace)]
        pointers = [ctypes.c_void_p(each.ctypes.data if each.size else 0) for each in tensors]
        kept = [] if state is None else [ctypes.c_void_p(state.ctypes.data)]
        status = self.library.model_launch(*pointers[:-1], *scalars, *kept, pointers[-1], None)
        return status, tensors[-2]


def aligned(array):
    raw = np.zeros(array.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
