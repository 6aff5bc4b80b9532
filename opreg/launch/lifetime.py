"""Starting and stopping a device's worker, at the program's request and across a fork."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from opreg import forking
from opreg.calls import thread
from opreg.device import Chip, MeshDevice
from opreg.device.memory import Memory
from opreg.errors import OpError
from opreg.launch import exits, fences
from opreg.launch.queue import Queue
from opreg.tensor import MeshShape
from opreg.tensor.storage import FREED


def start(
    chip: Chip, shape: MeshShape, ids: Sequence[int], memory: Memory, parent: MeshDevice | None = None
) -> MeshDevice:
    """Open a mesh, with a worker of its own or as a submesh on its parent's."""
    queue = Queue(f"opreg-worker-{ids[0]}") if parent is None else parent.queue
    device = MeshDevice(chip, shape, ids, memory, queue)
    queue.devices.append(device)
    exits.watch(queue)
    return device


def synchronize(device: MeshDevice) -> None:
    """Wait for queued work, and raise any error of it that no read has raised."""
    device.queue.wait(device)
    device.queue.raise_failures()


def stop(device: MeshDevice) -> None:
    """Finish queued work, close the mesh and its submeshes, and raise any error that no read has raised."""
    queue = device.queue
    if thread.queue is queue:
        raise OpError(f"{device} cannot be closed by work that is running on it")
    with queue.lock:
        if device.closed:
            return
        is_parent = device is queue.devices[0]
        closing = queue.devices if is_parent else [device]
        for each in closing:
            each.closed = "is closed"
        stamp, fence = queue.stamp, queue.worker.fence()
        if is_parent:
            exits.running[queue] = fence
            queue.worker.stop()
    fence.wait()
    with queue.lock:
        queue.settled = max(queue.settled, stamp)
        for each in closing:
            for storage in [*each.memory.lodgers, *each.memory.live]:
                each.memory.free(storage)
                storage.value, storage.shadow = FREED, None
    if is_parent:
        del exits.running[queue]
    queue.raise_failures()


def _before_fork() -> None:
    """Let queued work finish, since OpenBLAS hangs a process that forks while another thread is in a product."""
    deadline = time.monotonic() + forking.PATIENCE
    for queue, last in list(exits.running.items()):
        fence, used = last or queue.worker.fence(), time.process_time()
        while thread.queue is not queue and not fence.wait(0.25) and time.monotonic() < deadline:
            if time.process_time() - used < 0.01:
                break  # nothing is being computed: the worker is waiting, perhaps for this fork
            used = time.process_time()


def _after_fork() -> None:
    for queue in exits.running:
        for device in queue.devices:
            device.closed = "was opened before this process was forked, and its worker was not; open a device here"
    exits.running.clear()
    fences.awaited.clear()  # new threads may be given the ids of the parent's


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
