"""One thread that runs tasks in order."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Protocol

import numpy as np

from opreg.calls import Call, thread
from opreg.config import in_force
from opreg.launch.fences import Fence

if TYPE_CHECKING:
    from opreg.launch.queue import Queue

# A caller that reaches a bound waits for the whole queue. Letting it go on sooner would only have the two threads
# fight for the GIL, which NumPy gives up in every kernel.
MAX_TASKS = 2048
MAX_BYTES = 512 << 20
# After this many tasks a caller gives the worker a moment to catch up. Small tasks then run while they are in cache,
# and their objects stay too few to start Python's garbage collector, whose full passes take a tenth of a second.
PAUSE_TASKS, PAUSE_SECONDS = 128, 0.01
PAUSE_DEFERRED_TASKS = 48  # which hold more objects

# Each is given the call that a task belongs to, and a function that runs the task.
watchers: list[Callable[[Call, Callable[[], None]], None]] = []


class Task(Protocol):
    def run(self) -> None:
        """Do the work. A task keeps its errors; it never raises them."""


class Chore:
    """Bookkeeping that must happen in order."""

    def __init__(self, run: Callable[[], None]) -> None:
        self.run = run


class Turn:
    """Synchronous mode: the worker stands still at a task's place in the order while the caller runs it."""

    def __init__(self, task: Task, queue: Queue, worker: int) -> None:
        self._task: Task | None = task
        self._queue = queue
        self.call = getattr(task, "call", None)
        self._reached, self.over = Fence(worker), Fence(threading.get_ident())

    def run(self) -> None:
        self._reached.run()
        self.over.wait(may_give_up=False)
        if self._task is not None:  # the caller was interrupted before its turn came
            self._task.run()

    def take(self) -> None:
        outer, own_settings = thread.queue, vars(in_force)
        had_settings = own_settings.get("settings")
        try:
            own_settings["settings"] = in_force.settings  # as on the worker, a change ends with the task
            self._reached.wait()
            thread.queue = self._queue
            with np.errstate(all="ignore"):
                next(self._step())
        finally:
            thread.queue, own_settings["settings"] = outer, had_settings
            if had_settings is None:
                del own_settings["settings"]
        self.over.run()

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
        self._last_settings = self._settings = in_force.settings  # of the last call queued, and of the one running
        self._turns: dict[int, Fence] = {}  # what ends each thread's latest turn
        self.latest: Task | None = None  # the last call's work, until it is done
        self.put = self._tasks.put
        (server := threading.Thread(target=self._serve, name=name, daemon=True)).start()
        self._ident = server.ident or 0

    def submit(self, task: Task, size: int, pause_every: int = PAUSE_TASKS) -> Callable[[], object] | None:
        """Queue a call's work. The caller must call the result, if there is one, once it has let go of the lock.

        If anything is raised before that has returned, the caller must call `end_turn`.
        """
        settings = in_force.settings
        if settings is not self._last_settings:  # the worker runs each call under the settings that it was made with
            change = Chore(functools.partial(setattr, self, "_settings", settings))
            self._last_settings = settings
            self.put(change)
        if settings.synchronous:
            turn = Turn(task, self._queue, self._ident)
            self._turns[threading.get_ident()] = turn.over
            self.latest = turn
            self.put(turn)
            return turn.take
        self.latest = task
        self.put(task)
        count = self._count = self._count + 1
        self._bytes += size
        if count >= MAX_TASKS or self._bytes >= MAX_BYTES:
            return self.fence().wait
        if count % pause_every:
            return None
        self.put(pause := Fence(self._ident))
        return functools.partial(pause.wait, PAUSE_SECONDS)

    def end_turn(self) -> None:
        """Let the worker go on, if it is standing still for this thread."""
        if (over := self._turns.pop(threading.get_ident(), None)) is not None:
            over.run()

    def fence(self) -> Fence:
        """What opens when the worker has done all that is queued so far."""
        self.put(fence := Fence(self._ident))
        self._count = self._bytes = 0
        return fence

    def has_caught_up(self) -> bool:
        """Whether every call's work is done and no chore is waiting, which is as good as a fence that has opened."""
        if is_idle := self.latest is None and self._tasks.empty():
            self._count = self._bytes = 0
        return is_idle

    def stop(self) -> None:
        self.put(None)

    def _serve(self) -> None:
        thread.queue = self._queue
        np.seterr(all="ignore")  # the card gives infinities and NaNs without a word
        get, own_settings = self._tasks.get, vars(in_force)
        while (task := get()) is not None:
            own_settings["settings"] = self._settings  # so a setting that a task changes ends with that task
            if watchers and (call := getattr(task, "call", None)) is not None:
                _run_watched(call, task.run)
            else:
                task.run()
            if self.latest is task:
                self.latest = None
            del task  # or its arrays would live until the next one comes


def _run_watched(call: Call, run: Callable[[], None]) -> None:
    for watcher in watchers:
        run = functools.partial(watcher, call, run)
    run()
