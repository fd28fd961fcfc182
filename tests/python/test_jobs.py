"""What the ranks of a job leave under `cuctx run`: with the stand-in driver, and with torchrun on a GPU."""

import ctypes
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from datetime import datetime, timezone

import pytest
from bare import need_bubblewrap
from watched import SCRIPTS

from tools import package_folder, run, toolchain

WORKS = "launch(kernel()); wait()\n"
READY = "import time; print('ready', flush=True)\n"
WAITS = WORKS + READY + "time.sleep(60)  # as in a collective\n"
FAULTS = "launch(kernel(), FAULT)\ncheck(wait())\n"
NEVER_ENDS = "driver.cuLaunchKernel(kernel('reduce'), 15, 1, 1, 1, 1, 1, 0, c_void_p(16), None, None)\n"
LOST_PEER = "[gloo/transport/tcp/pair.cc:547] Connection closed by peer [127.0.0.1]:4242. Check its logs."


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def torchrun():
    package_folder("torch")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=4", *address]


class Job:
    def __init__(self, watched):
        self.watched = watched
        self.folder = watched.folder / "job"
        self.processes = []

    def start(self, rank, text, python=sys.executable, pattern="job/{rank}.json", inside=(), **variables):
        """The text begins at line 2. Returns when the rank has printed a line, or has ended."""
        script = self.watched.write(f"{len(self.processes)}/train.py", text)
        own = self.watched.variables | {"RANK": rank, "WORLD_SIZE": 4} | variables
        process = subprocess.Popen(
            [*inside, self.watched.command, "run", "--report", pattern, "--", python, script],
            cwd=self.watched.folder,
            env=os.environ | {name: str(value) for name, value in own.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.processes.append(process)
        process.first_line = process.stdout.readline()
        return process

    def end(self, rank, text, **options):
        return self.start(rank, text, **options).wait(30)

    def state(self, rank):
        for path in self.folder.glob(f"{rank}.state-*.json"):
            return json.loads(path.read_text())
        return None

    def show(self, *paths):
        return run(self.watched.command, "show", *(paths or ["job"]), cwd=self.watched.folder)


@pytest.fixture
def job(watched):
    made = Job(watched)
    yield made
    for process in made.processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (
            "RANK=3 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=1",
            {"rank": 3, "world_size": 8, "attempt": 1},
        ),
        (
            "RANK=3 WORLD_SIZE=8 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=77 SLURM_STEP_ID=1",
            {"rank": 3, "world_size": 8, "job": "77"},
        ),
        (
            "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_JOB_ID=77 SLURM_STEP_ID=1",
            {"rank": 5, "world_size": 6, "job": "77.1"},
        ),
        (
            "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=prterun@1",
            {"rank": 1, "world_size": 2, "job": "prterun@1"},
        ),
        ("PMI_RANK=0 PMI_SIZE=2", {"rank": 0, "world_size": 2}),
        ("RANK=first WORLD_SIZE=2", {}),
    ],
)
def test_a_report_says_who_made_it_and_when(watched, variables, expected):
    before = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    w = watched.script(FAULTS, code=1, TZ="Asia/Tokyo", **dict(one.split("=") for one in variables.split()))
    found = w.report["environment"]
    assert {key: found[key] for key in ("rank", "world_size", "job", "attempt") if key in found} == expected
    assert found["host"] == socket.gethostname()
    assert before < found["time"] < datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    assert (f" on {found['host']}, at {found['time']}\n" in w.output) == bool(expected)
    assert not expected or before[:13] <= found["started"] < found["time"]


def test_the_peers_of_a_fault_leave_their_state_before_they_are_ended(job):
    waiting = job.start(0, WAITS)
    hanging = job.start(1, NEVER_ENDS + READY + "time.sleep(60)")
    losing = job.start(2, WORKS + READY + f"input()\nraise RuntimeError('{LOST_PEER}')")
    assert job.end(3, FAULTS) == 1
    losing.communicate("\n")
    until(lambda: all("idle_ms" in (job.state(rank) or {}).get("environment", {}) for rank in (0, 1)))
    waiting.terminate()
    hanging.kill()
    assert [process.wait() for process in (waiting, hanging, losing)] == [-signal.SIGTERM, -signal.SIGKILL, 1]
    shown = job.show()
    assert shown.startswith("cuctx: rank 3 of 4 failed first\n")
    assert re.search(r"lost +rank 2 .*\n +at train.py:5 .*\n +RuntimeError: Connection closed by peer", shown)
    assert re.search(r"waiting +rank 0 .*\n +at train.py:4 +time.sleep\(60\) .*\n +GPU: no kernel is", shown)
    assert re.search(r"waiting +rank 1 .*\n.*\n +GPU: \w+ reduce at train.py:2\n", shown)
    assert shown.endswith(job.show("job/3.json"))
    assert job.state(3) is None


def test_a_rank_that_faults_gives_its_peers_time_to_leave_their_state(job):
    assert job.end(3, WORKS + "launch(kernel(), FAULT); wait(); import os; os._exit(1)") == 1
    assert time.time() - (job.folder / ".cuctx-failed").stat().st_mtime >= 0.4
    assert (job.folder / "3.json").exists()


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_a_rank_that_holds_the_gil_still_leaves_its_line(job, version):
    python = toolchain(f"python-{version}") / "bin" / "python"
    text = WORKS + READY + "def reduce():\n  PyDLL(None).sleep(60)\nreduce()"
    job.start(0, text, python, CUCTX_STATE=0.2)
    until(lambda: job.state(0) and job.state(0)["noticed"]["line"] == 5)
    assert [frame["line"] for frame in job.state(0)["noticed"]["stack"]] == [5, 6]
    assert "\nstood    at train.py:5\n" in job.show("--each", "job")


def test_an_exception_is_the_first_failure_too(job):
    job.start(0, WAITS)
    assert job.end(1, WORKS + "raise ValueError('no more batches')") == 1
    until(lambda: job.state(0))
    shown = job.show()
    assert shown.startswith("cuctx: rank 1 of 4 failed first, of those that left a report\n")
    assert "\nsilent   ranks 2-3 left nothing" in shown
    assert re.search(r"\nfirst +rank 1 .*\n +at train.py:3 .*\n +ValueError: no more batches\n", shown)
    assert "\nraised   ValueError: no more batches\nstood    at train.py:3\n" in job.show("--each", "job")


def test_an_exception_that_is_slow_to_end_may_have_been_first(job):
    slow = "try: open('/absent/shard')\nfinally: time.sleep(3.5); launch(kernel())"
    first = job.start(0, WORKS + READY + slow)
    assert (job.end(1, FAULTS), first.wait(30)) == (1, 1)
    shown = job.show()
    assert shown.startswith("cuctx: ranks 0-1 of 4 failed, and which was first isn't known")
    assert "FileNotFoundError: [Errno 2] No such file or directory: '/absent/shard'" in shown


def test_an_exception_at_the_line_where_a_rank_waited_came_after(job):
    late = job.start(0, WORKS + READY + "input(); time.sleep(2.5); raise TimeoutError")
    assert job.end(1, FAULTS) == 1
    late.communicate("\n")
    assert job.show().startswith("cuctx: rank 1 of 4 failed first")


@pytest.mark.parametrize(
    ("is_pid_1", "set_by_itself"),
    [
        (False, ""),
        (True, ""),
        (False, "RANK='2'"),
        (False, "WORLD_SIZE='8'"),
        (False, "TORCHELASTIC_RUN_ID='own'"),
    ],
)
def test_a_ranks_helper_is_not_the_rank(job, is_pid_1, set_by_itself):
    inside = []
    if is_pid_1:
        need_bubblewrap()
        inside = [
            "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--unshare-pid",
            "--as-pid-1",
            "--proc",
            "/proc",
            "--die-with-parent",
        ]
    helper = "from stand_in import *; launch(kernel()); raise SystemExit(1)"
    command = f"['timeout', '9', sys.executable, '-c', {helper!r}]"
    text = f"import subprocess, sys\nassert subprocess.run({command}).returncode == 1"
    text = f"import os; os.environ.update({set_by_itself})\n{WORKS}{text}"
    assert (job.end(0, text, inside=inside), list(job.folder.iterdir())) == (0, [])


def test_a_helper_in_the_background_is_not_the_rank(job):
    helper = "from stand_in import *; import time; time.sleep(0.2); launch(kernel()); raise SystemExit(1)"
    command = f"{sys.executable} -c '{helper}' &"
    text = f"import subprocess; subprocess.run({command!r}, shell=True, stdout=subprocess.PIPE)"
    assert (job.end(0, WORKS + text), list(job.folder.iterdir())) == (0, [])


def test_a_rank_is_no_helper_of_a_sibling_or_child_that_worked_first(job):
    job.start(0, WAITS)
    helper = "from stand_in import *; launch(kernel()); print(flush=True); input()"
    text = (
        f"import subprocess as s, sys; child = s.Popen([sys.executable, '-c', {helper!r}], stdout=s.PIPE)\n"
    )
    assert job.end(0, f"{text}child.stdout.readline()\n{WORKS}raise SystemExit(3)") == 3
    assert re.search(r"\nexited +rank 0.*\n +with code 3\n", job.show())


@pytest.mark.parametrize("variable", ["WORLD_SIZE=8", "TORCHELASTIC_RUN_ID=none"])
def test_a_rank_of_a_job_inside_a_rank_is_no_helper(job, variable):
    inner = "from stand_in import *; launch(kernel()); raise ValueError('bad shard')"
    command = f"['env', {variable!r}, 'timeout', '9', sys.executable, '-c', {inner!r}]"
    assert job.end(0, WORKS + f"import subprocess, sys; subprocess.run({command})") == 0
    assert job.state(0)["noticed"]["message"] == "ValueError: bad shard"


def test_a_process_ends_with_the_last_of_its_own_threads(job):
    assert job.end(0, WORKS + "CDLL(None).pthread_exit(None)") == 0


def test_a_folder_for_each_host_and_rank_is_made(job):
    assert job.end(1, FAULTS, pattern="job/{host}/rank{rank}/report.json") == 1
    assert (job.folder / socket.gethostname() / "rank1" / "report.json").exists()


def test_a_handled_error_is_not_taken_for_the_cause(job):
    handles = WORKS + "try: check(launch(kernel(), y=65536))\nexcept RuntimeError: pass\n"
    assert job.end(0, handles + f"raise RuntimeError('{LOST_PEER}')") == 1
    assert job.end(1, WORKS + "check(launch(kernel(), y=65536))") == 1
    shown = job.show()
    assert shown.startswith("cuctx: rank 1 of 4 failed first")
    assert "\nlost     rank 0" in shown
    assert "grid-too-large" in shown
    assert "handled" not in shown


def test_an_exit_code_is_kept_and_blames_nobody(job):
    assert job.end(2, WORKS + "raise SystemExit(7)") == 7
    assert re.search(r"^cuctx: no rank of 4 .*\n\nexited +rank 2.*\n +with code 7\n", job.show())


def test_a_state_goes_when_the_rank_works_on_or_ends_well(job):
    text = WORKS + READY + "import select\ninput()\n"
    text += "while not select.select([0], [], [], 0.01)[0]: launch(kernel())\ninput(); input()"
    process = job.start(0, text, CUCTX_STATE=0.3)
    for has_state in (True, False, True):
        until(lambda: bool(list(job.folder.glob("*.json"))) == has_state)  # noqa: B023
        print(file=process.stdin, flush=True)
    assert process.wait(30) == 0
    assert list(job.folder.iterdir()) == []


def test_a_state_goes_when_the_program_has_handled_pythons_exception(job):
    assert job.end(0, WORKS + "pythonapi.PyRun_SimpleString(b'1/0')") == 0
    assert job.state(0) is None


def test_a_stalled_rank_answers_an_alarm(job):
    job.start(0, WAITS, CUCTX_STATE=0.2)
    until(lambda: job.state(0) and job.state(0)["noticed"]["line"] == 4)
    assert job.end(1, FAULTS) == 1
    until(lambda: job.state(0)["environment"]["left_for"] == "peer")


@pytest.mark.skipif(ctypes.CDLL(None).syscall(436, 2**30, 2**30, 0) != 0, reason="there is no close_range")
def test_a_lock_on_the_script_outlasts_the_reading_of_its_line(job):
    text = WORKS + "import fcntl; own = open(__file__, 'r+'); fcntl.lockf(own, fcntl.LOCK_EX)\n"
    job.start(0, text + READY + "time.sleep(60)", CUCTX_STATE=0.2)
    until(lambda: job.state(0) and job.state(0)["noticed"]["line"] == 5)
    assert job.state(0)["noticed"]["stack"][0]["source"] == "time.sleep(60)"
    with open(job.state(0)["noticed"]["file"], "r+") as script, pytest.raises(BlockingIOError):
        fcntl.lockf(script, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_native_rank_leaves_the_line_of_its_running_kernel(job):
    folder = job.watched.folder
    (folder / "solver.c").write_text(
        "int cuModuleGetFunction(void**, const char*, const char*);\n"
        "int cuLaunchKernel(void*, int, int, int, int, int, int, int, long, void*, void*);\n"
        'int main() { void* reduce; cuModuleGetFunction(&reduce, "", "reduce");\n'
        "  cuLaunchKernel(reduce, 15, 1, 1, 1, 1, 1, 0, 16, 0, 0);\n"
        "  return 3; }\n"
    )
    run("gcc", "-g", "solver.c", job.watched.driver, "-o", "solver", cwd=folder)
    assert job.end(0, "", python=folder / "solver") == 3
    assert job.state(0)["blame"]["launches"][0]["line"] == 4


def test_a_rank_ends_even_if_its_state_cant_be_written(job):
    text = WORKS + "import shutil; shutil.rmtree('job'); raise SystemExit(5)"
    assert (job.end(0, text), job.folder.exists()) == (5, False)


def test_an_earlier_jobs_failure_alarms_nobody(job):
    assert job.end(3, FAULTS) == 1
    job.start(0, WORKS + "import time; time.sleep(0.5)\n" + WAITS)
    assert job.state(0) is None


def test_signals_children_and_forks_stay_the_programs(job):
    text = """
        import os, signal, sys, time
        def signals(): return [line for line in open("/proc/self/status") if line[:6] in ("SigBlk", "SigCgt")]
        import threading; threading.Thread().start()  # The C library sets up its own with the first thread.
        before = signals()
        launch(kernel())
        while not os.listdir("job"): time.sleep(0.02)
        time.sleep(0.05)
        left = os.listdir("job")
        for code in 0, 3:
            if os.fork() == 0: sys.exit(code)
            os.wait()
        children = open(f"/proc/self/task/{os.getpid()}/children").read()
        print(signals() == before, os.listdir("job") == left, children == "", flush=True)
    """
    assert job.start(0, text, CUCTX_STATE=0.2).first_line == "True True True\n"


@pytest.mark.parametrize(
    "options",
    [
        {"CUCTX_STATE": "off"},
        {"WORLD_SIZE": 1},
        {"RANK": ""},
        {"RANK": "", "SLURM_PROCID": 0},
        {"pattern": "job/0"},
    ],
)
def test_a_process_outside_a_job_has_no_thread_and_leaves_nothing(job, options):
    job.folder.mkdir()
    text = WORKS + "import os; print(len(os.listdir('/proc/self/task')), flush=True); raise ValueError"
    process = job.start(0, text, **options)
    assert (process.first_line, process.wait(30), list(job.folder.iterdir())) == ("1\n", 1, [])


def test_the_launcher_leaves_nothing_for_its_workers_error(job):
    text = "class ChildFailedError(Exception): pass\n"
    text += "raise ChildFailedError('CUDA error: invalid device ordinal')"
    assert job.end(0, text) == 1
    assert list(job.folder.iterdir()) == []


def test_a_restarted_job_fails_again_elsewhere(job):
    for attempt in 0, 1:
        common = {"TORCHELASTIC_RESTART_COUNT": attempt}
        peers = [job.start(rank, WAITS, **common) for rank in range(4) if rank != attempt + 1]
        assert job.end(attempt + 1, FAULTS, **common) == 1
        for peer in peers:
            until(lambda: list(job.folder.glob(f"*.state-{peer.pid}.json")))  # noqa: B023
            peer.terminate()
    shown = job.show()
    assert re.match(r"cuctx: rank 2 of 4 failed first\n\nfirst .* after restart 1: job/2.json\n", shown)
    assert re.search(r"left out 4 reports of another run, attempt 0, .*: rank 1 of 4 failed first", shown)


def test_a_mistyped_setting_is_named(watched):
    assert "CUCTX_STATE=1m is ignored: it takes a number" in watched.script(WORKS, CUCTX_STATE="1m").output


@pytest.mark.parametrize(
    "text",
    [
        FAULTS,
        "launch(kernel('_Z4copyPfi3Big', '8 4 40'), FAULT, c_void_p(64), c_int(-3), (c_char * 40)())\n"
        "check(wait())",
        "check(launch(kernel(), y=65536))",
        "import cuctx\nwith cuctx.scope('a', s='0x10', t='nan', u='[1]', r=float('nan'), z=-0.0, b=True):\n"
        "  launch(kernel(), FAULT)\ncheck(wait())",
        "from stand_in_torch import *\nModule(table=Embedding(10))('table', [1, 10])\ncheck(wait())",
        "import statistics\nstatistics.mean(launch(kernel(), FAULT) for _ in [0])\ncheck(wait())",
    ],
)
def test_show_prints_what_the_process_printed(watched, text):
    line = "Kernel.cu:16: operator(): block: [0,0,0], thread: [0,0,0] Assertion `in bounds` failed."
    w = watched.script(text, code=1, RANK=2, ASSERTION=line)
    assert w.output.endswith("\n" + run(w.command, "show", w.folder / "report.json"))


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ("none", "cuctx: there is no report in job"),
        ("label", r"cuctx: rank 3 of 4 failed first\n.*(waiting|lost) .*\[proven\] index-out-of-range"),
        ("raises", r"cuctx: rank 3 of 4 failed first\n.*ValueError: shard 3 has no more batches"),
        ("stuck", r"cuctx: no rank of 4 reports a failure of its own\n.*waiting +rank 3.*time.sleep\(60\)"),
        ("killed", r"cuctx: no rank of 4 reports a failure of its own\n.*waiting +rank 3.*time.sleep\(3\)"),
    ],
    ids=["none", "label", "raises", "stuck", "killed"],
)
def test_four_gloo_ranks_under_torchrun(gpu, site, tmp_path, mistake, expected):
    cuctx = site / "cuctx" / "bin" / "cuctx"
    run(
        *["timeout", "120", cuctx, "run", "--report", "job/{rank}.json", "--"],
        *[*torchrun(), SCRIPTS / "ddp.py", mistake],
        code=0 if mistake == "none" else 1,
        cwd=tmp_path,
        GLOO_SOCKET_IFNAME="lo",
        CUCTX_STATE=1 if mistake == "killed" else "",
    )
    shown = run(cuctx, "show", "job", code=1 if mistake == "none" else 0, cwd=tmp_path)
    assert re.match(expected, shown, re.DOTALL)
    assert len(shown.splitlines()) <= 48
    assert "\nsilent " not in shown
    assert mistake != "none" or list((tmp_path / "job").iterdir()) == []
