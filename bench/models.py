"""A worker for run.py: it runs the named piece of work for each line on its input, and prints the seconds."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples" / "extension"))


@functools.cache
def shared_trainer() -> Any:
    import train

    return train.Trainer(None), train.batches(20)


@functools.cache
def extension(disabled: bool) -> Any:
    import inline

    return inline.build("lookup_disabled", ("-DCUCTX_DISABLE",)) if disabled else inline.build()


def training(variant: str) -> Callable[[], None]:
    import cuctx

    built, scoped = extension(variant == "disabled"), variant == "scoped"
    trainer, data = shared_trainer()

    def steps() -> None:
        trainer.kernels = built
        for step, ids in enumerate(data):
            with cuctx.scope("train", step=step) if scoped else contextlib.nullcontext():
                trainer.step(ids)

    return steps


def encoder(batch: str) -> Callable[[], None]:
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).cuda().half().eval()
    tokens = torch.randn(int(batch), 256, 768, device="cuda").half()

    def passes() -> None:
        with torch.no_grad():
            for _ in range(10):
                model(tokens)

    return passes


def lookups(batch: str) -> Callable[[], None]:
    model = torch.nn.Sequential(torch.nn.Embedding(32000, 256), torch.nn.Linear(256, 10)).cuda()
    ids, labels = (torch.randint(bound, (int(batch),), device="cuda") for bound in (32000, 10))

    def steps() -> None:
        for _ in range(10):
            torch.nn.functional.cross_entropy(model(ids), labels).backward()

    return steps


def main() -> None:
    made: dict[str, Callable[[], None]] = {}
    for line in sys.stdin:
        kind, argument = line.split()
        if line not in made:
            made[line] = {"training": training, "encoder": encoder, "lookups": lookups}[kind](argument)
        torch.cuda.synchronize()
        start = time.perf_counter()
        made[line]()
        torch.cuda.synchronize()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
