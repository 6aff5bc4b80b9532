"""Events and global semaphores. One queue keeps all work in program order, so neither has anything to hold back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opreg.api import device_of
from opreg.device import MeshDevice, SubDeviceId
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.launch import allocate, lifetime
from opreg.ops.devices.settings import check_queue, get_current_command_queue_id_for_thread
from opreg.ops.rules import checks
from opreg.tensor import (
    BufferType,
    CoreCoord,
    CoreRange,
    CoreRangeSet,
    DataType,
    Layout,
    MeshCoordinateRange,
    ShardOrientation,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
)


class MeshEvent(NamedTuple):
    """A place in a mesh's queue."""

    device: MeshDevice
    device_range: MeshCoordinateRange


def record_event(
    mesh_device: MeshDevice,
    cq_id: int | None = None,
    sub_device_ids: Sequence[SubDeviceId] = (),
    device_range: MeshCoordinateRange | None = None,
) -> MeshEvent:
    """Mark the work queued so far."""
    device_of([], mesh_device).check_open()
    check_queue(cq_id)
    mesh_device.sub_devices.check(sub_device_ids)
    checks.hint("device_range", device_range, MeshCoordinateRange)
    if device_range is not None and not mesh_device.shape.contains(device_range.end):
        raise OpError(f"ttnn.record_event: device_range ends at {tuple(device_range.end)}, outside {mesh_device}")
    _check_not_capturing(mesh_device, "record_event", cq_id)
    return MeshEvent(mesh_device, device_range or MeshCoordinateRange(mesh_device.shape))


def _check_not_capturing(device: MeshDevice, what: str, cq_id: int | None) -> None:
    device.memory.traces.check_event(what, get_current_command_queue_id_for_thread() if cq_id is None else cq_id)


def _device_of(event: MeshEvent | None) -> MeshDevice:
    if not isinstance(event, MeshEvent):
        raise ArgumentTypeError(f"mesh_event must come from ttnn.record_event, got {type_name(event)}")
    event.device.check_open()
    return event.device


def wait_for_event(cq_id: int | None = None, mesh_event: MeshEvent | None = None) -> None:
    """Have later work wait for the event, as it always does here. The program itself does not wait."""
    check_queue(cq_id)
    _check_not_capturing(_device_of(mesh_event), "wait_for_event", cq_id)


def event_synchronize(mesh_event: MeshEvent) -> None:
    """Wait for the event and the rest of the queue, and raise any error that no read has raised."""
    lifetime.synchronize(_device_of(mesh_event))


class GlobalSemaphore:
    """A word in the L1 of some cores, which a card's collectives count with. It holds its memory until dropped."""

    def __init__(self, device: MeshDevice, cores: CoreRangeSet, value: int, buffer_type: BufferType) -> None:
        self.value = _word(value)
        self.buffer = reserve(device, cores, 4, buffer_type)


def set_of_cores(cores: Iterable[CoreCoord]) -> CoreRangeSet:
    return CoreRangeSet([CoreRange(core, core) for core in cores])


def reserve(device: MeshDevice, cores: CoreRangeSet, size: int, buffer_type: BufferType) -> Tensor:
    """A tensor that holds `size` bytes at one address in each of `cores`."""
    if buffer_type not in (BufferType.L1, BufferType.L1_SMALL):
        raise OpError(f"buffer_type must be L1 or L1_SMALL, got {buffer_type!r}")
    words = ceil_div(size, 4)
    place = TensorMemoryLayout.HEIGHT_SHARDED, buffer_type, ShardSpec(cores, [1, words], ShardOrientation.ROW_MAJOR)
    return allocate(TensorSpec([cores.num_cores(), words], DataType.UINT32, Layout.ROW_MAJOR, *place), device)


def _word(value: int) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 32:
        raise OpError(f"a semaphore's value is an integer from 0 to 2**32 - 1, got {value!r}")
    return value


def create_global_semaphore(
    mesh_device: MeshDevice, cores: CoreRangeSet, initial_value: int, buffer_type: BufferType = BufferType.L1
) -> GlobalSemaphore:
    return GlobalSemaphore(mesh_device, cores, initial_value, buffer_type)


def get_global_semaphore_address(global_semaphore: GlobalSemaphore) -> int:
    return global_semaphore.buffer.buffer_address()


def reset_global_semaphore_value(global_semaphore: GlobalSemaphore, reset_value: int) -> None:
    global_semaphore.value = _word(reset_value)


def apply_device_delay(
    mesh_device: MeshDevice, delays: Sequence[Sequence[int]], *, subdevice_id: SubDeviceId | None = None
) -> None:
    """Hold each device back for its number of cycles, to test a collective's waiting. Here it is a speed hint."""
    device_of([], mesh_device).sub_devices.check([] if subdevice_id is None else [subdevice_id])
    rows, *columns = mesh_device.shape
    if [[len(row)] for row in delays] != [columns] * rows or min(map(min, delays)) < 0:
        raise OpError(f"delays must have a count of cycles for each device of {mesh_device}, got {delays}")
