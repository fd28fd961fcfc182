"""Where and when `cuctx run` shows a report in a Python program, with the stand-in driver."""

import json
import signal
import sys

import pytest

from tools import toolchain

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
FAULTS = "launch(kernel(), FAULT)\n"
CATCHES = FAULTS + "try: check(wait())\nexcept RuntimeError as error: "
REFUSED = "check(launch(kernel(), y=65536))"
LAST_LINE = "CUDA cannot be used again in this process: restart it.\n"


def python(version):
    return toolchain(f"python-{version}") / "bin" / "python"


@pytest.mark.parametrize("version", VERSIONS)
def test_it_comes_last_and_once(watched, version):
    script = """
        import atexit
        atexit.register(lambda: print("goodbye", flush=True))
        launch(kernel(), FAULT)
        try: check(wait())
        finally: check(wait())
    """
    w = watched.script(script, python(version), code=1)
    traceback, _, report = w.output.partition("goodbye\n")
    assert traceback.count("RuntimeError: CUDA error: status 700\n") == 2
    assert "fault" not in traceback
    assert report.count("\nfaulted ") == 1
    assert report.endswith(LAST_LINE)
    assert ": the traceback points there" in report


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("waits", ["wait()", "PyDLL('libcuda.so.1').cuCtxSynchronize()"])
def test_a_server_logs_it_from_any_thread(watched, version, waits):
    script = f"""
        import threading
        def serve():
            launch(kernel(), FAULT)
            try: check({waits})
            except RuntimeError as error:
                print(error, error.cuctx_report["blame"]["verdict"], file=open("log", "a"))
        for _ in range(3):
            thread = threading.Thread(target=serve); thread.start(); thread.join()
    """
    w = watched.script(script, python(version))
    log = (watched.folder / "log").read_text()
    assert (log.count("\nfaulted "), log.count("follows from the GPU's fault"), log.count(" exact\n")) == (
        1,
        2,
        3,
    )
    assert w.output.count("\nfaulted ") == 1


def test_a_query_may_be_the_first_to_notice(watched):
    script = "try: check(driver.cuStreamGetPriority(None, byref(c_int())))\n"
    script += "except RuntimeError as e: print(e.cuctx_report['sticky'])"
    assert "True\n" in watched.script(FAULTS + script).output


@pytest.mark.parametrize("shows", ["print(error)", "traceback.print_exc()", "logging.exception('')"])
@pytest.mark.parametrize("then", ["pass", "raise"])
def test_what_the_program_has_printed_is_not_repeated(watched, shows, then):
    script = f"import logging, traceback\n{CATCHES}{shows}; {then}"
    assert watched.script(script, code=int(then == "raise")).output.count("\nfaulted ") == 1


def test_printing_to_another_file_does_not_count(watched):
    path = watched.write("program.py", f"{CATCHES}print(error)")
    assert watched.run("sh", "-c", f"{sys.executable} {path} >out").output.count("\nfaulted ") == 1


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("os.abort()", -signal.SIGABRT),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os.setsid(); os.killpg(0, 15)", -signal.SIGTERM),
        ("os._exit(3)", 3),
        ("os.fork() and os.wait()", 0),
    ],
)
def test_a_process_that_dies_leaves_it(watched, ending, code):
    start, _, end = ending.rpartition("; ")
    w = watched.script(f"import os; {start}\n{FAULTS}wait(); {end}", code=code)
    assert w.output.count("\nfaulted ") == 1
    assert w.output.endswith(LAST_LINE)


def test_a_program_that_goes_on_need_not_end_for_it(watched):
    script = "import os, select\nr, w = os.pipe(); os.dup2(w, 2)\n{}wait()\nprint(os.read(r, 9999).decode())"
    assert "\nfaulted " in watched.script(script.format(FAULTS)).output


def test_the_programs_own_hook_gets_it(watched):
    hook = "import sys\nsys.excepthook = lambda *given: print(given[1], file=open('log', 'w'))\n"
    w = watched.script(f"{hook}{FAULTS}check(wait())", code=1)
    assert (w.output.count("\nfaulted "), (w.folder / "log").read_text().count("\nfaulted ")) == (1, 1)


def test_the_package_adds_no_second_one(watched):
    script = """
        import cuctx
        cuctx.install()
        try:
            with cuctx.scope("step"):
                launch(kernel(), FAULT); check(wait())
        except RuntimeError as error:
            print(isinstance(cuctx.report_of(error), cuctx.Report), flush=True)
            raise
    """
    w = watched.script(script, python("3.12"), code=1)
    assert w.output.startswith("True\n")
    assert (w.output.count("\nfaulted "), w.output.count("earlier-fault")) == (1, 0)


def test_a_line_with_a_comma_is_no_launch(watched):
    watched.write(
        "site-packages/helper.py", "def fail(): raise RuntimeError('CUDA error: invalid device ordinal')"
    )
    w = watched.script("import helper\na, b = helper.fail(), 1", code=1)
    assert "failed   a, b = helper.fail(), 1 at program.py:3\n" in w.output


def test_the_exception_can_be_sent_to_another_process(watched):
    watched.script(f"import pickle\n{CATCHES}open('e', 'wb').write(pickle.dumps(error))")
    reads = "import pickle; print(pickle.load(open('e', 'rb')).cuctx_report.data['status']['code'])"
    assert watched.run(sys.executable, "-I", "-c", reads).output == "700\n"


def test_other_exceptions_stay_as_they_are(watched):
    script = "wait()\nfor e in RuntimeError('on cuda:0'), ValueError('cuda error'), RuntimeError():\n"
    script += "    try: raise e\n    except Exception: print(vars(e), e.args, flush=True)"
    assert watched.script(FAULTS + script).output.startswith("{} ('on cuda:0',)\n{} ('cuda error',)\n{} ()\n")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_handled_refusal_stays_quiet_and_leaves_no_hook(watched, version):
    script = f"""
        import os, sys
        for _ in range(120):
            try: {REFUSED}
            except RuntimeError as error: text = str(error)
        tools = [sys.monitoring.get_tool(n) for n in range(6)] if hasattr(sys, "monitoring") else []
        try: os.wait()
        except ChildProcessError: print(text, any(tools), sys.gettrace())
    """
    assert watched.script(script, python(version)).output == "CUDA error: invalid argument False None\n"


@pytest.mark.parametrize(
    "fails",
    [
        "status = launch(kernel(), y=65536)\n    raise Own('cuLaunchKernel: CUDA_ERROR_INVALID_VALUE')",
        "status = launch(kernel(), y=65536)\n    raise Own(1, 'cudaErrorInvalidValue')",
        "driver.cuLaunchKernel(kernel(), 1, 65536, 1, 1, 1, 1, 0, None, None, None); raise Own('CUDA error')",
    ],
)
def test_a_refusal_is_known_by_its_status_or_its_line(watched, fails):
    script = (
        f"class Own(Exception): pass\ntry:\n    {fails}\nexcept Own as e: print(e.cuctx_report['sticky'])"
    )
    assert watched.script(script).output == "False\n"


@pytest.mark.parametrize(
    ("launches", "message"),
    [
        ("work()", "invalid device ordinal"),
        ("t = Thread(target=work); t.start(); t.join()", "invalid argument"),
    ],
)
def test_another_error_does_not_get_a_refusals_report(watched, launches, message):
    script = f"""
        from threading import Thread
        def work(): launch(kernel(), y=65536)
        {launches}
        try: raise RuntimeError("CUDA error: {message}")
        except RuntimeError as error: print(vars(error), flush=True)
    """
    w = watched.script(script)
    assert (w.output[:3], w.output.count("\nrefused ")) == ("{}\n", 1)


def test_a_handled_refusal_starts_no_process_and_leaves_the_signals_alone(watched):
    script = f"""
        import signal, sys
        signal.signal(signal.SIGCHLD, lambda *given: sys.exit("a worker died"))
        def handled(): return [line for line in open("/proc/self/status") if line.startswith("SigCgt")]
        launch(kernel()); wait()
        import threading; threading.Thread().start()
        before = handled()
        try: {REFUSED}
        except RuntimeError: print(handled() == before)
    """
    assert watched.script(script).output == "True\n"


@pytest.mark.parametrize("flags", ["", "import faulthandler; faulthandler.enable()"])
def test_an_abort_after_a_refusal_leaves_its_report(watched, flags):
    w = watched.script(f"import os; {flags}\nlaunch(kernel(), y=65536); os.abort()", code=-signal.SIGABRT)
    assert (w.output.count("\nrefused "), "Fatal Python error" in w.output) == (1, bool(flags))


@pytest.mark.parametrize("version", VERSIONS)
def test_the_exception_of_a_signal_handler_reaches_the_program(watched, version):
    script = """
        import functools, operator, signal
        def late(*given): raise TimeoutError
        signal.signal(signal.SIGALRM, late)
        # No bytecode runs from the signal to the error, as in an operator of a framework's.
        message = b"CUDA error: invalid argument"
        steps = [
            (driver.cuLaunchKernel, kernel(), 1, 65536, 1, 1, 1, 1, 0, None, None, None),
            (getattr(CDLL(None), "raise"), int(signal.SIGALRM)),
            (pythonapi.PyErr_SetString, py_object(RuntimeError), message),
        ]
        try:
            try: list(map(operator.methodcaller("__call__"), [functools.partial(*step) for step in steps]))
            except RuntimeError: pass
            for _ in range(100_000): pass
        except TimeoutError: print("timed out")
    """
    assert watched.script(script, python(version)).output == "timed out\n"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("base", ["SystemExit", "Exception"])
def test_a_cancellation_reaches_its_own_thread(watched, version, base):
    script = f"""
        import functools, operator, threading
        class Cancel({base}): pass
        def work():
            steps = [
                (driver.cuLaunchKernel, kernel(), 1, 65536, 1, 1, 1, 1, 0, None, None, None),
                (pythonapi.PyThreadState_SetAsyncExc, c_ulong(threading.get_ident()), py_object(Cancel)),
                (pythonapi.PyErr_SetString, py_object(RuntimeError), b"CUDA error: invalid argument"),
            ]
            try:
                try: list(map(operator.methodcaller("__call__"), [functools.partial(*s) for s in steps]))
                except RuntimeError: pass
                for _ in range(100_000): pass
            except Cancel: print("cancelled")
        worker = threading.Thread(target=work); worker.start(); worker.join()
        print("finished")
    """
    assert watched.script(script, python(version)).output == "cancelled\nfinished\n"


@pytest.mark.parametrize("version", ["3.10", "3.12"])
@pytest.mark.parametrize("fails", ["launch(kernel(), y=65536)", "launch(kernel(), FAULT); wait()"])
@pytest.mark.parametrize("then", ["pass", "raise"])
def test_an_exception_that_forbids_changes(watched, version, fails, then):
    script = f"""
        class Frozen(Exception):
            def __setattr__(self, name, value): raise PermissionError(name)
        {fails}
        try: raise Frozen("CUDA error: invalid argument")
        except Frozen as error: print(hasattr(error, "cuctx_report"), flush=True); {then}
    """
    output = watched.script(script, python(version), code=int(then == "raise")).output
    assert (output[:5], "PermissionError" in output) == ("True\n", False)


def test_a_held_report_keeps_no_file_of_the_programs_open(watched):
    script = (
        f"import os, select\nr, w = os.pipe(); os.set_inheritable(w, True)\n{FAULTS}wait(); os.close(w)\n"
    )
    script += "print(select.select([r], [], [], 2)[0] == [r], flush=True)"
    assert watched.script(script).output.startswith("True\n")


def test_an_ignored_abort_stays_ignored_in_children(watched):
    script = "import os, signal\nsignal.signal(signal.SIGABRT, signal.SIG_IGN)\nlaunch(kernel(), y=65536)\n"
    script += "print(os.system('kill -ABRT $$'), flush=True)"
    assert watched.script(script).output.startswith("0\n")


def test_an_audit_hook_that_refuses_cuctx_raises_nothing_in_the_program(watched):
    script = f"""
        import sys
        def audit(event, given):
            if event == "compile": raise PermissionError
        sys.addaudithook(audit)
        try: {REFUSED}
        except RuntimeError: print("handled", flush=True)
    """
    output = watched.script(script).output
    assert (output.startswith("handled\n"), "PermissionError" in output) == (True, False)


@pytest.mark.parametrize("version", ["3.10", "3.12"])
def test_the_refusal_that_ends_the_program_is_the_one_shown(watched, version):
    w = watched.script(f"try: {REFUSED}\nexcept RuntimeError: pass\n{REFUSED}", python(version), code=1)
    assert (w.output.count("\nrefused "), w.own_lines()) == (1, [4])
    assert w.output.index("RuntimeError") < w.output.index("\nrefused ")


def test_a_logged_refusal_has_its_report(watched):
    w = watched.script(
        f"import traceback\ntry: {REFUSED}\nexcept RuntimeError: traceback.print_exc()", python("3.12")
    )
    assert w.output.count("\nrefused ") == 1


def test_of_unchecked_refusals_the_first_is_printed(watched):
    w = watched.script("for more in range(5): launch(kernel(), y=65536 + more)")
    assert (w.output.count("\nrefused "), w.output.count("grid.y is 65536")) == (1, 1)


ERRORS = [
    ("CUDA error: invalid device ordinal", "invalid-device", "sees 1 device"),
    ("Search for `cudaErrorInvalidDevice' in", "invalid-device", "sees 1 device"),
    (
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "out-of-memory",
        "cublasCreate failed because an allocation of 8.00 MiB inside it did: "
        "the GPU had 1.00 KiB free of 1.00 GiB.",
    ),
]


@pytest.mark.parametrize(("message", "hint", "facts"), ERRORS)
@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_an_error_that_ends_the_program(watched, version, message, hint, facts):
    script = f"driver.cuMemAlloc_v2(None, c_size_t(8 << 20))\nraise RuntimeError({message!r})"
    w = watched.script(script, python(version), code=1)
    assert w.report["hints"][0]["id"] == hint
    assert facts in w.report["hints"][0]["evidence"]
    assert w.report["noticed"]["line"] == 3
    assert w.output.index("Traceback") < w.output.index("\ncause ")


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("try: raise RuntimeError('CUDA error: invalid device ordinal')\nexcept RuntimeError: pass", 0),
        ("driver.cuMemAlloc_v2(None, c_size_t(8 << 20)); raise RuntimeError('CUDA out of memory.')", 1),
        ("raise RuntimeError('Invalid device id: ttyUSB9')", 1),
        ("try: raise RuntimeError('CUDA error: invalid device ordinal')\nexcept RuntimeError: open('no')", 1),
        ("raise RuntimeError('cudaErrorAssert, in a worker')", 1),
        ("raise RuntimeError('\\0 \\udc80 cudaError')", 1),
    ],
)
def test_other_endings_have_no_report(watched, script, code):
    w = watched.script(script, code=code)
    assert (w.report, "cause " in w.output, "cuctx" in w.output.replace(str(w.folder), "")) == (
        None,
        False,
        False,
    )


def test_a_healthy_program_has_no_hook(watched):
    script = """
        import sys
        launch(kernel()); wait()
        print(sys.excepthook is sys.__excepthook__, sys.monitoring.get_tool(4), vars(sys.stderr))
    """
    assert watched.script(script, python("3.12")).output == "True None {'mode': 'w'}\n"


def test_a_debuggers_tracer_stays(watched):
    script = "import sys\nsys.settrace(tracer := lambda *given: None)\n"
    script += f"{FAULTS}wait(); print(sys.gettrace() is tracer)"
    assert "True\n" in watched.script(script, python("3.11")).output


def test_the_rank_and_what_torchrun_shows(watched):
    w = watched.script(FAULTS + "check(wait())", code=1, RANK=3, TORCHELASTIC_ERROR_FILE="error.json")
    assert (w.report["environment"]["rank"], ", rank 3\n" in w.output) == (3, True)
    left = json.loads((w.folder / "error.json").read_text())["message"]["extraInfo"]
    assert "fault in store" in left["py_callstack"]
    assert int(left["timestamp"]) > 0
