"""Reports on demand."""

import json
import linecache
import sys
from dataclasses import dataclass
from typing import Any

from ._native import c_text, native


@dataclass(frozen=True)
class Report:
    """`data` is the JSON report, parsed. `report["blame"]` is short for `report.data["blame"]`."""

    text: str
    data: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __str__(self) -> str:
        return self.text


def take(handle: int | None) -> Report | None:
    if handle is None:
        return None
    library = native()
    try:
        return Report(
            library.cuctx_report_text(handle).decode(), json.loads(library.cuctx_report_json(handle))
        )
    finally:
        library.cuctx_report_free(handle)


def _always(report: Report | None) -> Report:
    if report is None:
        raise MemoryError("cuctx could not make the report")
    return report


def adopted(report: Any) -> Report:
    """`cuctx run` and extensions have a class of their own. Extensions that are built already call this."""
    return report if isinstance(report, Report) else Report(report.text, report.data)


def share_sources() -> None:
    """Gives a watch the lines of its stacks. Extensions that are built already call this."""
    if native.cache_info().currsize == 0:
        return
    # A notebook's cells are in no file, and have no time of change in this cache.
    for name, entry in linecache.cache.copy().items():
        if len(entry) == 4 and entry[1] is None:
            native().cuctx_add_source(c_text(name), c_text("".join(entry[2])))


def fault_noticed_at(expression: str, file: str, line: int) -> Report | None:
    share_sources()
    return take(native().cuctx_find_fault(c_text(expression), c_text(file), line))


def find_fault() -> Report | None:
    """The report of the GPU's sticky fault, if there is one. It doesn't wait for the GPU."""
    caller = sys._getframe(1)
    return fault_noticed_at("cuctx.find_fault()", caller.f_code.co_filename, caller.f_lineno)


def last_report() -> Report | None:
    """The report of this thread's last failure."""
    return take(native().cuctx_last_report())


def current_state() -> Report:
    """What is done, running and not started on each stream."""
    return _always(take(native().cuctx_current_state()))


def audit() -> Report:
    """Whether this process can use CUDA: `report["machine"]["can_run"]`, and if not why."""
    return _always(take(native().cuctx_audit()))
