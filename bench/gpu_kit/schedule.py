"""Runs steps side by side within a budget of time, and writes down how each went."""

import collections
import os
import textwrap
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TextIO

from .machine import Failed, Job, LeftOut, Machine, Mode, OutOfTime

# So that one kernel that hangs does not take its group's whole time.
MOST_SECONDS_FOR_A_STEP = 120
# Each may hold a context, which takes hundreds of MiB of the GPU's memory.
MOST_STEPS_AT_ONCE = 32


@dataclass
class Step:
    """It has passed unless a function raises."""

    name: str
    work: Callable[[Job], None]
    timing: Callable[[Job], None] | None = (
        None  # runs after all steps' work, with the GPU to itself
    )


@dataclass
class Group:
    ends_by: float
    steps: list[Step]


class Results:
    def __init__(self, file: TextIO, start: float) -> None:
        self.file, self.start = file, start
        self.counts: collections.Counter[str] = collections.Counter()
        self.lock = threading.Lock()

    def write(self, text: str) -> None:
        with self.lock:
            print(text, file=self.file, flush=True)
            print(text, flush=True)

    def add(self, verdict: str, name: str, note: str) -> None:
        with self.lock:
            self.counts[verdict] += 1
        first, _, rest = note.strip().partition("\n")
        line = f"{time.monotonic() - self.start:4.0f} s  {verdict:<11} {name:<44} {first}"
        self.write(f"{line}\n{textwrap.indent(rest, ' ' * 8)}".rstrip())

    def finish(self) -> int:
        """Gives the exit status."""
        self.write(", ".join(f"{count} {verdict}" for verdict, count in self.counts.items()))
        return 1 if self.counts["FAILED"] or self.counts["OUT OF TIME"] else 0


def attempt(work: Callable[[Job], None], job: Job) -> tuple[str, str]:
    """The verdict, and what more there is to say."""
    try:
        job.seconds_left()
        job.folder.mkdir(parents=True, exist_ok=True)
        work(job)
    except LeftOut as reason:
        return "left out", str(reason)
    except OutOfTime as reason:
        return "OUT OF TIME", str(reason)
    except Failed as reason:
        return "FAILED", str(reason)
    except Exception:
        return "FAILED", "the kit itself broke\n" + traceback.format_exc()
    if job.machine.mode is Mode.REHEARSAL:
        return "rehearsed", "; ".join(["values not compared", *job.notes])
    return "passed", "; ".join(job.notes)


def run_groups(machine: Machine, groups: list[Group], budget: float, results: Results) -> None:
    def deadline(share: float) -> float:
        return min(results.start + share * budget, time.monotonic() + MOST_SECONDS_FOR_A_STEP)

    def begin(step: Step, ends_by: float) -> Job | None:
        """Gives the job if its timing is still to come."""
        job = Job(machine, machine.work / step.name, deadline(ends_by))
        verdict, note = attempt(step.work, job)
        if step.timing and verdict in ("passed", "rehearsed"):
            return job
        results.add(verdict, step.name, note)
        return None

    pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_STEPS_AT_ONCE))
    try:
        started = [
            (step, pool.submit(begin, step, group.ends_by))
            for group in groups
            for step in group.steps
        ]
        begun = [(step, outcome.result()) for step, outcome in started]
    finally:
        pool.shutdown(cancel_futures=True)
    for step, job in begun:
        if job and step.timing:
            job.deadline = deadline(1.0)
            verdict, note = attempt(step.timing, job)
            results.add(verdict, step.name, note)
