"""Capturing what a run does on the card, and reading a capture."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from opreg.decorators.namespace import lookup
from opreg.errors import ArgumentTypeError, OpError
from opreg.observe.capture import readers
from opreg.observe.capture.files import REPORT_VERSION, report_of
from opreg.observe.capture.nodes import Capture, Node, RunMode, settle
from opreg.observe.capture.readers import *
from opreg.ops.movement.slicing import index_tensor
from opreg.tensor import Tensor
from opreg.ttnn.graph_report import import_report

__all__ = [
    "REPORT_VERSION",
    "RunMode",
    "begin_graph_capture",
    "disable_detailed_buffer_tracing",
    "disable_python_io_recording",
    "disable_python_stack_traces",
    "enable_detailed_buffer_tracing",
    "enable_python_io_recording",
    "enable_python_stack_traces",
    "end_graph_capture",
    "end_graph_capture_to_file",
    "full_graph_capture",
    "import_report",
    "is_detailed_buffer_tracing_enabled",
    "is_graph_capture_active",
    "is_python_io_recording_enabled",
    "is_python_stack_trace_enabled",
    "track_function_end",
    "track_function_start",
]
__all__ += readers.__all__

if not TYPE_CHECKING:  # users may register ops under this name
    __getattr__, __dir__ = lookup("ttnn.graph", globals())


class _State(threading.local):
    def __init__(self) -> None:
        self.captures: list[Capture] = []  # the innermost last


_state = _State()
_wanted = {"stacks": False, "pages": False}


def begin_graph_capture(run_mode: RunMode | None = None) -> None:
    """Record this thread's op calls, with their programs and buffers. Captures may be nested."""
    if not isinstance(run_mode, RunMode | None):
        raise ArgumentTypeError(f"run_mode must be a ttnn.graph.RunMode, got {run_mode!r}")
    _state.captures.append(Capture(run_mode or RunMode.NORMAL, keeps_stacks=_wanted["stacks"]))


def end_graph_capture() -> list[Node]:
    if not _state.captures:
        raise OpError("no graph capture has begun on this thread")
    return _state.captures.pop().end()


def end_graph_capture_to_file(report_path: str | PathLike[str]) -> list[Node]:
    """End the capture, and write it as JSON, which `import_report` turns into a folder for ttnn-visualizer."""
    capture = _state.captures[-1:]
    Path(report_path).parent.mkdir(parents=True, exist_ok=True)
    with Path(report_path).open("a", encoding="utf-8") as file:  # first, so that a bad path loses no capture
        nodes = end_graph_capture()
        file.truncate(0)
        json.dump(report_of(capture[0], _wanted["pages"]), file)
    return nodes


@contextmanager
def full_graph_capture(
    report_path: str | PathLike[str], *, run_mode: RunMode | None = None, slow_dispatch: bool = True
) -> Iterator[None]:
    """Capture a block to a file, with stack traces and L1's pages. There is one dispatch, whatever `slow_dispatch`."""
    before = _wanted.copy()
    _wanted.update(stacks=True, pages=True)
    try:
        begin_graph_capture(run_mode)
        try:
            yield
        finally:
            end_graph_capture_to_file(report_path)
    finally:
        _wanted.update(before)


def is_graph_capture_active() -> bool:
    return bool(_state.captures)


def track_function_start(function_name: str) -> None:
    """Group the nodes that follow under a name, until `track_function_end`."""
    for capture in _state.captures:
        settle()
        capture.start_function(function_name)


def track_function_end() -> None:
    for capture in _state.captures:
        settle()
        capture.end_function()


def _index_tensor(tensor: Tensor, index: object) -> Tensor:
    """`tensor[index]`, which a capture lists as one call."""
    if not _state.captures:
        return index_tensor(tensor, index)
    track_function_start("ttnn.Tensor.__getitem__")
    try:
        return index_tensor(tensor, index)
    finally:
        track_function_end()


def enable_detailed_buffer_tracing() -> None:
    """Have a report file list each page in L1."""
    _wanted["pages"] = True


def disable_detailed_buffer_tracing() -> None:
    _wanted["pages"] = False


def is_detailed_buffer_tracing_enabled() -> bool:
    return _wanted["pages"]


def _keep_stacks(wanted: bool) -> None:
    _wanted["stacks"] = wanted
    for capture in _state.captures:
        capture.keeps_stacks = wanted


def enable_python_stack_traces() -> None:
    """Have a report file say where each op was called."""
    _keep_stacks(True)


def disable_python_stack_traces() -> None:
    _keep_stacks(False)


def is_python_stack_trace_enabled() -> bool:
    return _wanted["stacks"]


def enable_python_io_recording() -> None:
    """Have a report file list each call's arguments, as it does from the start of a capture."""
    for capture in _state.captures:
        capture.keeps_calls = True


def disable_python_io_recording() -> None:
    for capture in _state.captures:
        capture.keeps_calls = False


def is_python_io_recording_enabled() -> bool:
    return any(capture.keeps_calls for capture in _state.captures)
