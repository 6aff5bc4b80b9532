"""One thread that runs tasks in order."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Protocol

import numpy as np

from opreg.config import in_force
from opreg.launch.calls import Call, thread

if TYPE_CHECKING:
    from opreg.launch.queue import Queue

# A caller that reaches a bound waits for the whole queue. Letting it go on sooner would only have the two threads
# fight for the GIL, which NumPy gives up in every kernel.
MAX_TASKS = 2048
MAX_BYTES = 512 << 20
# After this many tasks a caller gives the worker a moment to catch up. Small tasks then run while they are in cache,
# and are gone before the garbage collector moves them to its older generations.
PAUSE_TASKS, PAUSE_SECONDS = 384, 0.01

# Each is given the call that a task belongs to, and a function that runs the task.
watchers: list[Callable[[Call, Callable[[], None]], None]] = []


class Task(Protocol):
    def run(self) -> None:
        """Do the work. A task keeps its errors; it never raises them."""


class Chore:
    """Bookkeeping that must happen in order."""

    def __init__(self, run: Callable[[], None]) -> None:
        self.run = run


class Fence:
    """Opens when the worker reaches it."""

    __slots__ = ("_shut",)

    def __init__(self) -> None:
        self._shut = threading.Lock()
        self._shut.acquire()

    def run(self) -> None:
        self._shut.release()

    def wait(self, seconds: float = float("inf")) -> bool:
        deadline = time.monotonic() + seconds
        while not self._shut.acquire(timeout=max(0, min(seconds, 0.1))):  # Windows notices Ctrl-C only between waits
            if time.monotonic() > deadline:
                return False
        return True


class Turn:
    """Synchronous mode: the worker stands still at a task's place in the order while the caller runs it."""

    def __init__(self, task: Task, queue: Queue) -> None:
        self._task: Task | None = task
        self._queue = queue
        self.call = getattr(task, "call", None)
        self._reached, self._over = Fence(), Fence()

    def run(self) -> None:
        self._reached.run()
        self._over.wait()
        if self._task is not None:  # the caller was interrupted before its turn came
            self._task.run()

    def take(self) -> None:
        outer = thread.queue
        try:
            self._reached.wait()
            thread.queue = self._queue
            with np.errstate(all="ignore"):
                next(self._step())
        finally:
            thread.queue = outer
            self._over.run()

    def _step(self) -> Iterator[None]:
        # A suspended generator has no caller, so a stored traceback cannot reach the program's frames through it.
        task, self._task = self._task, None
        if task is not None:
            task.run()
        yield


class Worker:
    """A bounded first-in, first-out queue and its thread. The owner's lock must be held to put anything."""

    def __init__(self, queue: Queue, name: str) -> None:
        self._queue = queue
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._count = self._bytes = 0
        self._settings: object = None  # those of the last call
        self.put = self._tasks.put
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def submit(self, task: Task, size: int) -> Callable[[], object] | None:
        """Queue a call's work. The caller must call the result, if there is one, once it has let go of the lock."""
        settings = in_force.settings
        if settings is not self._settings:  # the worker runs each call under the settings that it was made with
            self.put(Chore(functools.partial(setattr, in_force, "settings", settings)))
            self._settings = settings
        if settings.synchronous:
            turn = Turn(task, self._queue)
            self.put(turn)
            return turn.take
        self.put(task)
        self._count += 1
        self._bytes += size
        if self._count >= MAX_TASKS or self._bytes >= MAX_BYTES:
            return self.fence().wait
        if self._count % PAUSE_TASKS:
            return None
        self.put(pause := Fence())
        return functools.partial(pause.wait, PAUSE_SECONDS)

    def fence(self) -> Fence:
        fence = Fence()
        self.put(fence)
        self._count = self._bytes = 0
        return fence

    def stop(self) -> None:
        self.put(None)

    def _serve(self) -> None:
        thread.queue = self._queue
        np.seterr(all="ignore")  # the card gives infinities and NaNs without a word
        get = self._tasks.get
        while (task := get()) is not None:
            if watchers and (call := getattr(task, "call", None)) is not None:
                _run_watched(call, task.run)
            else:
                task.run()
            del task  # or its arrays would live until the next one comes


def _run_watched(call: Call, run: Callable[[], None]) -> None:
    for watcher in watchers:
        run = functools.partial(watcher, call, run)
    run()
