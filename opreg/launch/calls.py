"""Which op a thread is in and where it was called from, and the failures that name them."""

from __future__ import annotations

import threading
import traceback
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from opreg import verdicts
from opreg.errors import ContractError, OpError
from opreg.tensor import Tensor
from opreg.tensor.storage import Spoiled, Storage

if TYPE_CHECKING:
    from opreg.launch.queue import Queue


class Call(NamedTuple):
    """One call of an op. It holds no frame, so it keeps no tensor alive, and finds its line only when asked."""

    name: str
    code: CodeType
    offset: int
    parent: Call | None  # the op whose body made this call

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
        is_ours = self.code.co_filename.startswith(verdicts.PACKAGE)
        here = self.name if is_ours else f"{self.name} (called at {self.site})"
        return here if self.parent is None else f"{self.parent} > {here}"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.call: Call | None = None
        self.arguments: tuple[Any, ...] = ()  # the `args` and `kwargs` of that call, then the same of its parent
        self.queue: Queue | None = None  # the queue whose work this thread is doing
        self.written: list[Storage] | None = None  # what the auto-launched body that it is in has written to


thread = _ThreadState()
verdicts.find_call = lambda: (thread.call and thread.call.outermost, thread.queue is not None)


class Failure(Spoiled):
    """An error on the worker. It stands in for the values of each output of its call, and of all computed from them."""

    def __init__(self, cause: BaseException, call: Call | None) -> None:
        self.cause = cause
        self.call = call
        self.reported = False

    def __str__(self) -> str:
        kind = "" if isinstance(self.cause, ContractError) else f"{type(self.cause).__name__}: "
        return f"{self.call or 'launch_op'} failed{self.cause.__dict__.get('where', '')}: {kind}{self.cause}"

    def error(self) -> OpError:
        """A new exception each time, because raising one again would add the reader's frames to it."""
        error = (ContractError if isinstance(self.cause, ContractError) else OpError)(str(self))
        error.__cause__ = self.cause
        error.__dict__["failure"] = self
        return error


def failure_behind(error: BaseException) -> Failure | None:
    """The worker error that `error` reports, if it reports one."""
    found = error.__dict__.get("failure")
    return found if isinstance(found, Failure) else None


def drop_locals(error: BaseException) -> None:
    """Empty the finished frames of `error` and its causes, so that keeping it keeps no tensor allocated."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        traceback.clear_frames(link.__traceback__)
        if isinstance(link, AttributeError) and isinstance(link.obj, Tensor):
            link.obj = None
        link = link.__cause__ or link.__context__
