"""Prints the tables of docs/performance.md. The PyTorch parts need the cuctx package installed."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

import compile_time
from turns import BENCH, PYTORCH, RUN, Job, Timed, Worker, compare, prepare, row, take_turns

BUILD = BENCH.parent / "build-bench"
BLOCKING = ("env", "CUDA_LAUNCH_BLOCKING=1")
MODELS = {
    "gpt2_training 16 1024": ("GPT-2 step, 16×1024", 7),
    "gpt2_training 8 512": ("GPT-2 step, 8×512", 31),
    "resnet_training 64": ("ResNet-50 step, batch 64", 31),
    "generation 8": ("`generate`, per token", 31),
    "decode_graph": ("GPT-2 decode step as a graph", 15),
    "encoder 1": ("12-layer encoder, batch 1", 31),
}


@functools.cache
def build(target: str) -> None:
    configure = BENCH.parent / "tools" / "configure"
    subprocess.run([configure, BUILD, "-DCMAKE_BUILD_TYPE=Release"], check=True, stdout=sys.stderr)
    subprocess.run(["cmake", "--build", BUILD, "--target", target, "-j"], check=True, stdout=sys.stderr)


def native(part: str) -> None:
    build("bench")
    done = subprocess.run([BUILD / "bin" / "bench", part], check=True, stdout=subprocess.PIPE, text=True)
    for line in done.stdout.splitlines():
        row(*line.split("\t"))


def models() -> None:
    prefixes = {
        "a plain run": (),
        "`cuctx run`": (*RUN, "--"),
        "`cuctx run --dump`": (*RUN, "--dump", "--"),
        "`CUDA_LAUNCH_BLOCKING=1`": BLOCKING,
        "a second plain process": (),
    }
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(*prefix, *PYTORCH)) for name, prefix in prefixes.items()}
        for work, (what, rounds) in MODELS.items():
            jobs = {f"{what}: {name}": Job(worker, work) for name, worker in workers.items()}
            # The largest one fills the GPU's memory.
            if work != next(iter(MODELS)):
                prepare(list(jobs.values()))
            compare("a plain run", jobs.pop(f"{what}: a plain run"), jobs, rounds)


def sanitizer() -> None:
    with (
        Worker(*PYTORCH) as plain,
        Worker("compute-sanitizer", "--log-file", os.devnull, *PYTORCH) as checked,
    ):
        for batch in 1, 32:
            what, work = f"12-layer encoder, batch {batch}: compute-sanitizer", f"encoder {batch}"
            compare("a plain run", Job(plain, work), {what: Job(checked, work)}, 3)


def short_call() -> None:
    with Worker(*PYTORCH) as worker:
        what = "an extension's call with 7 tensors and 33 fields"
        variants = {f"`{mode}`, {what}": Job(worker, f"short_call {mode}") for mode in ("record", "trace")}
        compare("the bare call", Job(worker, "short_call bare"), variants, 201)


def training() -> None:
    with Worker(*PYTORCH) as plain, Worker(*BLOCKING, *PYTORCH) as blocking:
        variants = {
            "`trace`, the example extension's training step": Job(plain, "example_training traced"),
            "the same inside a Python `cuctx.scope`": Job(plain, "example_training scoped"),
            "`CUDA_LAUNCH_BLOCKING=1` instead": Job(blocking, "example_training disabled"),
        }
        compare("`CUCTX_DISABLE`", Job(plain, "example_training disabled"), variants)


def lookups() -> None:
    skipping = ("env", "CUCTX_SKIP_CHECKS=index-out-of-range")
    with Worker(*RUN, "--", *PYTORCH) as scanned, Worker(*skipping, *RUN, "--", *PYTORCH) as unscanned:
        for batch in 1024, 262144:
            what, work = (
                f"the scans for bad values, in a step that looks up {batch} tokens",
                f"lookups {batch}",
            )
            compare("`cuctx run` without them", Job(unscanned, work), {what: Job(scanned, work)})


def dump() -> None:
    build("bench")
    program = BUILD / "bin" / "bench_dump_worker"
    with Worker(program) as armed, Worker("env", "CUCTX_DUMP=off", program) as plain:
        for place in "stream", "graph":
            variants = {
                f"`-DCUCTX_DUMP` in {name}, 20 µs kernels in a {place}": Job(armed, f"{place} {way}")
                for name, way in [("`record` mode", "record"), ("the default mode", "default")]
            }
            compare("bare launches, no dump", Job(plain, f"{place} bare"), variants, 15)


def start() -> None:
    def starting(*prefix: str) -> Timed:
        script = "import os, torch; torch.ones(1, device='cuda').item(); os._exit(0)"

        def seconds() -> float:
            begun = time.perf_counter()
            subprocess.run([*prefix, sys.executable, "-c", script], check=True)
            return time.perf_counter() - begun

        return seconds

    variants = {"`cuctx run`": (*RUN, "--"), "`cuctx run --dump`": (*RUN, "--dump", "--"), "nothing": ()}
    plain, *others = take_turns([starting(*prefix) for prefix in [(), *variants.values()]], 5)
    for name, times in zip(variants, others, strict=True):
        added = statistics.median(own - other for own, other in zip(times, plain, strict=True))
        against = f"`import torch` and a first launch ({statistics.median(plain):.1f} s)"
        row(f"the start with {name} added", against, f"{added:.2f} s more")


def stacks() -> None:
    subprocess.run([*RUN, "--", sys.executable, BENCH / "watched_memory.py"], check=True)


def show() -> None:
    build("cuctx_command")
    subprocess.run([sys.executable, BENCH / "show.py", BUILD / "bin" / "cuctx"], check=True)


PARTS: dict[str, Callable[[], None]] = {
    **{
        part.__name__: part
        for part in (models, sanitizer, start, lookups, stacks, short_call, training, dump)
    },
    **{part: functools.partial(native, part) for part in ("host", "launches", "kernels", "report", "memory")},
    "compile": compile_time.measure,
    "show": show,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}: choose among {', '.join(PARTS)}")
    print("| What | Against | Result |\n|---|---|---|", flush=True)
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
