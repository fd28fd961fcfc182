"""A worker of turns.py. A line names a function of models.py or extensions.py, and its arguments."""

import gc
import sys
import time

import extensions
import models
import torch


def seconds_for(work: models.Work) -> float:
    # Another process has just had the caches and the GPU.
    work.step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(work.repeats):
        work.step()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    # Several workers share the GPU's memory.
    if torch.cuda.memory_reserved() > 12 << 30:
        torch.cuda.empty_cache()
    return seconds / work.repeats / work.units


def main() -> None:
    made: dict[str, models.Work] = {}
    for line in sys.stdin:
        name, *arguments = line.split()
        if line not in made:
            made = {known: work for known, work in made.items() if known.split()[0] == name}
            gc.collect()
            torch.cuda.empty_cache()
            torch.manual_seed(0)
            made[line] = (vars(models) | vars(extensions))[name](*arguments)
        print(seconds_for(made[line]), flush=True)


if __name__ == "__main__":
    main()
