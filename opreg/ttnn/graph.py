"""Capturing what a run does on the card, and reading a capture."""

from opreg.errors import OpError
from opreg.observe.capture import Capture, Node, RunMode

__all__ = ["RunMode", "begin_graph_capture", "end_graph_capture"]

_captures: list[Capture] = []


def begin_graph_capture(run_mode: RunMode = RunMode.NORMAL) -> None:
    _captures.append(Capture(run_mode))


def end_graph_capture() -> list[Node]:
    if not _captures:
        raise OpError("no graph capture has begun")
    return _captures.pop().end()
