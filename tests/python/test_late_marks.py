"""Under `cuctx run`, the end mark of a kernel may wait for the program's next call."""

import re
import sys

import pytest
from watched import SCRIPTS, Watched

from tools import HOST, ROOT, RUNTIME, made_once, run

PACED = ROOT / "tests" / "programs" / "paced_launches.cu"
WARM = """
store = kernel()
for _ in range(100): launch(store)
"""


def work_after(watched, text, **variables):
    """What the stand-in driver gets, from one more kernel on."""
    program = f"{WARM}driver.cuGetWorkPrinted()\nlaunch(store)\n{text}\n"
    return re.findall(r"^work: (.*)", watched.script(program, MARKER="1", **variables).output, re.MULTILINE)


@pytest.mark.parametrize(
    ("call", "work"),
    [
        ("launch(store)", ["value in 1", "kernel in 1"]),
        ("launch_with(store)", ["value in 1", "kernel in 1"]),
        ("launch_with(store, dependent=1)", ["marker in 1", "kernel in 1"]),
        ("launch_with(store, stream=8)", ["value in 8", "kernel in 8", "marker in 8"]),
        ("driver.cuMemcpyWithAttributesAsync(None, None, 1, None, None)", ["marker in 1"]),
        ("driver.cuEventRecord(None, None)", ["marker in 1", "event in 1"]),
        ("on_thread(driver.cuEventRecord, None, None)", ["marker in 1", "event in 1"]),
        ("on_thread(launch, store)", ["value in 1", "kernel in 1"]),
        ("wait()", ["marker in 1"]),
        (
            "driver.cuKernelGetFunction(byref(c_void_p()), store); launch(store)",
            ["value in 1", "kernel in 1"],
        ),
        ("driver.cuDevicePrimaryCtxReset_v2(0)", ["marker in 1"]),
        ("launch(store, 1, y=65536)", ["marker in 1", "kernel in 1"]),
    ],
)
def test_only_an_ordinary_kernel_of_its_stream_gets_the_cheap_mark_before_it(watched, call, work):
    assert work_after(watched, call) == ["value in 1", "kernel in 1", *work]


def test_a_kernel_that_still_runs_gets_its_mark_before_other_work(watched):
    work = work_after(watched, "launch(store, 15)\nlaunch_with(store, stream=8)")
    assert work[-5:] == ["kernel in 1", "marker in 1", "value in 8", "kernel in 8", "marker in 8"]


def test_an_idle_stream_is_not_made_busy_for_a_query(watched):
    ask = "driver.cuGetLaggingMarkers()\nfor _ in range(2): print('status', driver.cuStreamQuery(None))"
    assert "status 0\nstatus 0" in watched.script(WARM + ask, MARKER="1").output


@pytest.mark.parametrize(
    ("work", "verdict"),
    [
        ("launch_with(store, FAULT, stream=8)", "exact"),
        (
            "driver.cuStreamWriteValue32_v2(c_void_p(8), byref(c_int()), 0, 0); driver.cuGetFaulted()",
            "outside",
        ),
    ],
)
def test_a_kernel_that_ended_long_ago_is_not_blamed_for_the_next_call(watched, work, verdict):
    w = watched.script(f"{WARM}driver.cuGetLaggingMarkers()\n{work}\nwait()", MARKER="1")
    assert w.blame["verdict"] == verdict


@pytest.mark.parametrize("variables", [{"CUCTX_WATCHDOG": "30"}, {"CUCTX_MARKS": "kernels"}])
def test_settings_that_need_each_mark_at_once(watched, variables):
    assert work_after(watched, "", **variables) == ["kernel in 1", "marker in 1"]


@pytest.mark.parametrize(
    "busy",
    [
        "launch_with(store, 15, stream=8)",
        "for x, y in (15, 1), (1, 65536): driver.cuLaunchKernel(store, x, y, 1, 1, 1, 1, 0, 8, None, None)",
        "for _ in range(200): launch(store, 15)",
        "launch(store, 15)\nfor _ in range(200): driver.cuEventRecord(None, None)",
    ],
)
def test_marks_come_at_once_beside_other_work_and_behind_a_long_queue(watched, busy):
    assert work_after(watched, f"{busy}\nlaunch(store)")[-2:] == ["kernel in 1", "marker in 1"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("launch(store, FAULT)", 4),
        ("launch(store, FAULT)\nfor _ in range(30): launch(store)", 4),
        ("launch(store, FAULT)\nlaunch_with(store, dependent=1)", 4),
        ("driver.cuEventRecord(None, None)\nlaunch(store, FAULT)", 5),
        ("launch(store)\nlaunch_with(store, FAULT, stream=8)", 5),
        ("launch(store)\non_thread(lambda: launch_with(store, FAULT, stream=8))", 5),
    ],
)
@pytest.mark.parametrize("notice", ["wait()", "driver.cuStreamGetPriority(None, byref(c_int()))"])
def test_the_verdict_is_exact(watched, text, line, notice):
    w = watched.script(f"{WARM}{text}\n{notice}", MARKER="1")
    assert (w.blame["verdict"], w.own_lines()[0]) == ("exact", line)


def test_work_past_the_front_is_not_put_on_the_last_launch(watched):
    past = f"launch(store, FAULT, by=CDLL({str(watched.driver)!r}).cuLaunchKernel)"
    w = watched.script(f"{WARM}driver.cuEventRecord(None, None)\nlaunch(store)\n{past}\nwait()", MARKER="1")
    assert w.blame["verdict"] == "candidates"


@pytest.mark.parametrize(
    "operation",
    [
        "driver.cuStreamWriteValue32_v2(c_void_p(8), byref(c_int()), 0, 0)",
        "p = c_void_p(); driver.cuMemAlloc_v2(byref(p), 8)\n"
        "driver.cuMemcpyWithAttributesAsync(p, p, 1, None, 8)",
    ],
)
def test_the_fault_of_earlier_work_on_another_stream_is_not_put_on_the_last_launch(watched, operation):
    fault = "driver.cuGetFaulted()"
    assert watched.script(f"{operation}{WARM}{fault}\nwait()", MARKER="1").blame["verdict"] == "outside"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (
            "copy(8, 15); driver.cuStreamDestroy_v2(c_void_p(8)); launch_with(kernel(), stream=16)",
            "",
            "candidates",
        ),
        ("", "copy(None); launch(store, FAULT)", "exact"),
        ("", "launch(store, FAULT); launch(store); copy(8)", "exact"),
    ],
)
def test_a_copy_leaves_doubt_only_if_it_could_run_before_the_mark(watched, before, after, verdict):
    copy = "p = c_void_p(); driver.cuMemAlloc_v2(byref(p), 8)\n"
    copy += "def copy(on, size=1): driver.cuMemcpyWithAttributesAsync(p, p, size, None, c_void_p(on))\n"
    w = watched.script(f"{copy}{before}{WARM}{after}\ndriver.cuGetFaulted()\nwait()", MARKER="1")
    assert w.blame["verdict"] == verdict


def test_a_launch_that_lacks_its_end_mark_is_not_called_running(watched):
    show = (
        "import cuctx; print('running:', [s['running'] for s in cuctx.current_state()['blame']['streams']])"
    )
    assert "running: [0]" in watched.script(f"{WARM}{show}", MARKER="1").output


def test_a_wrapped_launch_is_known_to_wait_behind_the_mark(watched, compiled_once, tmp_path):
    (tmp_path / "mixed.cpp").write_text("""
        #include <cuctx/cuctx.hpp>
        int main() {
          CUfunction kernel;
          cuModuleGetFunction(&kernel, (CUmodule)"", "store");
          for (int i = 1; i <= 100; ++i) cuLaunchKernel(kernel, i < 100 ? 1 : 13, 1, 1, 1, 1, 1, 0, 0, 0, 0);
          const cuctx::mode_guard unmarked{cuctx::mode::record};
          CUCTX_CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
          cuCtxSynchronize();
        }""")
    linked = ["-xnone", compiled_once, watched.driver, *RUNTIME]
    run("g++", "-std=c++17", "-DCUCTX_SEPARATE", *HOST, "mixed.cpp", *linked, cwd=tmp_path)
    w = watched.run("./a.out", MARKER="1")
    assert (w.blame["verdict"], w.launch["occurrence"]) == ("exact", 100)


@pytest.fixture(scope="session")
def paced(gpu, shared):
    def build(folder):
        run("nvcc", "-g", "-arch=native", PACED, "-o", folder / "paced")

    return made_once(shared / "paced", build) / "paced"


@pytest.fixture
def on_gpu(gpu, site, tmp_path):
    made = Watched(site, tmp_path, tmp_path)
    del made.variables["LD_LIBRARY_PATH"]
    return made


@pytest.mark.parametrize(
    ("case", "mark", "occurrence"),
    [
        ("middle", "in the loop", 151),
        ("last", "in the loop", 200),
        ("after_copy", "in the loop", 1),
        ("other_stream", "beside", 1),
        ("other_thread", "beside", 1),
        ("other_stream_at_once", "at once", 1),
    ],
)
def test_the_verdict_on_a_gpu(on_gpu, paced, case, mark, occurrence):
    w = on_gpu.run(paced, case)
    assert (w.blame["verdict"], w.launch["occurrence"]) == ("exact", occurrence)
    assert PACED.read_text().splitlines()[w.launch["line"] - 1].endswith(f"// {mark}")


@pytest.mark.parametrize("case", ["dependent", "beside", "capture", "capture_beside", "query", "reset"])
@pytest.mark.parametrize("queues", ["1", "8"])
def test_a_correct_program_behaves_the_same_on_a_gpu(on_gpu, paced, case, queues):
    plain = run(paced, case, CUDA_DEVICE_MAX_CONNECTIONS=queues)
    assert on_gpu.run(paced, case, CUDA_DEVICE_MAX_CONNECTIONS=queues).output == plain
    says = {"capture": "1 node\n", "capture_beside": "1 node\n", "query": "idle 10 times\n", "reset": ""}
    assert plain == says.get(case, "overlaps\n") + "cudaSuccess\n"


def test_a_loop_that_the_host_bounds_needs_few_markers_on_a_gpu(on_gpu):
    output = on_gpu.run(sys.executable, SCRIPTS / "unmodified.py", "markers").output
    assert 0 < int(re.search(r"markers: (\d+)", output)[1]) < 250
