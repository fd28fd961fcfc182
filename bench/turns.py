"""Processes that take turns at the same work, and the table of their ratios."""

import random
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
RUN = (sys.executable, "-m", "cuctx", "run")
PYTORCH = (sys.executable, str(BENCH / "pytorch_worker.py"))

Timed = Callable[[], float]


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


class Worker(subprocess.Popen[str]):
    """For each line on its input, the command does the work of that name and prints the seconds."""

    def __init__(self, *command: str | Path) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@dataclass
class Job:
    worker: Worker
    work: str

    def begin(self) -> None:
        print(self.work, file=self.worker.stdin, flush=True)

    def end(self) -> float:
        if answer := self.worker.stdout and self.worker.stdout.readline():
            return float(answer)
        sys.exit(f"a worker has ended during `{self.work}`, with status {self.worker.wait()}")

    def __call__(self) -> float:
        self.begin()
        return self.end()


def prepare(jobs: Sequence[Job]) -> None:
    """The first time takes longest, and isn't measured, so the workers do it side by side."""
    for job in jobs:
        job.begin()
    for job in jobs:
        job.end()


def take_turns(variants: Sequence[Timed], rounds: int) -> list[list[float]]:
    """The times of each variant. The first run after another finds cold caches, so the order varies."""
    times: list[list[float]] = [[] for _ in variants]
    for number in range(rounds):
        for place in random.Random(number).sample(range(len(variants)), len(variants)):
            times[place].append(variants[place]())
    return times


def with_time(what: str, seconds: float) -> str:
    return f"{what} ({seconds * 1e3:.2f} ms)" if seconds >= 1e-4 else f"{what} ({seconds * 1e6:.1f} µs)"


def compare(against: str, base: Timed, variants: Mapping[str, Timed], rounds: int = 41) -> None:
    """Neighbouring runs share the machine's state, so the median is taken of each round's ratio."""
    take_turns([base, *variants.values()], 1)
    plain, *others = take_turns([base, *variants.values()], rounds)
    against = with_time(against, statistics.median(plain))
    for what, times in zip(variants, others, strict=True):
        ratio = statistics.median(own / other for own, other in zip(times, plain, strict=True))
        row(what, against, f"{ratio:.3f}×")
        against = "the same"
