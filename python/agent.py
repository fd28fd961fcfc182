"""The part of cuctx that works inside a Python program. It is built into libcuctx.so, and into extensions.

It is loaded only after a failure, perhaps on a thread of cuctx's, so its first imports must not wait.
An exception from a frame of another file, or one with no message, passes for an interruption and is raised in
the program, unless it comes at every try. So the agent changes an exception past the hooks of its class.
It has no constant such as 2**64: folding one, the compiler runs signal handlers and drops what they raise.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

LIBRARIES = ("cuda", "cublas", "cudnn", "cufft", "cusolver", "cusparse", "nccl")


def parts_of(module: object, name: str) -> dict[str, Any]:
    """Reads past the attribute hooks of the module, which are the program's code."""
    found: dict[str, Any] = object.__getattribute__(module, "__dict__").get(name, {})
    return found


def is_module(candidate: object) -> bool:
    return any(
        kind.__name__ == "Module" and kind.__module__.startswith("torch") for kind in type(candidate).__mro__
    )


def uncompiled(module: object) -> object:
    """torch.compile's wrapper is no part of the model that its author knows."""
    return parts_of(module, "_modules").get("_orig_mod", module)


def below(root: object) -> dict[int, tuple[list[str], object]]:
    """Each module by its id, with its shortest path."""
    queue: list[tuple[list[str], object]] = [([], root)]
    found = {id(root): queue[0]}
    for path, parent in queue:
        for name, child in list(parts_of(parent, "_modules").items()):
            if child is not None and id(child := uncompiled(child)) not in found:
                found[id(child)] = ([*path, name], child)
                queue.append(found[id(child)])
    return found


def weight_of(module: object) -> tuple[str, list[int]] | None:
    try:
        weight = parts_of(module, "_parameters")["weight"]
        return str(weight.dtype).removeprefix("torch."), list(weight.shape)
    except (KeyError, AttributeError, TypeError):
        return None


def describe_modules(*running: object) -> tuple[str, str, str, str] | None:
    """From those that were running, outermost first: the model's class, the path to the innermost, its
    weight, and a line with the rows and the path of each embedding table below it."""
    modules = [uncompiled(module) for module in running if is_module(module)]
    if not modules:
        return None
    root = last = modules[0]
    path: list[str] = []
    for module in modules[1:]:
        if step := below(last).get(id(module)):
            path = path + step[0]
        elif step := below(root).get(id(module)):
            path = step[0]
        else:
            root, path = module, []
        last = module
    tables = "".join(
        f"{table[1][0]} {'.'.join(path + inner) or type(module).__name__}\n"
        for inner, module in below(last).values()
        if "Embedding" in type(module).__name__ and (table := weight_of(module)) and table[1]
    )
    weight = weight_of(last)
    shape = f"{weight[0]}{weight[1]}" if weight else ""
    return type(root).__name__, ".".join(path), shape, tables


class Report:
    """Like the package's class, which may not be installed."""

    def __init__(self, text: str, json: str) -> None:
        self.text, self._json = text, json

    @property
    def data(self) -> Any:
        import json

        return json.loads(self._json)

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        """The process that unpickles the exception doesn't have this class."""
        return type(sys.implementation), (), {"text": self.text, "data": self.data}


def chain_of(error: BaseException | None) -> list[BaseException]:
    """The error and those behind it, the earliest first."""
    chain: list[BaseException] = []
    while error is not None and not any(error is known for known in chain):
        chain.insert(0, error)
        error = error.__cause__ or error.__context__
    return chain


def message_of(error: BaseException) -> str:
    return c_text(" ".join([part for part in error.args if isinstance(part, str)]))


def summary_of(error: BaseException) -> str:
    """Its class and its message, in one line of limited length."""
    # These keep their path, key or position outside their texts, and print it without the program's code.
    is_plain = type(error).__module__ == "builtins" and all(
        isinstance(part, (str, bytes)) or (isinstance(part, int) and part.bit_length() <= 64)
        for part in error.args
    )
    text = " ".join((c_text(str(error)) if is_plain else message_of(error)).split())
    text = text if len(text) <= 600 else f"{text[:400]} … {text[-200:]}"
    return c_text(type(error).__name__) + (f": {text}" if text else "")


def is_about_cuda(error: BaseException) -> bool:
    if type(error).__module__ == "builtins" and not isinstance(error, RuntimeError):
        return False
    text = message_of(error).lower()
    return any(name in text for name in LIBRARIES) and ("error" in text or "_status_" in text)


def traceback_of(error: BaseException) -> list[tuple[str, int]]:
    """Each frame's file and line, outermost first."""
    places = []
    trace = error.__traceback__
    while trace is not None:
        places.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
        trace = trace.tb_next
    return places


def places_of(error: BaseException) -> str:
    """Its traceback so far, and the frames that it has yet to leave."""
    places = [f"{file}:{line}" for file, line in traceback_of(error)]
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        places.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    return c_text("\n".join(["", *places, ""]))


def shows(output: object, report: Report) -> bool:
    """Launchers put a prefix on each line."""
    lines = report.text.splitlines()
    return isinstance(output, str) and lines[2] in output and lines[-1] in output


def set_message(error: BaseException, message: str) -> None:
    vars(BaseException)["args"].__set__(error, (message, *error.args[1:]))


def replace_in_message(error: BaseException, old: str, new: str) -> None:
    if error.args and isinstance(error.args[0], str):
        set_message(error, error.args[0].replace(old, new))


def add_note(error: BaseException, text: str) -> None:
    if sys.version_info >= (3, 11):
        vars(error).setdefault("__notes__", []).append(f"\n{text}")


def remove_note(error: BaseException, text: str) -> None:
    if f"\n{text}" in (notes := vars(error).get("__notes__", [])):
        notes.remove(f"\n{text}")


def append_to_message(error: BaseException, text: str) -> None:
    """A class that words its own message gets a note."""
    if len(error.args) == 1 and type(error).__str__ is BaseException.__str__:
        set_message(error, f"{error.args[0].rstrip()}\n\n{text}")
    else:
        add_note(error, text)


def watch_output(report: Report, on_shown: Callable[[], object]) -> None:
    """Notices when the program itself prints the report where stderr goes. All text passes unchanged."""

    def listen(stream: Any) -> None:
        write = stream.write

        def listening(text: str) -> Any:
            count = write(text)
            if shows(text, report):
                stream.flush()
                on_shown()
                if stream.write is listening:
                    stream.write = write
            return count

        stream.write = listening

    for stream in (sys.__stderr__, sys.__stdout__):
        # The inode and the device. An error from `os.path.sameopenfile` would have a frame of another file.
        if (
            type(stream).__module__ == "_io"
            and stream
            and not stream.closed
            and os.fstat(stream.fileno())[1:3] == os.fstat(2)[1:3]
        ):
            listen(stream)


class Agent:
    """A *fault* has ended the GPU's context. A *refusal* is any other error, which the program may handle."""

    describe_modules = staticmethod(describe_modules)

    def __init__(
        self,
        claim: Callable[[str, str], tuple[bool, str, str, str] | None],
        hold: Callable[[bool, str], None],
        release: Callable[[bool], bool],
        explain: Callable[[str, str, int, str], bool],
        leave: Callable[[str, str, int, str, bool], None],
    ) -> None:
        self.claim, self.hold, self.release, self.explain, self.leave = claim, hold, release, explain, leave
        self.fault: Report | None = None
        self.brief = ""
        self.is_hooked = False

    def attach(self, error: BaseException) -> None:
        """Only the first error after a fault gets the whole text. A refusal's message stays as it is."""
        if "cuctx_report" in vars(error) or not is_about_cuda(error):
            return
        message = message_of(error)
        claimed = self.claim(message, places_of(error))
        if claimed is None:
            return
        is_fault, text, brief, json = claimed
        earlier = self.fault if is_fault else None
        report = earlier or Report(text, json)
        vars(error)["cuctx_report"] = report
        if not is_fault:
            add_note(error, text)
        else:
            self.fault, self.brief = report, brief
            if text.splitlines()[2] not in message and brief not in message:
                append_to_message(error, brief if earlier else text)
        self.hook_uncaught()
        if is_fault and not earlier:
            watch_output(report, lambda: self.release(True))

    def hook_uncaught(self) -> None:
        if self.is_hooked:
            return
        self.is_hooked = True
        earlier = sys.excepthook
        # A hook of the program's may send the exception anywhere, so it gets the report too.
        only_prints = earlier is sys.__excepthook__ or str(getattr(earlier, "__module__", "")).startswith(
            "torch."
        )

        def uncaught(kind: Any, error: BaseException, trace: Any) -> None:
            try:
                if not hasattr(sys, "ps1"):
                    self.put_last(chain_of(error), only_prints)
            except Exception:
                pass  # The program's own error is the one to show.
            finally:
                earlier(kind, error, trace)

        sys.excepthook = uncaught

    def put_last(self, chain: list[BaseException], moves: bool) -> None:
        """Moves the report from the traceback to the end of the output."""
        fault = self.fault
        for error in chain:
            refusal = vars(error).get("cuctx_report")
            if not isinstance(refusal, Report) or refusal is fault:
                continue
            self.hold(False, refusal.text)
            if moves:
                remove_note(error, refusal.text)
            else:
                watch_output(refusal, lambda: self.release(False))
            break
        if fault is None or not moves:
            return
        is_due = self.release(True)
        if is_due:
            self.hold(True, fault.text)
        for error in chain:
            remove_note(error, fault.text)
            replace_in_message(error, f"\n\n{self.brief}", "" if is_due else f"\n\n{self.brief}")
            replace_in_message(error, f"\n\n{fault.text}", "" if is_due else f"\n\n{self.brief}")

    def at_exit(self, last: BaseException) -> None:
        """Explains the exception that ended the program, if it has no report yet, and tells the job of it."""
        chain = chain_of(last)
        # Prompts and test runners also keep their last exception, which they have handled.
        top = last.__traceback__.tb_frame.f_code.co_name if last.__traceback__ else ""
        if hasattr(sys, "ps1") or top not in ("<module>", "_run_module_as_main"):
            return
        # torchrun repeats a worker's error, and must not write that rank's report or another's.
        if type(last).__name__ == "ChildFailedError":
            return
        has_report = any("cuctx_report" in vars(error) for error in chain) or self.explain_cause(chain)
        message = ", after ".join(map(summary_of, reversed(chain[-4:])))
        self.leave(message, *raised_at(last), has_report)

    def explain_cause(self, chain: list[BaseException]) -> bool:
        for error in reversed(chain):
            if self.explain(message_of(error), *raised_at(error)):
                return True
            # Its mere context is an error that the program was handling.
            if error.__cause__ is None:
                break
        return False


def c_text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def raised_at(error: BaseException, frame: FrameType | None = None) -> tuple[str, int, str]:
    """The file, line and source of the innermost place outside installed packages."""
    import linecache

    places = traceback_of(error)
    while frame is not None:
        places.insert(0, (frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    file, line = "", 0
    for name, number in places:
        if not file or not ("-packages/" in name or "/lib/python3." in name or name.startswith("<frozen ")):
            file, line = name, number
    return c_text(file), line, c_text(linecache.getline(file, line).strip() or type(error).__name__)


def attach_in_extension(
    error: BaseException, report_at: Callable[[str, int, str], tuple[str, str] | None], last_note: str
) -> None:
    """For an error that is being made after a fault. Each report of a fault has `last_note`."""
    if "cuctx_report" in vars(error) or not is_about_cuda(error) or last_note in message_of(error):
        return
    package = sys.modules.get("cuctx._report")
    if share_sources := getattr(package, "share_sources", None):
        share_sources()
    if (found := report_at(*raised_at(error, sys._getframe().f_back))) is None:
        return
    report = Report(*found)
    vars(error)["cuctx_report"] = getattr(package, "adopted", lambda same: same)(report)
    # Its traceback will show the errors that are being handled.
    for earlier in chain_of(sys.exc_info()[1]):
        if last_note in " ".join([message_of(earlier), *vars(earlier).get("__notes__", [])]):
            return
    append_to_message(error, report.text)
