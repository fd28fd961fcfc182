"""The resident memory of a Python program over a long life. Run it under `cuctx run`."""

import resource
from collections.abc import Callable
from pathlib import Path

import torch
from turns import row

COUNTER = torch.zeros(1, device="cuda")


def resident_after(work: Callable[[], object]) -> float:
    """In MiB."""
    work()
    torch.cuda.synchronize()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def launch(count: int) -> None:
    for _ in range(count):
        COUNTER.zero_()


def launch_from_stack(number: int, depth: int = 24) -> None:
    """Each bit of the number chooses the line of one frame."""
    if depth == 0:
        launch(1)
    elif number % 2 == 0:
        launch_from_stack(number // 2, depth - 1)
    else:
        launch_from_stack((number - 1) // 2, depth - 1)


def launch_from_stacks(first: int, end: int) -> None:
    for number in range(first, end):
        launch_from_stack(number)


def main() -> None:
    start = resident_after(lambda: launch(1_000_000))
    steady = resident_after(lambda: launch(9_000_000))
    row("memory after 10 million watched launches", "after 1 million", f"{steady - start:.1f} MiB more")
    for first, end in (0, 100_000), (100_000, 400_000), (400_000, 500_000):
        grown = resident_after(lambda: launch_from_stacks(first, end))  # noqa: B023
        row(
            f"memory after {end:,} distinct stacks of 30 frames",
            "before them",
            f"{grown - steady:.1f} MiB more",
        )


if __name__ == "__main__":
    main()
