"""Which op a thread is in, and where it was called from."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from opreg.launch.queue import Queue
    from opreg.tensor.storage import Storage

PACKAGE = os.path.dirname(__file__) + os.sep


def frame_outside(frame: FrameType, place: str = PACKAGE) -> FrameType:
    """`frame`, or the nearest of its callers whose code is not in the folder or file `place`."""
    while frame.f_back is not None and frame.f_code.co_filename.startswith(place):
        frame = frame.f_back
    return frame


class Call(NamedTuple):
    """One call of an op. It holds no frame, so it keeps no tensor alive, and finds its line only when asked."""

    name: str
    code: CodeType
    offset: int
    parent: Call | None  # the op whose body made this call
    shares_runs: bool = False  # whether devices with the same inputs may share one run of a kernel that it launches

    @property
    def outermost(self) -> Call:
        return self if self.parent is None else self.parent.outermost

    def is_within(self, outer: Call | None) -> bool:
        call: Call | None = self
        while call is not outer and call is not None:
            call = call.parent
        return call is not None

    @property
    def line(self) -> int:
        return next((line or 0 for start, end, line in self.code.co_lines() if start <= self.offset < end), 0)

    @property
    def site(self) -> str:
        return f"{self.code.co_filename}:{self.line}"

    def __str__(self) -> str:
        here = self.name if self.code.co_filename.startswith(PACKAGE) else f"{self.name} (called at {self.site})"
        return here if self.parent is None else f"{self.parent} > {here}"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.call: Call | None = None
        self.arguments: tuple[Any, ...] = ()  # the `args` and `kwargs` of that call, then the same of its parent
        self.queue: Queue | None = None  # the queue whose work this thread is doing
        self.written: list[Storage] | None = None  # what the auto-launched body that it is in has written to
        self.warnings: list[str] | None = None  # what the cached rule that it is in has warned of
        self.is_observing = False  # what it reads is for a tool, and is no use of a tensor by the program
        self.is_ideal = False  # it runs a kernel for a shadow, so formats do not round and fidelity drops no bits
        self.skipped: list[Any] = []  # each `Arithmetic` and `Activation` whose faults such a run has left out
        self.softmax_approx_mode: bool | None = None  # that of a card's softmax since `--accuracy` last looked


thread = _ThreadState()


@contextmanager
def observing() -> Iterator[None]:
    outer, thread.is_observing = thread.is_observing, True
    try:
        yield
    finally:
        thread.is_observing = outer
