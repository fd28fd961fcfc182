"""Prints the table of docs/performance.md. The PyTorch parts need the cuctx package installed."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-bench"
NATIVE = ["host", "launches", "kernels", "report", "memory"]
KERNEL = "__global__ void k(float* p) { *p = 1; }\n"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def medians(variants: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Each round runs every variant once."""
    return [
        statistics.median(times)
        for times in zip(*([run() for run in variants] for _ in range(rounds)), strict=True)
    ]


def build(target: str) -> None:
    subprocess.run(
        [ROOT / "tools" / "configure", BUILD, "-DCMAKE_BUILD_TYPE=Release"], check=True, stdout=sys.stderr
    )
    subprocess.run(["cmake", "--build", BUILD, "--target", target, "-j"], check=True, stdout=sys.stderr)


def native(part: str) -> None:
    for line in subprocess.run(
        [BUILD / "bin" / "bench", part], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines():
        row(*line.split("\t"))


def compiling(source: str, *flags: str) -> Callable[[], float]:
    def seconds() -> float:
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "k.cu").write_text(source)
            start = time.perf_counter()
            subprocess.run(
                ["nvcc", "-w", "-std=c++17", f"-I{ROOT}/include", *flags, "-c", "k.cu"],
                check=True,
                cwd=folder,
            )
            return time.perf_counter() - start

    return seconds


def compile_times() -> None:
    bare = KERNEL + "int main() { k<<<1, 1>>>(nullptr); return cudaGetLastError(); }"
    formats = '#define FMT_HEADER_ONLY\n#include <fmt/format.h>\nauto text = fmt::format("{}", 1);\n' + bare
    wrapped = "#include <cuctx/cuctx.hpp>\n" + KERNEL + "int main() { CUCTX_LAUNCH(k, {1, 1}, nullptr); }"
    for flags in (), ("-O2",), ("-O3",):
        variants = [
            compiling(bare, *flags),
            compiling(formats, *flags),
            compiling(wrapped, *flags),
            compiling(wrapped, "-DCUCTX_SEPARATE", *flags),
        ]
        plain, with_fmt, header_only, separate = medians(variants, 3)
        suffix = f", `{flags[0]}`" if flags else ""
        row(
            f"compiling a one-kernel file, header-only{suffix}",
            f"one `fmt::format` ({with_fmt:.1f} s)",
            f"{header_only / with_fmt:.2f}×",
        )
        row(
            f"the same with the cold code compiled once{suffix}",
            f"the bare file ({plain:.1f} s)",
            f"{separate / plain:.2f}×",
        )


class Worker:
    def __init__(self, *prefix: str) -> None:
        command = [*prefix, sys.executable, str(ROOT / "bench" / "models.py")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def doing(self, work: str) -> Callable[[], float]:
        def seconds() -> float:
            assert self.process.stdin and self.process.stdout
            print(work, file=self.process.stdin, flush=True)
            return float(self.process.stdout.readline())

        return seconds


def compare(
    against: str, repeats: int, base: Callable[[], float], variants: dict[str, Callable[[], float]]
) -> None:
    """Neighbouring runs share the machine's state, so the median is taken of each round's ratio."""
    runs = [base, *variants.values()]
    medians(runs, 2)
    rounds = []
    for number in range(51):
        # The first run after another process's finds cold caches, so the order varies.
        order = random.Random(number).sample(range(len(runs)), len(runs))
        times = {place: runs[place]() for place in order}
        rounds.append(times)
    against += f" ({statistics.median(times[0] for times in rounds) / repeats * 1e3:.2f} ms)"
    for place, what in enumerate(variants, 1):
        row(
            what,
            against if place == 1 else "the same",
            f"{statistics.median(times[place] / times[0] for times in rounds):.3f}×",
        )


def pytorch(parts: list[str]) -> None:
    plain, watched, dumping, blocking = workers = [
        Worker(),
        Worker(sys.executable, "-m", "cuctx", "run", "--"),
        Worker(sys.executable, "-m", "cuctx", "run", "--dump", "--"),
        Worker("env", "CUDA_LAUNCH_BLOCKING=1"),
    ]
    instead = "`CUDA_LAUNCH_BLOCKING=1` instead"
    if "training" in parts:
        variants = {
            "`trace`, the example extension's training step": plain.doing("training traced"),
            "the same inside a Python `cuctx.scope`": plain.doing("training scoped"),
            instead: blocking.doing("training disabled"),
        }
        compare("`CUCTX_DISABLE`", 20, plain.doing("training disabled"), variants)
    for batch in (32, 1) if "encoder" in parts else ():
        work = f"encoder {batch}"
        compare(
            "a plain run",
            10,
            plain.doing(work),
            {
                f"`cuctx run`, 12-layer encoder at batch {batch}": watched.doing(work),
                "`cuctx run --dump`": dumping.doing(work),
                instead: blocking.doing(work),
            },
        )
    if "lookups" in parts:
        unscanned = Worker(
            "env", "CUCTX_SKIP_CHECKS=index-out-of-range", sys.executable, "-m", "cuctx", "run", "--"
        )
        workers.append(unscanned)
        for batch in 1024, 262144:
            work = f"lookups {batch}"
            what = f"the scans for bad values, in a step that looks up {batch} tokens"
            compare("`cuctx run` without them", 10, unscanned.doing(work), {what: watched.doing(work)})
    for worker in workers:
        worker.process.communicate()


def main() -> None:
    every = [*NATIVE, "compile", "training", "encoder", "lookups", "show"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(every)}; all by default")
    parts = parser.parse_args().parts or every
    if unknown := set(parts) - set(every):
        parser.error(f"there is no part {', '.join(unknown)}: choose among {', '.join(every)}")
    if set(parts) & set(NATIVE):
        build("bench")
    if "show" in parts:
        build("cuctx_command")
    print("| What | Against | Result |\n|---|---|---|")
    for part in NATIVE:
        if part in parts:
            native(part)
    if {"training", "encoder", "lookups"} & set(parts):
        pytorch(parts)
    if "compile" in parts:
        compile_times()
    if "show" in parts:
        subprocess.run([sys.executable, ROOT / "bench" / "show.py", BUILD / "bin" / "cuctx"], check=True)


if __name__ == "__main__":
    main()
