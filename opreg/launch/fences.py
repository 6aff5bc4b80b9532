"""Waiting for another thread, and finding out that the wait can never end."""

from __future__ import annotations

import math
import sys
import threading
import time
from types import FrameType

from opreg.calls import thread
from opreg.errors import OpError

POLL_SECONDS = 0.1  # Windows notices Ctrl-C only between waits
STILL_POLLS = 10  # a thread that has just been woken still looks blocked, so a deadlock must last this long

awaited: dict[int, Fence] = {}  # by each thread that has been waiting for a while, with no time limit

# Where a thread stands still until another acts. Events, queues, semaphores and futures all wait on a condition.
_WAITS = {
    ("threading", name) for name in ("Condition.wait", "Thread.join", "Thread._wait_for_tstate_lock", "_shutdown")
}
_IDLE_LOOPS = {
    ("concurrent.futures.thread", "_worker"),
    ("opreg.launch.worker", "Worker._serve"),
    ("opreg.tuned.threads", "_help"),
}


class Fence:
    """Shut until the thread `opener` runs it."""

    __slots__ = ("_shut", "opener")

    def __init__(self, opener: int) -> None:
        self.opener = opener
        self._shut = threading.Lock()
        self._shut.acquire()

    def run(self) -> None:
        if self._shut.locked():
            self._shut.release()

    def wait(self, seconds: float = math.inf, *, may_give_up: bool = True) -> bool:
        """Say whether it opened in time. With no time limit, raise rather than wait in a deadlock."""
        poll = max(0, seconds) if seconds < POLL_SECONDS else POLL_SECONDS
        if self._shut.acquire(True, poll):
            return True
        deadline, me = time.monotonic() + seconds - poll, threading.get_ident()
        before, polls = None, 0
        try:
            while time.monotonic() < deadline:
                if self._shut.acquire(True, poll):
                    return True
                if seconds == math.inf:
                    awaited[me] = self
                    now = _deadlock(me) if may_give_up and _may_hold_up_a_body() else None
                    before, polls = now, polls + 1 if now and now == before else 0
                    if now and polls >= STILL_POLLS:
                        raise _deadlock_error(now)
        finally:
            awaited.pop(me, None)
        return False


def _may_hold_up_a_body() -> bool:
    """The main thread need not give up: it gets the error from the body that does."""
    return thread.queue is not None or threading.current_thread() is not threading.main_thread()


def _deadlock(first: int) -> dict[int, object] | None:
    """Where `first` and each thread that could wake it are blocked, or `None` if one of them is not."""
    frames = sys._current_frames() | {first: sys._getframe(1)}  # this frame must not hold itself
    blocked: dict[int, object] = {}
    remaining = [first]
    while remaining:
        if (ident := remaining.pop()) in blocked:
            continue
        if (fence := awaited.get(ident)) is not None:
            blocked[ident] = fence
            remaining.append(fence.opener)
        elif ident in frames and (wakers := _wakers(frames[ident], frames)):
            blocked[ident] = frames[ident]
            remaining += wakers
        else:
            return None
    return blocked


def _function(frame: FrameType) -> tuple[object, str]:
    return frame.f_globals.get("__name__"), frame.f_code.co_qualname


def _wakers(frame: FrameType, frames: dict[int, FrameType]) -> list[int]:
    """The threads that could end the wait in `frame`: the one that it joins, the one that runs its future, or any.

    There are none if it is not known to be waiting, or if its wait has a time limit.
    """
    if _function(frame) in _IDLE_LOOPS:
        return list(frames)
    if _function(frame) not in _WAITS or frame.f_locals.get("timeout") not in (None, -1):
        return []
    if isinstance(joined := frame.f_locals.get("self"), threading.Thread):
        return [joined.ident or 0]
    if frame.f_back is not None and _function(frame.f_back) == ("concurrent.futures._base", "Future.result"):
        future = frame.f_back.f_locals.get("self")
        return [ident for ident, each in frames.items() if _running_future(each) is future] or list(frames)
    return list(frames)


def _running_future(frame: FrameType | None) -> object:
    while frame is not None and _function(frame) != ("concurrent.futures.thread", "_WorkItem.run"):
        frame = frame.f_back
    return getattr(frame and frame.f_locals.get("self"), "future", None)


def _deadlock_error(blocked: dict[int, object]) -> OpError:
    names = sorted(each.name for each in threading.enumerate() if each.ident in blocked)
    return OpError(
        f"deadlock: this waits for a device whose running op is waiting for it (threads {', '.join(names)}). "
        "An auto-launched body or a kernel must not wait for a thread, or for another device, that waits for its own "
        "device; read the tensors first, and pass on their values"
    )
