"""What cuctx adds to the time that a file takes to compile."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from turns import BENCH, Timed, row, take_turns

KERNEL = "__global__ void k(float* p) { *p = 1; }\n"


def compiling(source: str, *flags: str) -> Timed:
    def seconds() -> float:
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "k.cu").write_text(source)
            start = time.perf_counter()
            subprocess.run(
                ["nvcc", "-w", "-std=c++17", f"-I{BENCH.parent}/include", *flags, "-c", "k.cu"],
                check=True,
                cwd=folder,
            )
            return time.perf_counter() - start

    return seconds


def measure() -> None:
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
        plain, with_fmt, header_only, separate = map(statistics.median, take_turns(variants, 3))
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
