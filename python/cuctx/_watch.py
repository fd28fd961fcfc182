"""What `cuctx run` does, for a process that is running already."""

import importlib
import importlib.util
import warnings
from types import TracebackType

from ._exceptions import install
from ._native import native


class watch:
    """From `cuctx.watch()` on, every launch is recorded with its call stack, and CUDA errors carry a report.

    It lasts until `stop()`, or until the end of its `with` block. It needs CUPTI: if that is missing, or a
    profiler has it, there is a warning and `active` is false.
    """

    def __init__(self) -> None:
        # PyTorch brings a CUPTI of its own, and can't be imported once another is loaded.
        if importlib.util.find_spec("torch") is not None:
            try:
                importlib.import_module("torch")
            except Exception as error:
                warnings.warn(f"cuctx: PyTorch can't be imported: {error}", RuntimeWarning, stacklevel=2)
        install()
        problem = native().cuctx_watch_start()
        self.active: bool = problem is None
        if problem is not None:
            warnings.warn(
                f"cuctx: kernels won't be watched: {problem.decode()}", RuntimeWarning, stacklevel=2
            )

    def stop(self) -> None:
        if self.active:
            self.active = False
            native().cuctx_watch_stop()

    def __enter__(self) -> "watch":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.stop()
