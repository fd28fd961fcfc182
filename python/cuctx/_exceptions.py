"""Puts cuctx's report on the exceptions of PyTorch and other libraries."""

import contextlib
import functools
import linecache
import re
import sys
import threading
import warnings
from types import FrameType
from typing import Any

from . import _torch
from ._native import PREFIX, attach_under_run, c_text, native
from ._report import Report, adopted, fault_noticed_at, take

_ABOUT_CUDA = re.compile(r"cuda|cublas|cudnn|cufft|cusolver|cusparse|nccl", re.IGNORECASE)


def _raised_at(error: BaseException, frame: FrameType | None) -> tuple[str, int]:
    """The innermost place in the program's own code, as opposed to an installed package."""
    places: list[tuple[str, int]] = []
    trace = error.__traceback__
    while trace is not None:
        places.insert(0, (trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    while frame is not None:
        places.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    own = (
        place for place in places if "-packages/" not in place[0] and not place[0].startswith(f"{PREFIX}/")
    )
    return next(own, places[0] if places else ("", 0))


def _find(error: BaseException, frame: FrameType | None = None) -> Report | None:
    if not hasattr(error, "cuctx_report"):
        message = str(error)
        if not isinstance(error, RuntimeError) or not _ABOUT_CUDA.search(message):
            return None
        if thrown := take(native().cuctx_find_thrown(c_text(message))):
            return thrown
        attach_under_run()(error)
    if (known := getattr(error, "cuctx_report", None)) is not None:
        return adopted(known)
    file, line = _raised_at(error, frame)
    source = linecache.getline(file, line).strip() or type(error).__name__
    return fault_noticed_at(source, file, line)


def report_of(error: BaseException) -> Report | None:
    """The report behind a CUDA error, whether cuctx or another library threw it."""
    return _find(error)


def attach(error: BaseException, frame: FrameType | None = None) -> None:
    """Sets `error.cuctx_report`, and adds its text to the message. The error survives any failure here."""
    if not isinstance(error, RuntimeError):
        return
    with contextlib.suppress(Exception):
        report = None if hasattr(error, "cuctx_report") else _find(error, frame)
        if report is None or hasattr(error, "cuctx_report"):
            return
        error.cuctx_report = report  # type: ignore[attr-defined]
        if report.text not in str(error) and error.args and isinstance(error.args[0], str):
            error.args = (f"{error.args[0].rstrip()}\n\n{report.text}", *error.args[1:])


def _attach_when_raised() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    # Python leaves these two ids to any tool.
    free = [tool for tool in (4, 3) if monitoring is not None and monitoring.get_tool(tool) is None]
    if monitoring is None or not free:
        return False

    def raised(code: object, offset: int, error: BaseException) -> None:
        if isinstance(error, RuntimeError):
            attach(error, sys._getframe(1))

    monitoring.use_tool_id(free[0], "cuctx")
    monitoring.register_callback(free[0], monitoring.events.RAISE, raised)
    monitoring.set_events(free[0], monitoring.events.RAISE)
    return True


def _attach_when_made(kind: Any) -> None:
    original = kind.__init__

    def init(error: BaseException, *arguments: Any) -> None:
        original(error, *arguments)
        attach(error, sys._getframe(1))

    kind.__init__ = init


@functools.cache
def _hook_exceptions() -> None:
    earlier, earlier_in_thread = sys.excepthook, threading.excepthook

    def uncaught(kind: Any, error: BaseException, trace: Any) -> None:
        attach(error)
        earlier(kind, error, trace)

    def uncaught_in_thread(details: Any) -> None:
        attach(details.exc_value)
        earlier_in_thread(details)

    sys.excepthook, threading.excepthook = uncaught, uncaught_in_thread
    if not _attach_when_raised() and (kind := getattr(sys.modules.get("torch"), "AcceleratorError", None)):
        _attach_when_made(kind)


def install(dump: bool = False) -> None:
    """From now on, CUDA errors carry cuctx's report, outside scopes too. Call it after `import torch`.

    With `dump`, a fault's report has the line, thread and address inside the kernel. That must come before
    CUDA starts, which even `torch.cuda.is_available()` does; if it is too late, there is a warning.
    """
    native()
    if dump and (obstacle := native().cuctx_arm_dump()) is not None:
        warnings.warn(f"cuctx: the dump isn't armed: {obstacle.decode()}", RuntimeWarning, stacklevel=2)
    _torch.follow()
    _hook_exceptions()
