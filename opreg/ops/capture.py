"""TT-NN's own traces: launches that are captured once, and run again on the same buffers."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence

import attrs

from opreg.api import card_limit, device_of
from opreg.calls import thread
from opreg.device import MeshDevice
from opreg.device.traces import Footprint
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.launch.scripts import Replay, Script
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import Launch
from opreg.ops.devices.settings import get_current_command_queue_id_for_thread
from opreg.tensor import BufferType
from opreg.tensor.storage import Storage

__all__ = [
    "MeshTraceId",
    "begin_trace_capture",
    "end_trace_capture",
    "execute_trace",
    "is_trace_capture_active",
    "release_trace",
]


@attrs.frozen
class MeshTraceId:
    """Names a trace."""

    value: int

    def __int__(self) -> int:
        return self.value


class Capture:
    """Takes over a device's launches during a capture. As on a card, they allocate their outputs and do not run."""

    copies_by_op = False

    def __init__(self, device: MeshDevice, footprint: Footprint) -> None:
        self.device, self.footprint = device, footprint
        self.launches: list[Launch] = []

    def claims(self, device: MeshDevice | None) -> bool:
        return device is self.device and not device.closed and thread.queue is not device.queue

    def stand_for_op(self) -> None:
        pass

    def launch(self, task: Launch) -> Launch:
        if task.kernel is None and task.sources:
            card_limit("a host tensor is written to the device during a trace capture; write it before, or after")
        if task.key is not None or task.sources:
            self.launches.append(task)
        allocation = copy.copy(task)
        allocation.kernel, allocation.sources = None, ()
        return allocation

    def view(self, source: Storage, view: Storage) -> None:
        pass

    def read(self, storage: Storage) -> None:
        raise OpError(
            "a device tensor cannot be read during a trace capture, because no kernel runs until execute_trace"
        )

    def release(self, storage: Storage, force: bool) -> bool:
        return True


class Trace:
    """Captured launches, and the buffers that they share with the program."""

    def __init__(self, capture: Capture) -> None:
        self.device, self.footprint, launches = capture.device, capture.footprint, capture.launches
        self._results = {target for launch in launches for target in launch.fresh}
        roots = dict.fromkeys(each.root for launch in launches for each in (*_inputs(launch), *launch.targets))
        # A result that the program has dropped is only scratch. Every other buffer is the program's too.
        self._shared = [root for root in roots if root.device and (root not in self._results or _is_allocated(root))]
        self._script = Script(launches, self._shared)
        self._is_read_first: dict[Storage, bool] = {}
        for launch in launches:
            for place, each in enumerate([*(inputs := _inputs(launch)), *launch.targets]):
                self._is_read_first.setdefault(each.root, place < len(inputs))
        for root in {each.root for launch in launches for each in launch.targets}:
            allocator, _ = self.device.memory.footprint(root.spec)
            self.footprint.ranges.add((allocator, root.address, root.address + root.size))

    def replay(self) -> Replay:
        buffers = [root if _is_allocated(root) else self._replacement(root) for root in self._shared]
        read = [buffer for root, buffer in zip(self._shared, buffers, strict=True) if self._is_read_first[root]]
        self.device.memory.traces.note_replay(self.footprint, read, set(buffers))
        return Replay(self.device, self._script, buffers)

    def _replacement(self, root: Storage) -> Storage:
        """What the trace finds where a freed buffer was. Programs put a new input in an old one's place."""
        if root in self._results:
            return Storage(root.spec, root.device, root.spread)
        for storage in list(self.device.memory.live):
            if storage.address == root.address and storage.spec is root.spec and storage not in self._results:
                return storage
        if root.released:
            raise OpError(
                f"the trace uses a tensor ({root.spec}, from {root.call or 'no op'}) that has been deallocated, "
                f"and no tensor with that spec has taken its address, {root.address}"
            )
        return root


def _inputs(launch: Launch) -> Sequence[Storage]:
    """What a launch reads, even if nothing is computed."""
    return launch.sources if launch.key is None else launch.inputs


def _is_allocated(root: Storage) -> bool:
    return root.owners > 0 and not root.released


_traces: dict[MeshTraceId, Capture | Trace] = {}
_numbers = itertools.count()


def _check(device: MeshDevice, cq_id: int | None) -> None:
    device_of([], device).check_open()
    if cq_id not in (None, 0, 1):
        raise OpError(f"cq_id must be 0 or 1, got {cq_id!r}")


def _find(device: MeshDevice, trace_id: MeshTraceId, cq_id: int | None = None) -> Capture | Trace:
    _check(device, cq_id)
    if not isinstance(trace_id, MeshTraceId):
        raise ArgumentTypeError(f"trace_id must be what begin_trace_capture returned, got {type_name(trace_id)}")
    if trace_id not in _traces or _traces[trace_id].device is not device:
        raise OpError(f"{device} has no trace {int(trace_id)}: it was released, or captured on another device")
    return _traces[trace_id]


def _forget(trace_id: MeshTraceId) -> None:
    trace = _traces.pop(trace_id)
    trace.device.memory.traces.live.remove(trace.footprint)
    if isinstance(trace, Capture):
        _stop(trace)


def _stop(capture: Capture) -> None:
    taps.remove(capture)
    capture.device.memory.traces.capturing = None


def _refuse_nesting(device: MeshDevice) -> None:
    if (tap := tap_of(device)) is not None:
        doing = "a trace capture is in progress on the device" if isinstance(tap, Capture) else "opreg.trace is running"
        raise OpError(f"{doing}, and traces do not nest")


def begin_trace_capture(mesh_device: MeshDevice, *, cq_id: int | None = None) -> MeshTraceId:
    """Start to record the kernels launched on a device, in place of running them."""
    _check(mesh_device, cq_id)
    _refuse_nesting(mesh_device)
    mesh_device.queue.wait(mesh_device)
    for trace_id in [trace_id for trace_id, trace in _traces.items() if trace.device.closed]:
        _forget(trace_id)
    trace_id = MeshTraceId(next(_numbers))
    traces = mesh_device.memory.traces
    traces.capturing = footprint = Footprint(get_current_command_queue_id_for_thread() if cq_id is None else cq_id)
    traces.live.append(footprint)
    mesh_device.programs.moves.clear()  # so that every program is counted
    _traces[trace_id] = capture = Capture(mesh_device, footprint)
    taps.append(capture)
    return trace_id


def is_trace_capture_active(device: MeshDevice) -> bool:
    """Whether a capture has begun on the device and not ended."""
    device_of([], device).check_open()
    return any(isinstance(trace, Capture) and trace.device is device for trace in _traces.values())


def end_trace_capture(mesh_device: MeshDevice, trace_id: MeshTraceId, *, cq_id: int | None = None) -> None:
    """Stop recording. Tensors made during the capture get their values from `execute_trace`."""
    capture = _find(mesh_device, trace_id, cq_id)
    if not isinstance(capture, Capture):
        raise OpError(f"the capture of trace {int(trace_id)} has already ended")
    mesh_device.queue.wait(mesh_device)
    _stop(capture)
    _traces[trace_id] = Trace(capture)
    mesh_device.memory.traces.check_size(mesh_device.memory.allocators[BufferType.TRACE].capacity)


def execute_trace(
    mesh_device: MeshDevice, trace_id: MeshTraceId, *, cq_id: int | None = None, blocking: bool = True
) -> None:
    """Run the captured kernels on the buffers that they were captured with, and whatever those hold now."""
    trace = _find(mesh_device, trace_id, cq_id)
    if not isinstance(trace, Trace):
        raise OpError(f"trace {int(trace_id)} is still being captured; call end_trace_capture first")
    _refuse_nesting(mesh_device)
    queue = mesh_device.queue
    queue.settle(mesh_device)
    queue.launch(trace.replay())
    if blocking:
        queue.wait(mesh_device)
        queue.raise_failures()


def release_trace(mesh_device: MeshDevice, trace_id: MeshTraceId) -> None:
    """Forget a trace. Executions that are already queued still run."""
    _find(mesh_device, trace_id)
    _forget(trace_id)
