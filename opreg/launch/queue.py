"""Program order for one mesh: when memory is taken and given back, and when errors surface.

Memory is normally allocated at the call. An auto-launched body allocates on the worker, though, so from such a call
until the program next waits, the queue is *deferring*: allocations and frees travel to the worker with the rest of
the work. Either way they happen in the order that the program made them.

So the allocators belong to the worker while the queue is deferring, and otherwise to whoever holds the lock. The worker
stays off the lock because two threads that alternate on both a lock and the GIL switch on every call.

CPython raises Ctrl-C as a function starts, as a built-in one returns, and as a loop repeats. So a count of owners and
what it counts change with no call between them, and a change to an allocator that is cut short ends in `recover`.
"""

from __future__ import annotations

import functools
import gc
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from opreg.calls import thread
from opreg.device.admission import admit_again
from opreg.errors import OpError
from opreg.forking import new_lock
from opreg.launch.failures import Failure
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import Launch, fail, followers
from opreg.launch.worker import PAUSE_DEFERRED_TASKS, Chore, Task, Worker, watchers
from opreg.limits import HOST_LIMIT, check_fits_host
from opreg.tensor import TensorSpec
from opreg.tensor.storage import FREED, Spoiled, Storage
from opreg.verdicts import warn_at

if TYPE_CHECKING:
    from opreg.device import MeshDevice
    from opreg.launch.bodies import Body

_NOTHING = nullcontext()


class Queue:
    """The worker of a mesh and its submeshes, and the bookkeeping that keeps it in step with the program."""

    def __init__(self, name: str) -> None:
        self.lock = new_lock()
        self.devices: list[MeshDevice] = []
        self.drops: list[Storage] = []  # of the program's tensors that are gone, and not yet freed
        self.body_drops: list[Storage] = []  # the same, for tensors that bodies on the worker held
        self.note_drop, self.note_body_drop = self.drops.append, self.body_drops.append  # the finalisers
        self.stamp = 0  # counts the tasks that allocate or free on the worker
        self.settled = 0  # how many of those the program has waited for. While it is less, the queue is deferring.
        self.body: Body | None = None  # the auto-launched call that is running
        self.failures: dict[Failure, None] = {}  # not yet raised, oldest first
        self.warnings: dict[tuple[str, str, int], None] = {}  # of kernels, not yet given: each message, file and line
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
        try:
            with self.lock:
                if task.device.closed:
                    task.device.check_open()
                if self.stamp > self.settled:
                    finish = self.defer(_DeferredLaunch(task), task.bytes)
                else:
                    if self.body_drops:  # a tensor that a body made may be dropped by the program
                        collect(self.body_drops)
                    self.allocate(task, self.drops)
                    if task.plan.brief and self.worker.latest is None and not (watchers or followers) and task.fill():
                        return
                    finish = self.worker.submit(task, task.bytes)
            if finish is not None:
                finish()
        except BaseException:
            self.worker.end_turn()
            raise

    def defer(self, task: Task, size: int) -> Callable[[], object] | None:
        """Queue a task that allocates, as `Worker.submit` does. The lock must be held."""
        self.stamp += 1
        if self.drops:
            self._send_drops()
        return self.worker.submit(task, size, PAUSE_DEFERRED_TASKS)

    def _launch_in_place(self, task: Launch) -> None:
        """A launch by work that is itself running on this queue happens at once."""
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
            with self.allocators():
                collect(self.body_drops)
            return
        with self.lock:
            device.check_open()
            if self.stamp == self.settled and self.worker.has_caught_up():
                self._collect_if_settled()
                return
            if self.stamp > self.settled and self.drops:
                self.stamp += 1
                self._send_drops()
            stamp, fence = self.stamp, self.worker.fence()
        fence.wait()
        with self.lock:
            self.settled = max(self.settled, stamp)
            self._collect_if_settled()

    def settle(self, device: MeshDevice) -> None:
        """Bring the allocators up to date with the program, which needs a wait only while deferring."""
        if self.stamp > self.settled or thread.queue is self:
            self.wait(device)
        else:
            with self.lock:
                device.check_open()
                self._collect_if_settled()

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

    def give_warnings(self) -> None:
        """Call this after a wait. Warnings given by the worker itself would meet whatever filters it happened on."""
        for warning in list(self.warnings) if thread.queue is not self else ():
            self.warnings.pop(warning, None)
            warn_at(*warning)

    def raise_failures(self) -> None:
        """Raise the oldest error that no read has raised, with the others in its message."""
        if thread.queue is self:
            return
        self.give_warnings()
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

    def allocators(self) -> AbstractContextManager[object]:
        """What must be held to allocate, on the worker or after `settle`: the lock, unless the queue is deferring."""
        return _NOTHING if self.stamp > self.settled else self.lock

    def is_shared(self, storage: Storage, device: MeshDevice) -> bool:
        self.settle(device)
        return any(link.owners > 1 for link in _with_bases(storage))

    def deallocate(self, storage: Storage, device: MeshDevice, force: bool) -> None:
        if not force and self.is_shared(storage, device):
            return
        if thread.queue is self:
            with self.allocators():
                _discard(storage, device)
            return
        discard = Chore(functools.partial(_discard, storage, device))
        with self.lock:
            if device.closed:
                return
            try:
                _mark_released(storage)
                if self.stamp > self.settled:
                    self.stamp += 1
                else:
                    device.memory.free(storage.root)
            except BaseException:
                if self.stamp == self.settled:
                    device.memory.recover([storage.root])
                self.stamp += 1  # so that the worker may finish what was cut short
                raise
            finally:
                self.worker.put(discard)

    def allocate(self, task: Launch, drops: list[Storage]) -> None:
        if drops:
            collect(drops)
        memory = task.device.memory
        try:
            if not admit_again(task.device, task.key, task.fresh):
                task.allocate(functools.partial(self._collect_garbage, drops))
                if memory.is_pretending:
                    task.kernel, task.sources, task.bytes = None, (), 0
            if task.bytes > HOST_LIMIT:
                check_fits_host(task.bytes)
        except BaseException:
            memory.recover(task.fresh)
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

    def _collect_if_settled(self) -> None:
        if self.stamp == self.settled:
            collect(self.body_drops)
            collect(self.drops)

    def _send_drops(self) -> None:
        """Have the worker free what the program has dropped, when it gets this far."""
        count = len(self.drops)  # a finaliser may add more at any time
        sent = _SentDrops(self.drops[:count])
        del self.drops[:count]
        self.worker.put(sent)


class _DeferredLaunch:
    """A launch that allocates on the worker."""

    __slots__ = ("call", "task")

    def __init__(self, task: Launch) -> None:
        self.task, self.call = task, task.call

    def run(self) -> None:
        task, queue = self.task, self.task.device.queue
        try:
            queue.allocate(task, queue.body_drops)
        except BaseException as error:
            fail(error, task.call, task.targets, task.device)
        else:
            task.run()


def collect(drops: list[Storage]) -> None:
    """Free what the tensors in `drops` were the last owners of."""
    while drops:
        storage = drops[-1]
        del drops[-1]  # Ctrl-C could arrive between a `pop` and the naming of its result
        storage.owners -= 1
        if not storage.owners:
            if storage.base is not None:
                drops.append(storage.base)
            elif storage.device is not None:
                try:
                    storage.device.memory.free(storage)
                except BaseException:
                    storage.device.memory.recover([storage])
                    raise


class _SentDrops(list[Storage]):
    """The task of freeing what the program has dropped."""

    __slots__ = ()
    run = collect


def _discard(storage: Storage, device: MeshDevice) -> None:
    root = storage.root
    try:
        _mark_released(storage)
        device.memory.free(root)
    except BaseException:
        device.memory.recover([root])
        raise
    finally:
        root.value, root.shadow = FREED, None


def _with_bases(storage: Storage) -> list[Storage]:
    return [storage] if storage.base is None else [storage, *_with_bases(storage.base)]


def _mark_released(storage: Storage) -> None:
    for link in _with_bases(storage):
        link.released, link.whole_on = True, None
