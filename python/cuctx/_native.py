"""libcuctx.so, with the signatures of cuctx/cuctx.h."""

import ctypes
import functools
from ctypes import c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

PREFIX = Path(__file__).resolve().parent

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "scope_open": (c_void_p, c_char_p, c_char_p, c_int),
    "scope_add_bool": (None, c_void_p, c_char_p, c_int),
    "scope_add_integer": (None, c_void_p, c_char_p, c_int64),
    "scope_add_real": (None, c_void_p, c_char_p, c_double),
    "scope_add_text": (None, c_void_p, c_char_p, c_char_p),
    "scope_add_tensor": (None, c_void_p, c_char_p, c_void_p, c_char_p, c_int, c_int, c_char_p, c_char_p),
    "scope_close": (None, c_void_p),
    "scopes_lend": (c_void_p, c_char_p),
    "loan_end": (None, c_void_p),
    "replay_begin": (c_void_p, c_void_p, c_char_p, c_char_p, c_int),
    "replay_end": (None, c_void_p),
    "watch_start": (c_char_p,),
    "watch_stop": (None,),
    "arm_dump": (c_char_p,),
    "add_source": (None, c_char_p, c_char_p),
    "find_fault": (c_void_p, c_char_p, c_char_p, c_int),
    "find_thrown": (c_void_p, c_char_p),
    "last_report": (c_void_p,),
    "current_state": (c_void_p,),
    "audit": (c_void_p,),
    "report_text": (c_char_p, c_void_p),
    "report_json": (c_char_p, c_void_p),
    "report_free": (None, c_void_p),
}


@functools.cache
def native() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PREFIX / "lib" / "libcuctx.so"))
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(library, "cuctx_" + name)
        function.restype = result
        function.argtypes = parameters
    return library


@functools.cache
def attach_under_run() -> Any:
    """Takes an exception. Unlike the other functions, it keeps the GIL."""
    return ctypes.PYFUNCTYPE(None, ctypes.py_object)(("cuctx_detail_attach", native()))


def c_text(text: str) -> bytes:
    """A NUL would end the string early, and a lone surrogate has no UTF-8."""
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\x00")
