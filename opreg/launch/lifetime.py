"""Starting and stopping a device's worker, at the program's request, at exit and across a fork."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import traceback
from collections.abc import Sequence

from opreg.device import Chip, MeshDevice
from opreg.device.memory import Memory
from opreg.errors import OpError
from opreg.launch.calls import thread
from opreg.launch.queue import Queue
from opreg.launch.worker import Fence
from opreg.tensor import MeshShape
from opreg.tensor.storage import FREED

EXIT_PATIENCE = 10.0  # seconds that exit waits for queued work, which may never finish

_running: dict[Queue, Fence | None] = {}  # each with its last fence, if a close was interrupted


def start(
    chip: Chip, shape: MeshShape, ids: Sequence[int], memory: Memory, parent: MeshDevice | None = None
) -> MeshDevice:
    """Open a mesh, with a worker of its own or as a submesh on its parent's."""
    queue = Queue(f"opreg-worker-{ids[0]}") if parent is None else parent.queue
    device = MeshDevice(chip, shape, ids, memory, queue)
    queue.devices.append(device)
    _running.setdefault(queue)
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
            _running[queue] = fence
            queue.worker.stop()
    fence.wait()
    with queue.lock:
        queue.settled = max(queue.settled, stamp)
        for each in closing:
            for storage in list(each.memory.live):
                each.memory.free(storage)
                storage.value = FREED
    if is_parent:
        del _running[queue]
    queue.raise_failures()


@atexit.register
def report_unread_errors() -> bool:
    """Let queued work finish as the program ends, print the errors that it never met, and say if there were any."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    deadline = time.monotonic() + (0.5 if interrupted else EXIT_PATIENCE)
    found = False
    for queue, last in list(_running.items()):
        if not (last or queue.worker.fence()).wait(deadline - time.monotonic()):
            print(f"opreg: exiting with work unfinished on {queue.devices[0]}", file=sys.stderr)
            _running.pop(queue, None)
        for failure in list(queue.failures):
            print("opreg: the program ended without reading this error:", file=sys.stderr)
            traceback.print_exception(queue.report(failure))
            found = True
    return found


def _after_fork() -> None:
    for queue in _running:
        queue.lock = threading.RLock()  # a thread that the child does not have may hold the old one
        for device in queue.devices:
            device.closed = "was opened before this process was forked, and its worker was not; open a device here"
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
