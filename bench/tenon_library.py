"""The little of tenon's host API that timing a compilation without a process of its own needs."""

import ctypes
import time
from ctypes import POINTER, Structure, byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

EVENT_BEGIN, EVENT_END = 4, 5
TEXT_ONLY = 4


class Event(Structure):
    _fields_ = (("size", c_uint64), ("type", c_uint64), ("name", c_char_p))


Listener = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Event))


class ContextOptions(Structure):
    _fields_ = (("size", c_uint64), ("paths", c_void_p), ("listen", Listener), ("user", c_void_p))


class CompileOptions(Structure):
    _fields_ = (
        ("size", c_uint64),
        ("input", c_char_p),
        ("pipeline", c_char_p),
        ("unused", c_void_p * 5),
        ("flags", c_uint64),
        ("verify_inputs", c_void_p * 2),
    )


class HeapCounts(Structure):
    """glibc's mallinfo2."""

    _fields_ = (("counts", c_size_t * 10),)


class Library:
    def __init__(self, tenon: Path, notes_costs: bool = False) -> None:
        self.api = ctypes.CDLL(str(tenon.parents[1] / "lib" / "libtenon.so"))
        self.api.tenon_last_error.restype = c_char_p
        self.heap = ctypes.CDLL(None).mallinfo2
        self.heap.restype = HeapCounts
        # For each step, its CPU seconds and the bytes that the compilation holds at its end.
        self.costs: dict[str, list[float]] = {}
        self.listener = Listener(self.note) if notes_costs else Listener()
        options = ContextOptions(ctypes.sizeof(ContextOptions), None, self.listener)
        self.context = c_void_p()
        self.check(self.api.tenon_context_create(byref(options), byref(self.context)))
        self.began, self.bytes_before = 0.0, self.bytes_in_use()

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.api.tenon_last_error().decode())

    def note(self, _user: Any, event: Any) -> None:
        if event[0].type == EVENT_BEGIN:
            self.began = time.thread_time()
        elif event[0].type == EVENT_END:
            took = time.thread_time() - self.began
            self.costs[event[0].name.decode()] = [took, self.bytes_in_use() - self.bytes_before]

    def bytes_in_use(self) -> int:
        counts = self.heap().counts
        return int(counts[4] + counts[7])  # mapped, and in the arena

    def compile(self, script: Path, pipeline: str | None) -> c_void_p:
        options = CompileOptions(
            ctypes.sizeof(CompileOptions),
            bytes(script),
            pipeline.encode() if pipeline else None,
            flags=0 if pipeline else TEXT_ONLY,
        )
        program = c_void_p()
        self.check(self.api.tenon_compile(self.context, byref(options), byref(program)))
        return program

    def printed(self, script: Path) -> None:
        program = self.compile(script, None)
        self.check(self.api.tenon_program_print(program, byref((c_void_p * 2)())))
        self.api.tenon_program_destroy(program)

    def build(self, script: Path, pipeline: str, folder: Path) -> None:
        program = self.compile(script, pipeline)
        self.check(self.api.tenon_program_save(program, bytes(folder), c_uint64(0)))
        self.api.tenon_program_destroy(program)
