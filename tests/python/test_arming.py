"""Arming the dump, in front of the stand-in driver. Its debugger writes a dump that a real fault left."""

import re
import signal
import struct
import sys
import tarfile

import pytest

from tools import HOST, ROOT, run

FAULT = """
    handle = kernel("_ZN5sited4loadIfEEvPKT_PKlPS1_", "8 8 8")
    driver.cuLaunchKernel(handle, FAULT, 1, 1, 1, 1, 1, 0, None, addresses([c_void_p()] * 3), None)
    print("the wait gave", wait())
"""
ASK_FOR_TABLE = """
    print("the table gave", driver.cuGetExportTable(byref(c_void_p()), bytes([0x2C, 0x8E, 0x0A, 0xD8]) * 4))
"""


def bus_of(dump):
    sections_at, count = struct.unpack_from("<Q12xH", dump, 40)
    sections = (struct.unpack_from("<4xI16xQ", dump, sections_at + 64 * i) for i in range(count))
    (devices_at,) = (at for kind, at in sections if kind == 0x80000009)
    return struct.unpack_from("<I", dump, devices_at + 28)[0]


def saved(name):
    with tarfile.open(ROOT / "tests" / "fixtures" / "dumps.tar.xz") as archive:
        return archive.extractfile(f"{name}.dump").read()


@pytest.fixture
def dumping(watched):
    def script(text=FAULT, name="load", change=bytes, **variables):
        (watched.folder / "saved").write_bytes(change(saved(name)))
        variables = {"CUCTX_DUMP": "on", "DUMP": "saved", "PCI_BUS": bus_of(saved(name))} | variables
        return watched.script(text, **variables)

    return script


def notes_of(w):
    return " ".join(w.report["notes"])


@pytest.mark.parametrize("value", ["on", " On\r\n", "1"])
def test_the_site_comes_with_the_usual_error(dumping, value):
    w = dumping(CUCTX_DUMP=value)
    assert "the wait gave 700" in w.output
    assert w.report["site"]["file"].endswith("sited_kernels.cuh")
    assert w.report["site"]["block"] == [41, 0, 0]
    assert "dump" not in notes_of(w)
    assert "cuctx: " not in w.output
    assert {path.name for path in w.folder.iterdir()} == {"cache", "program.py", "report.json", "saved"}


def test_the_flag_arms_it_and_a_child_inherits_no_setting_of_the_drivers(watched):
    program = watched.write("program.py", "import os; wait(); os.system('env')")
    output = run(watched.command, "run", "--dump", "--", sys.executable, program, **watched.variables)
    assert "CUCTX_DUMP=on" in output
    assert "COREDUMP" not in output


def test_the_dump_vetoes_a_launch_of_another_kernel(dumping):
    w = dumping("launch(kernel('_Z5otherv'), FAULT); wait()")
    assert (w.blame["verdict"], w.blame["launches"]) == ("outside", [])
    assert "faulted  sited::load<float>" in w.output


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda dump: dump[:-1], "cut short"),
        (lambda dump: dump[:10], "cut short"),
        (lambda dump: dump[:40] + struct.pack("<Q", 1 << 31) + dump[48:], "larger than the limit of 1"),
        (lambda dump: dump[:64] + bytes(len(dump) - 64), "no exception that cuctx can read"),
    ],
)
def test_a_bad_dump_leaves_the_ordinary_report(dumping, change, note):
    w = dumping(change=change, DUMP_FAILS=1)
    assert "the wait gave 700" in w.output
    assert "site" not in w.report
    assert note in notes_of(w)
    assert w.launch["kernel"] == "sited::load<float>"


def test_a_missing_dump_leaves_the_ordinary_report(watched):
    w = watched.script(FAULT, CUCTX_DUMP="on")
    assert "the driver wrote none" in notes_of(w)
    assert "compute-sanitizer" in w.report["next_steps"][-1]


def test_an_assertion_keeps_its_code(dumping):
    w = dumping("launch(kernel(), 16); print('the wait gave', wait())", name="plain_assert")
    assert "the wait gave 710" in w.output
    assert w.report["status"]["code"] == 710


def test_the_users_own_settings_hold_and_the_report_comes_before_the_abort(dumping, tmp_path):
    w = dumping(CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1, CUDA_COREDUMP_FILE="own", code=-signal.SIGABRT)
    assert (tmp_path / "own").read_bytes() == saved("load")
    assert "CUDA_" in notes_of(w)
    assert re.search("^site +a 4-byte read at sited_kernels.cuh", w.output, re.MULTILINE)


def test_the_users_own_settings_hold_without_the_flag(dumping, tmp_path):
    own = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": 1, "CUDA_COREDUMP_FILE": "own"}
    dumping(CUCTX_DUMP="", code=-signal.SIGABRT, **own)
    assert (tmp_path / "own").read_bytes() == saved("load")


def test_a_profiler_is_refused_with_one_line(dumping):
    w = dumping(ASK_FOR_TABLE * 2)
    assert w.output.count("the table gave 801") == 2
    assert w.output.count("a profiler was kept from starting") == 1
    assert "the table gave 0" in dumping(ASK_FOR_TABLE, CUCTX_DUMP="off").output


@pytest.mark.parametrize(
    ("value", "step"), [("", "`cuctx run --dump -- "), ("off", "CUCTX_DUMP=off prevents")]
)
def test_a_report_without_it_offers_it(dumping, value, step):
    w = dumping(CUCTX_DUMP=value)
    assert "site" not in w.report
    assert step in w.report["next_steps"][-1]


def test_a_mistyped_setting(dumping):
    assert "it takes on or off" in dumping(CUCTX_DUMP="yse").output


@pytest.mark.parametrize("prefix", [[], ["run", "--"]])
@pytest.mark.parametrize("is_late", [False, True])
def test_python_arms_it_or_says_that_it_is_too_late(watched, prefix, is_late):
    (watched.folder / "saved").write_bytes(saved("load"))
    lines = ["import cuctx; cuctx.install(dump=True)", "from stand_in import *"]
    text = "\n".join([*(reversed(lines) if is_late else lines), "launch(kernel(), FAULT); wait()"])
    command = [*([watched.command, *prefix] if prefix else []), sys.executable, "-c"]
    variables = watched.variables | {"DUMP": "saved", "PCI_BUS": bus_of(saved("load"))}
    output = run(*command, f"{text}\nprint(cuctx.find_fault().text)", cwd=watched.folder, **variables)
    assert ("RuntimeWarning: cuctx: the dump isn't armed: CUDA had started" in output) == is_late
    assert ("a 4-byte read at sited_kernels.cuh" in output) != is_late


@pytest.mark.parametrize("flags", [[], ["-DCUCTX_SEPARATE"]])
def test_a_file_without_the_flag_compiles_none_of_it(flags):
    def headers(*more):
        return run("g++", "-std=c++17", "-MM", *flags, *more, *HOST, ROOT / "include" / "cuctx" / "cuctx.hpp")

    assert "dump" not in headers().replace(str(ROOT), "")
    assert "collect/dump/core.hpp" in headers("-DCUCTX_DUMP")
