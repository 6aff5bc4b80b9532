"""Program order for one mesh: when memory is taken and given back, and when errors surface.

Memory is normally allocated at the call. An auto-launched body allocates on the worker, though, so from such a call
until the program next waits, the queue is *deferring*: allocations and frees travel to the worker with the rest of
the work. Either way they happen in the order that the program made them.

So the allocators belong to the worker while the queue is deferring, and otherwise to whoever holds the lock. The worker
stays off the lock because two threads that alternate on both a lock and the GIL switch on every call.
"""

from __future__ import annotations

import functools
import gc
import os
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from opreg.errors import OpError, OutOfMemoryError
from opreg.launch.calls import Failure, thread
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import Launch, fail
from opreg.launch.worker import Chore, Task, Worker
from opreg.tensor import TensorSpec
from opreg.tensor.storage import FREED, Spoiled, Storage

if TYPE_CHECKING:
    from opreg.device import MeshDevice

# Where the size of RAM is unknown the system does not overcommit either, and NumPy raises MemoryError by itself.
HOST_LIMIT = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 if hasattr(os, "sysconf") else 1 << 62
_NOTHING = nullcontext()


def check_fits_host(size: int) -> None:
    if size > HOST_LIMIT:
        raise OpError(
            f"the values need {size / 2**30:,.1f} GiB of host memory, and the limit is half of this machine's, "
            f"{HOST_LIMIT / 2**30:,.1f} GiB; `opreg run --no-compute` plans a model without holding its values"
        )


class Queue:
    """The worker of a mesh and its submeshes, and the bookkeeping that keeps it in step with the program."""

    def __init__(self, name: str) -> None:
        self.lock = threading.RLock()
        self.devices: list[MeshDevice] = []
        self.drops: list[Storage] = []  # of the program's tensors; a finaliser only appends here
        self.body_drops: list[Storage] = []  # of tensors that bodies on the worker hold
        self.stamp = 0  # counts deferred tasks
        self.settled = 0  # the last of them that the program has waited for
        self.failures: dict[Failure, None] = {}  # not yet raised, oldest first
        self.worker = Worker(self, name)

    # Work

    def launch(self, task: Launch) -> None:
        if taps and (tap := tap_of(task.device)):
            if (instead := tap.launch(task)) is None:
                return
            task = instead
        if thread.queue is self:
            self._launch_in_place(task)
            return
        with self.lock:
            if task.device.closed:
                task.device.check_open()
            if self.stamp > self.settled:
                finish = self.defer(_LateLaunch(task), task.bytes)
            else:
                if self.body_drops:  # of a tensor that a body made and the program kept
                    collect(self.body_drops)
                self.allocate(task, self.drops)
                finish = self.worker.submit(task, task.bytes)
        if finish is not None:
            finish()

    def defer(self, task: Deferred, size: int) -> Callable[[], object] | None:
        """Queue a task that allocates, as `Worker.submit` does. The lock must be held."""
        task.dropped = self._take_drops()
        self.stamp += 1
        return self.worker.submit(task, size)

    def _launch_in_place(self, task: Launch) -> None:
        if self.stamp > self.settled:
            self.allocate(task, self.body_drops)
        else:
            with self.lock:
                self.allocate(task, self.body_drops)
        try:
            task.compute()
        except Exception as error:
            failure = fail(error, task.call, task.targets, task.device)
        else:
            return
        if failure.call is task.call:
            self.failures.pop(failure, None)  # it is the body's to handle now
        raise failure.error()

    # Waiting

    def wait(self, device: MeshDevice) -> None:
        """Return when everything queued so far is done, and the allocators have caught up with the program."""
        if thread.queue is self:
            with self._allocators():
                collect(self.body_drops)
            return
        with self.lock:
            device.check_open()
            if self.stamp > self.settled and self.drops:
                self.stamp += 1
                self.worker.put(Chore(functools.partial(collect, self._take_drops())))
            stamp, fence = self.stamp, self.worker.fence()
        fence.wait()
        with self.lock:
            self.settled = max(self.settled, stamp)
            self._catch_up()

    def settle(self, device: MeshDevice) -> None:
        """Bring the allocators up to date with the program, which needs a wait only while deferring."""
        if self.stamp > self.settled or thread.queue is self:
            self.wait(device)
        else:
            with self.lock:
                device.check_open()
                self._catch_up()

    def spec_of(self, storage: Storage) -> TensorSpec:
        """The spec of a pending tensor."""
        if storage.device is not None and storage.stamp > self.settled:
            self.wait(storage.device)
        if storage.base is None and isinstance(storage.value, Spoiled):
            raise self.report(storage.value)
        return storage.spec

    def address_of(self, storage: Storage) -> int:
        if storage.device is not None:
            self.settle(storage.device)
        root = storage.root
        if not self.is_allocated(storage):
            raise FREED.error()
        if isinstance(root.value, Spoiled) and not root.size:
            raise self.report(root.value)
        return root.address

    # Errors

    def record(self, failure: Failure) -> None:
        if not failure.reported:
            self.failures[failure] = None

    def report(self, spoiled: Spoiled) -> OpError:
        """The error to raise for reading a spoiled tensor. Synchronising will not raise it again."""
        if isinstance(spoiled, Failure) and thread.queue is not self:
            spoiled.reported = True
            self.failures.pop(spoiled, None)
        return spoiled.error()

    def raise_failures(self) -> None:
        """Raise the oldest error that no read has raised, with the others in its message."""
        if thread.queue is self:
            return
        with self.lock:
            errors = [self.report(failure) for failure in list(self.failures)]
        if errors:
            others = Counter(map(str, errors[1:]))
            lines = [f"Also{f' ({count} times)' * (count > 1)}: {text}" for text, count in others.items()]
            errors[0].args = ("\n".join([str(errors[0]), *lines]),)
            raise errors[0]

    # Memory

    def is_allocated(self, storage: Storage) -> bool:
        return storage.root.value is not FREED if thread.queue is self else not storage.is_released()

    def _allocators(self) -> AbstractContextManager[object]:
        """What work on the worker must hold to allocate. Only a kernel that calls ops can find it is not deferring."""
        return _NOTHING if self.stamp > self.settled else self.lock

    def deallocate(self, storage: Storage, device: MeshDevice, force: bool) -> None:
        if not force:
            self.settle(device)
            if any(link.owners > 1 for link in _chain(storage)):
                return
        if thread.queue is self:
            with self._allocators():
                self._discard(storage, device)
            return
        with self.lock:
            if device.closed:
                return
            _release(storage)
            if self.stamp > self.settled:
                self.stamp += 1
            else:
                device.memory.free(storage.root)
            self.worker.put(Chore(functools.partial(self._discard, storage, device)))

    def _discard(self, storage: Storage, device: MeshDevice) -> None:
        _release(storage)
        device.memory.free(storage.root)
        storage.root.value = FREED

    def allocate(self, task: Launch, drops: list[Storage]) -> None:
        if drops:
            collect(drops)
        memory = task.device.memory
        try:
            for target in task.fresh:
                if not memory.allocate(target):
                    self._collect_garbage(drops)
                    if not memory.allocate(target):
                        raise memory.out_of_memory(target)
            if task.bytes > HOST_LIMIT:
                check_fits_host(task.bytes)
            if task.program is not None:
                try:
                    task.program.admit(memory)
                except OutOfMemoryError:
                    self._collect_garbage(drops)
                    task.program.admit(memory)
        except BaseException:
            for target in task.fresh:
                memory.free(target)
            raise

    def _collect_garbage(self, drops: list[Storage]) -> None:
        """Free tensors that only reference cycles hold."""
        known = len(self.drops)
        gc.collect()
        if drops is not self.drops:
            # The program may be further on than the worker: take only what was just found, and is already allocated.
            with self.lock:
                for storage in self.drops[known:]:
                    if storage.size and storage.owners == 1:
                        self.drops.remove(storage)
                        drops.append(storage)
        collect(self.body_drops)
        collect(drops)

    def _catch_up(self) -> None:
        if self.stamp == self.settled:
            collect(self.body_drops)
            collect(self.drops)

    def _take_drops(self) -> list[Storage]:
        taken = self.drops.copy()
        del self.drops[: len(taken)]  # a finaliser may have added more since
        return taken


class Deferred(Task, Protocol):
    """A task that allocates on the worker. It must first `collect` what the program dropped before it."""

    dropped: list[Storage]


class _LateLaunch:
    """A launch made while the queue is deferring."""

    dropped: list[Storage]

    def __init__(self, task: Launch) -> None:
        self.task, self.call = task, task.call

    def run(self) -> None:
        task, queue = self.task, self.task.device.queue
        try:
            collect(self.dropped)
            queue.allocate(task, queue.body_drops)
        except BaseException as error:
            fail(error, task.call, task.targets, task.device)
        else:
            task.run()


def collect(drops: list[Storage]) -> None:
    """Free what the tensors in `drops` were the last owners of."""
    while drops:
        storage = drops.pop()
        storage.owners -= 1
        if not storage.owners:
            if storage.base is not None:
                drops.append(storage.base)
            elif storage.device is not None:
                storage.device.memory.free(storage)


def _chain(storage: Storage) -> list[Storage]:
    return [storage] if storage.base is None else [storage, *_chain(storage.base)]


def _release(storage: Storage) -> None:
    for link in _chain(storage):
        link.released, link.whole_on = True, None
