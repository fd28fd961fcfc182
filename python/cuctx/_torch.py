"""Carries scopes to where PyTorch launches kernels: autograd's threads, graph replays and modules."""

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._items import open_scope
from ._native import c_text, native


def _lending_scopes(run_backward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run_backward)
    def lending(*arguments: Any, **named: Any) -> Any:
        loan = native().cuctx_scopes_lend(b"pt_autograd")
        try:
            return run_backward(*arguments, **named)
        finally:
            native().cuctx_loan_end(loan)

    return lending


def _noting_device(capture_begin: Callable[..., Any], torch: Any) -> Callable[..., Any]:
    @functools.wraps(capture_begin)
    def noting(graph: Any, *arguments: Any, **named: Any) -> Any:
        result = capture_begin(graph, *arguments, **named)
        graph._cuctx_device = torch.cuda.current_device() if torch.cuda.is_initialized() else None
        return result

    return noting


def _infer_device(graph: Any, torch: Any) -> int | None:
    """For a capture that began unseen: the only device in use, or the one that has the graph's memory."""
    try:
        devices = {at for at in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(at)}
        if len(devices) > 1:
            pool = tuple(graph.pool())
            segments = torch.cuda.memory_snapshot()
            devices = {part["device"] for part in segments if tuple(part["segment_pool_id"]) == pool}
    except Exception:
        # Some allocators take no snapshots, and context must never break the program.
        return None
    return devices.pop() if len(devices) == 1 else None


def _bracketed(replay: Callable[..., Any], expression: bytes, torch: Any) -> Callable[..., Any]:
    @functools.wraps(replay)
    def bracketed(graph: Any) -> Any:
        if not hasattr(graph, "_cuctx_device"):
            graph._cuctx_device = _infer_device(graph, torch)
        if graph._cuctx_device is None:
            return replay(graph)
        caller = sys._getframe(1)
        # PyTorch replays on the current stream of the capture's device, whichever device is current.
        with torch.cuda.device(graph._cuctx_device):
            stream = torch.cuda.current_stream().cuda_stream
            bracket = native().cuctx_replay_begin(
                stream, expression, c_text(caller.f_code.co_filename), caller.f_lineno
            )
            try:
                return replay(graph)
            finally:
                native().cuctx_replay_end(bracket)

    return bracketed


@functools.cache
def _wrap(torch: Any) -> None:
    for name in (
        ("_engine_run_backward",) if hasattr(torch.autograd, "_engine_run_backward") else ("backward", "grad")
    ):
        setattr(torch.autograd, name, _lending_scopes(getattr(torch.autograd, name)))
    for graph in (torch.cuda.CUDAGraph, getattr(getattr(torch, "accelerator", None), "Graph", None)):
        if graph is not None:
            graph.capture_begin = _noting_device(graph.capture_begin, torch)
            graph.replay = _bracketed(graph.replay, c_text(f"{graph.__name__}.replay()"), torch)


def follow() -> None:
    """Does nothing in a program that hasn't imported PyTorch."""
    if (torch := sys.modules.get("torch")) is not None:
        _wrap(torch)


class _OpenModules(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[Any, int | None]] = []


@functools.cache
def scope_modules() -> None:
    """From now on, each call of a `torch.nn.Module` is a scope with its path, input tensors and weight."""
    import torch

    follow()
    paths: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
    modules = _OpenModules()

    def enter(module: Any, inputs: tuple[Any, ...]) -> None:
        if torch.compiler.is_compiling():
            return
        if module not in paths:
            paths.update((child, path) for path, child in module.named_modules())
        given = {f"input{place or ''}": value for place, value in enumerate(inputs)}
        # PyTorch shows keywords only to a module's own hooks, which would be pickled with it and turn off its
        # fast paths.
        given.update(sys._getframe(1).f_locals.get("kwargs", ()))
        items = {key: value for key, value in given.items() if isinstance(value, torch.Tensor)}
        if (weight := module._parameters.get("weight")) is not None:
            items.setdefault("weight", weight)
        path = paths[module]
        name = f"{type(module).__name__} {path}" if path else type(module).__name__
        modules.stack.append((module, open_scope(name, "", 0, items)))

    def leave(module: Any, inputs: object, output: object) -> None:
        if torch.compiler.is_compiling():
            return
        # A KeyboardInterrupt skips this hook, and so may leave inner scopes open.
        while any(opened is module for opened, _ in modules.stack):
            opened, handle = modules.stack.pop()
            native().cuctx_scope_close(handle)
            if opened is module:
                break

    hooks = torch.nn.modules.module
    hooks.register_module_forward_pre_hook(enter)
    hooks.register_module_forward_hook(leave, always_call=True)

    def has_other_hooks() -> bool:
        forward = len(hooks._global_forward_pre_hooks) + len(hooks._global_forward_hooks)
        return bool(forward > 2 or hooks._global_backward_pre_hooks or hooks._global_backward_hooks)

    # torch.compile asks this, to warn that global hooks also run for its wrapper. These two are meant to.
    hooks._has_any_global_hook = has_other_hooks
