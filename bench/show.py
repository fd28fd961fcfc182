"""Times `cuctx show` on 10,000 ranks, made of the files of a real job: bench/show.py PATH/TO/cuctx"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from turns import row

SAVED = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "saved" / "label"
RANKS = 10_000


def write_job(folder: Path) -> int:
    reports = [json.loads(path.read_text()) for path in sorted(SAVED.glob("*.json"))]
    size = 0
    for rank in range(RANKS):
        report = reports[rank % len(reports)]
        report["environment"] |= {"rank": rank, "world_size": RANKS, "host": f"node{rank // 8}"}
        size += (folder / f"{rank}.json").write_text(json.dumps(report))
    return size


def seconds_for(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        size = write_job(Path(folder))
        for options in [], ["--each"]:
            seconds = statistics.median(
                seconds_for([sys.argv[1], "show", *options, folder]) for _ in range(3)
            )
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
            what = f"`{' '.join(['cuctx show', *options])}` of {RANKS:,} reports ({size / 1e6:.0f} MB)"
            row(what, "", f"{seconds:.1f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
