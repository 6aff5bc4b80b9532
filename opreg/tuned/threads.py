"""Sharing a long loop among the host's cores."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

GRAIN = 1 << 16  # elements: waking a thread costs about as much as a loop over this many
CORES = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 8)


class _Job:
    """Ranges that any thread may take. The one that posts the job takes them too, so a late helper delays nothing."""

    def __init__(self, loop: Callable[[int, int], object], count: int, parts: int) -> None:
        self.loop: Callable[[int, int], object] | None = loop
        self.ranges = iter([(count * part // parts, count * (part + 1) // parts) for part in range(parts)])
        self.outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(self) -> None:
        for start, stop in self.ranges:
            try:
                if self.loop is not None:
                    self.loop(start, stop)
            except BaseException as error:
                self.outcomes.put(error)
            else:
                self.outcomes.put(None)


_pools: dict[int, SimpleQueue[_Job]] = {}  # by process, since a fork leaves the threads behind


def _help(jobs: SimpleQueue[_Job]) -> None:
    while True:
        jobs.get().work()


def _pool() -> SimpleQueue[_Job]:
    jobs: SimpleQueue[_Job] = SimpleQueue()
    if _pools.setdefault(os.getpid(), jobs) is jobs:
        for _ in range(CORES - 1):
            threading.Thread(target=_help, args=(jobs,), name="opreg-loop", daemon=True).start()
    return _pools[os.getpid()]


def split(loop: Callable[[int, int], object], count: int, elements: int) -> None:
    """Call `loop(start, stop)` on ranges that cover `range(count)`, at once if `elements` of work make that worthwhile.

    The loop must free the GIL, and its results must not depend on where the ranges are cut.
    """
    parts = min(count, elements // GRAIN, 2 * CORES)
    if parts < 2 or CORES < 2:
        loop(0, count)
        return
    job, jobs = _Job(loop, count, parts), _pool()
    for _ in range(min(CORES, parts) - 1):
        jobs.put(job)
    job.work()
    errors = [error for _ in range(parts) if (error := job.outcomes.get()) is not None]
    job.loop = None  # a helper that has yet to wake must not keep the arrays alive
    if errors:
        raise errors[0]
