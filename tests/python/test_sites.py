"""The site of real faults, against compute-sanitizer's. The run ends with the counts of docs/dump.md."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tools import ROOT, made_once, package_folder, run

pytestmark = pytest.mark.usefixtures("gpu")
BINARIES = Path(os.environ.get("CUCTX_TEST_BINARIES", ROOT / "build" / "bin"))
OPTIMIZED, DEBUG, PLAIN = (BINARIES / f"sited_faults{suffix}" for suffix in ("", "_debug", "_plain"))
SCRIPT = ROOT / "tests" / "python" / "scripts" / "sited.py"
TIMEOUT = ["timeout", "-s", "KILL", "100"]

# Cases of sited_faults.cu. In the first group the warp waits, so the site must be whole.
WAITING = """
    load load.byte load.double load.vector load.steps load.graph load.busy load.unwrapped load_with_offset
    load_if_odd load_in_cube inlined generic take_ticket swap shared_load misaligned_load overflow
    store_and_wait
"""
OTHERS = """
    store store.short store.vector store.steps store.graph store.row store_in_branch store_in_loop add
    load_in_loop copy_async shared_store shared_add shared_in_loop misaligned_store local trap called
    store_and_call load.pool chosen
"""
UNOPTIMIZED = "load load.vector store add take_ticket inlined called shared_load shared_store"


class Fault:
    def __init__(self, folder, *command, code=1, **variables):
        path = folder / "report.json"
        self.output = run(*TIMEOUT, *command, code=code, CUCTX_REPORT=path, **variables)
        (folder / "output.txt").write_text(self.output)
        self.report = json.loads(path.read_text())
        self.site = self.report.get("site", {})
        self.verdict = self.report["blame"]["verdict"]
        self.launches = self.report["blame"]["launches"]
        self.hints = {hint["id"]: hint["evidence"] for hint in self.report["hints"]}


def from_table(address, output):
    """Two runs have their memory at different places."""
    table = re.search(r"table at (0x\w+)", output)
    return (int(address, 16) - (int(table[1], 16) if table else 0)) % 2**64


def as_cuctx_says(fault):
    site, access = fault.site, fault.site.get("access", {})
    return {
        "line": "line" in site and (Path(site["file"]).name, site["line"]),
        "block": site.get("block"),
        "thread": site.get("thread"),
        "size": access.get("bytes"),
        "address": "address" in access and [from_table(access["address"], fault.output)],
    }


def as_the_sanitizer_says(folder, *command, **variables):
    options = ["--print-limit", "1", "--show-backtrace", "device", "--report-api-errors", "no"]
    output = run(*TIMEOUT, "compute-sanitizer", *options, *command, code=None, CUCTX_DUMP="off", **variables)
    (folder / "sanitizer.txt").write_text(output)
    text = "\n".join(line for line in output.splitlines() if line.startswith("====="))
    file, line = re.search(r" in (\S+):(\d+)", text).groups()
    thread, block = re.search(r"by thread \((.+)\) in block \((.+)\)", text).groups()
    size, address = re.search(r"of size (\d+)", text), re.search(r" (0x\w+) is ", text)
    return {
        "line": (Path(file).name, int(line)),
        "block": json.loads(f"[{block}]"),
        "thread": json.loads(f"[{thread}]"),
        "size": size and int(size[1]),
        "address": address and [from_table(address[1], output)],
    }


@pytest.fixture
def compare(tmp_path, record_property):
    def missing_parts(fault, *command, **variables):
        ours, theirs = as_cuctx_says(fault), as_the_sanitizer_says(tmp_path, *command, **variables)
        outcomes = {
            part: "absent" if not ours[part] else "right" if ours[part] == theirs[part] else "wrong"
            for part in ours
            if theirs[part]
        }
        record_property("site", outcomes)
        assert "wrong" not in outcomes.values(), (ours, theirs)
        assert outcomes["line"] == "right"
        return {part for part, outcome in outcomes.items() if outcome == "absent"}

    return missing_parts


@pytest.fixture
def command(site):
    return [site / "cuctx" / "bin" / "cuctx", "run", "--dump", "--"]


@pytest.fixture(scope="session")
def extension(shared, site):
    def build(folder):
        torch = package_folder("torch")
        flags = ["-std=c++17", "-arch=native", "-lineinfo", "-DCUCTX_DUMP", "-shared", "-Xcompiler=-fPIC"]
        folders = [f"-I{site}/cuctx/include", f"-I{torch}/include", f"-L{torch}/lib"]
        libraries = ["-ltorch_cpu", "-ltorch_cuda", "-lc10", "-lc10_cuda"]
        source = ROOT / "tests" / "programs" / "sited_extension.cu"
        run("nvcc", *flags, *folders, source, *libraries, "-o", folder / "sited.so")

    return made_once(shared / "sited", build) / "sited.so"


def test_an_extension(extension, site, compare, tmp_path):
    program = [sys.executable, SCRIPT, "extension", extension]
    fault = Fault(tmp_path, *program, CUCTX_TEST_INSTALL="plain", PYTHONPATH=site)
    # Its load overwrites the address, and the index that it came from.
    assert compare(fault, *program) <= {"thread", "address"}
    assert fault.verdict == "exact"
    assert "table has 500 rows" in fault.hints["out-of-bounds"]


@pytest.mark.parametrize("case", ["triton_load", "triton_store", "triton_atomic"])
def test_triton(case, command, compare, tmp_path):
    fault = Fault(tmp_path, *command, sys.executable, SCRIPT, case)
    missing = compare(fault, sys.executable, SCRIPT, case)
    assert fault.site["source"].endswith(f"# site: {case}")
    assert (fault.verdict, fault.launches[0]["occurrence"]) == ("exact", 8)
    assert case != "triton_load" or not missing


@pytest.mark.parametrize("case", (WAITING + OTHERS).split())
def test_optimized_code(case, compare, tmp_path):
    missing = compare(Fault(tmp_path, OPTIMIZED, case), OPTIMIZED, case)
    assert case not in WAITING.split() or not missing


@pytest.mark.parametrize("case", UNOPTIMIZED.split())
def test_debug_code(case, compare, tmp_path):
    compare(Fault(tmp_path, DEBUG, case), DEBUG, case)


@pytest.mark.parametrize(
    ("case", "hint", "evidence"),
    [
        ("inlined", "out-of-bounds", "image[7000000000, 3], and image has 500 rows"),
        ("past_the_end", "out-of-bounds", "x has 1025 rows"),
        ("store", "out-of-bounds", "table has 500 elements"),
        ("load_if_odd", "out-of-bounds", "table[7000000000]"),
        ("local", "out-of-bounds", "local memory"),
        ("load.null", "null-pointer", "goes through it"),
        ("load.freed", "freed-pointer", "goes through it"),
        ("overflow", "int32-overflow", "what 2621374464 becomes in an `int`"),
        ("misaligned_load", "misaligned-pointer", "table[3], 12 bytes past a multiple of 16"),
        ("shared_load", "shared-memory-overrun", "byte 400000 of"),
        ("no_shared", "shared-memory-overrun", "0 static and 0 dynamic bytes"),
        ("recursion", "stack-overflow", "ran out of stack"),
        ("trap", "device-assert", "trap"),
    ],
)
def test_the_one_cause(case, hint, evidence, tmp_path):
    fault = Fault(tmp_path, OPTIMIZED, case)
    assert list(fault.hints) == [hint]
    assert evidence in fault.hints[hint]


@pytest.mark.parametrize("mode", ["", "record", "trace"])
@pytest.mark.parametrize("case", ["load.steps", "load.graph", "load.busy", "store.steps", "store.row"])
def test_the_verdict(case, mode, tmp_path):
    fault = Fault(tmp_path, OPTIMIZED, case, CUCTX_MODE=mode)
    assert {launch["kernel"] for launch in fault.launches} == {f"sited::{case.split('.')[0]}<float>"}
    steps = [launch["scopes"][0]["values"]["index"] for launch in fault.launches if launch["scopes"]]
    assert 7 in steps
    # A store's warp may be gone, and its arguments with it.
    if case.startswith("load") or (case == "store.steps" and mode != "record"):
        assert (fault.verdict, steps) == ("exact", [7])


def test_an_unwrapped_kernel_is_named_and_its_neighbours_are_not_blamed(tmp_path):
    fault = Fault(tmp_path, OPTIMIZED, "load.unwrapped")
    assert (fault.verdict, fault.site["kernel"]) == ("outside", "sited::load<float>")


def test_with_no_lines_there_is_the_offset(command, tmp_path):
    fault = Fault(tmp_path, *command, PLAIN, "load")
    assert (fault.site["kernel"], fault.site["thread"]) == ("sited::load<float>", [37, 0, 0])
    assert fault.site["offset"] > 0
    assert "line" not in fault.site
    assert "-lineinfo" in fault.report["next_steps"][0]


@pytest.mark.parametrize("case", ["store.sync", "store.copy", "store.poll", "store.free"])
def test_a_wait_gives_the_error_of_a_store(case, command, tmp_path):
    assert "the wait gave 700" in Fault(tmp_path, OPTIMIZED, case).output
    assert "the wait gave 700" in Fault(tmp_path, *command, PLAIN, case).output


@pytest.mark.parametrize("case", ["plain_assert", "own_assert"])
def test_an_assertion_keeps_its_code(case, tmp_path):
    assert Fault(tmp_path, OPTIMIZED, case).report["status"]["code"] == 710


def test_pytorchs_assertion_keeps_its_report(command, tmp_path):
    fault = Fault(tmp_path, *command, sys.executable, SCRIPT, "embedding")
    assert fault.report["status"]["code"] == 710
    assert "7000000000" in fault.hints["index-out-of-range"]


def test_the_report_comes_before_the_abort_that_the_user_asked_for(tmp_path):
    own = {
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": 1,
        "CUDA_COREDUMP_FILE": tmp_path / "own",
        "CUDA_COREDUMP_GENERATION_FLAGS": "skip_nonrelocated_elf_images,skip_global_memory,"
        "skip_shared_memory,skip_local_memory,skip_constbank_memory",
    }
    fault = Fault(tmp_path, OPTIMIZED, "load", code=-signal.SIGABRT, **own)
    assert fault.site["thread"] == [37, 0, 0]
    assert "faulted  sited::load<float>" in fault.output
    assert (tmp_path / "own").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("how", ["command", "install"])
def test_a_profiler_is_kept_from_starting(how, command, site, tmp_path):
    prefix = command if how == "command" else ["env", "CUCTX_TEST_INSTALL=early", f"PYTHONPATH={site}"]
    fault = Fault(tmp_path, *prefix, sys.executable, SCRIPT, "profiled")
    (line,) = re.findall("^cuctx: .*", fault.output, re.MULTILINE)
    assert "a profiler was kept from starting" in line
    assert fault.site["source"].endswith("# site: triton_load")


def test_arming_too_late(site, tmp_path):
    fault = Fault(tmp_path, sys.executable, SCRIPT, "triton_load", CUCTX_TEST_INSTALL="late", PYTHONPATH=site)
    assert "RuntimeWarning" in fault.output
    assert not fault.site
    assert any("CUDA had started" in note for note in fault.report["notes"])


def test_a_healthy_model_gives_the_same_result(command):
    program = [sys.executable, SCRIPT, "healthy"]
    assert run(*TIMEOUT, *command, *program) == run(*TIMEOUT, *program)
