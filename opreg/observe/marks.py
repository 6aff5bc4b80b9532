"""Marks and zones that a program puts in the profile, by the names that TT-NN has for its profiler, Tracy."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

__all__ = ["start_tracy_zone", "stop_tracy_zone", "tracy_frame", "tracy_message"]


class Mark(NamedTuple):
    name: str
    detail: str
    thread: str
    start: float
    end: float | None  # a zone's


class _Zones(threading.local):
    def __init__(self) -> None:
        self.open: list[Mark] = []


watchers: list[Callable[[Mark], None]] = []
_zones = _Zones()


def mark(name: str, detail: str = "") -> None:
    _send(_now(name, detail))


def tracy_message(source: str, color: int = 0xF0F8FF) -> None:
    """Mark this moment with the text `source`. Perfetto chooses its own colours."""
    mark(source)


def tracy_frame() -> None:
    """Mark the end of one iteration of the program."""
    mark("frame")


def start_tracy_zone(source: str, functName: str, lineNum: int, color: int = 0) -> None:
    """Open a span named `functName` on this thread, for that line of the file `source`."""
    _zones.open.append(_now(functName, f"{source}:{lineNum}"))


def stop_tracy_zone(name: str = "", color: int = 0) -> bool:
    """Close this thread's newest span, under a new `name` if there is one. Returns whether none was open."""
    if not _zones.open:
        return True
    zone = _zones.open.pop()
    _send(zone._replace(name=name or zone.name, end=perf_counter()))
    return False


def _now(name: str, detail: str) -> Mark:
    return Mark(str(name), str(detail), threading.current_thread().name, perf_counter(), None)


def _send(made: Mark) -> None:
    for watcher in watchers:
        watcher(made)
