"""Work that goes through extensions which include cuctx."""

import contextlib
import functools
import itertools
import sys
from pathlib import Path
from typing import Any

import torch
from models import Work

BENCH = Path(__file__).resolve().parent
sys.path.insert(0, str(BENCH.parent / "examples" / "extension"))


@functools.cache
def shared_trainer() -> Any:
    import train

    return train.Trainer(None), train.batches(20)


def example_training(variant: str) -> Work:
    import cuctx
    import inline

    built = inline.build("lookup_disabled", ("-DCUCTX_DISABLE",)) if variant == "disabled" else inline.build()
    trainer, data = shared_trainer()
    batches = itertools.cycle(enumerate(data))

    def step() -> None:
        trainer.kernels = built
        number, ids = next(batches)
        with cuctx.scope("train", step=number) if variant == "scoped" else contextlib.nullcontext():
            trainer.step(ids)

    return Work(step, 20)


@functools.cache
def convolution() -> Any:
    import cuctx
    from torch.utils.cpp_extension import load

    return cuctx.extension(
        load, "cuctx_bench_call", [str(BENCH / "short_call.cu")], extra_cuda_cflags=["-O3"]
    )


def short_call(variant: str) -> Work:
    call = getattr(convolution(), variant)
    shapes = (2, 64, 32), (64, 4), (64,), (2, 32), (2, 64, 3), (2, 64, 3)
    tensors = [torch.randn(shape, device="cuda") for shape in shapes]

    def calls() -> None:
        for _ in range(500):
            call(*tensors)

    return Work(calls, 1, 500)
