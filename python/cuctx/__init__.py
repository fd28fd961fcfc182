"""CUDA errors that explain themselves: scopes and reports for Python, and all that extensions need."""

from ._exceptions import install, report_of
from ._extension import extension
from ._native import PREFIX
from ._report import Report, audit, current_state, find_fault, last_report
from ._scope import scope
from ._torch import scope_modules
from ._watch import watch

__version__ = "0.1.0"
__all__ = [
    "Report",
    "audit",
    "current_state",
    "extension",
    "find_fault",
    "get_include",
    "install",
    "last_report",
    "report_of",
    "scope",
    "scope_modules",
    "watch",
]


def get_include() -> str:
    """The folder to put on an extension's include path."""
    return str(PREFIX / "include")
