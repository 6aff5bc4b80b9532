"""Opening, waiting for and closing devices and meshes."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import ParamSpec

from opreg.api import device_of
from opreg.config import CONFIG, MAX_DEVICES
from opreg.device import CHIPS, MeshDevice, SubDeviceId
from opreg.device.memory import Memory
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.launch import lifetime
from opreg.ops.devices.settings import DispatchCoreConfig, check_queue, chosen_fabric
from opreg.ops.rules import checks
from opreg.tensor import BufferType, MeshCoordinate, MeshShape, integers

P = ParamSpec("P")

DEFAULT_L1_SMALL_SIZE = 0
DEFAULT_TRACE_REGION_SIZE = 0
DEFAULT_WORKER_L1_SIZE = 0


def open_mesh_device(
    mesh_shape: Sequence[int] | None = None,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    num_command_queues: int = 1,
    dispatch_core_config: DispatchCoreConfig | None = None,
    offset: Sequence[int] | None = None,
    physical_device_ids: Sequence[int] = (),
    worker_l1_size: int = 0,
) -> MeshDevice:
    """Open up to 32 chips of the kind that `CONFIG.arch` names, and start their worker.

    The shape defaults to `CONFIG.mesh_shape`, and `offset` places the mesh within that. Opening a device that is open
    gives another with its own memory. `num_command_queues` and `dispatch_core_config` are speed hints.
    """
    shape = MeshShape(CONFIG.mesh_shape if mesh_shape is None else mesh_shape)
    count = shape.mesh_size()
    if not shape or not 1 <= count <= MAX_DEVICES:
        raise OpError(f"a mesh has 1 to {MAX_DEVICES} devices, got shape {list(shape)}")
    if num_command_queues not in (1, 2):
        raise OpError(f"num_command_queues must be 1 or 2, got {num_command_queues!r}")
    checks.hint("dispatch_core_config", dispatch_core_config, DispatchCoreConfig)
    ids = integers(physical_device_ids, "device ids") or tuple(range(count))
    if not physical_device_ids and offset is not None and any(offset):
        machine = MeshShape(CONFIG.mesh_shape)
        ids = tuple(map(machine.coordinates().index, box(machine, shape, offset)))
    if len(ids) != count or len(set(ids)) != count or not all(0 <= each < MAX_DEVICES for each in ids):
        raise OpError(f"shape {list(shape)} needs {count} distinct ids from 0 to {MAX_DEVICES - 1}, got {list(ids)}")
    if CONFIG.arch not in CHIPS:
        raise OpError(f"CONFIG.arch must be one of {', '.join(CHIPS)}, got {CONFIG.arch!r}")
    chip = CHIPS[CONFIG.arch]
    sizes = integers((l1_small_size, trace_region_size, worker_l1_size), "the memory sizes")
    mesh = lifetime.start(chip, shape, ids, Memory(chip, *sizes))
    mesh.fabric = chosen_fabric()
    return mesh


def box(whole: MeshShape, shape: MeshShape, offset: Sequence[int]) -> list[MeshCoordinate]:
    """The places in `whole` of a mesh of `shape` that starts at `offset`."""
    places = [MeshCoordinate(map(operator.add, offset, coord)) for coord in shape.coordinates()]
    if not places or len(offset) != len(shape) or not whole.contains(places[-1]):
        raise OpError(f"shape {list(shape)} at offset {tuple(offset)} does not fit in a mesh of shape {list(whole)}")
    return places


def open_submesh(parent: MeshDevice, shape: MeshShape, offset: Sequence[int] | None) -> MeshDevice:
    ids = [parent.get_device_id(coord) for coord in box(parent.shape, shape, offset or [0] * len(shape))]
    chip, regions = parent.chip, parent.memory.allocators
    l1_size = chip.l1_size - regions[BufferType.L1].start
    memory = Memory(chip, regions[BufferType.L1_SMALL].capacity, regions[BufferType.TRACE].capacity, l1_size)
    with parent.queue.lock:  # or a close on another thread could miss it
        parent.check_open()
        submesh = lifetime.start(chip, shape, ids, memory, parent)
        submesh.fabric = parent.fabric
        parent.submeshes.append(submesh)
    return submesh


def open_device(
    device_id: int = 0,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    num_command_queues: int = 1,
    dispatch_core_config: DispatchCoreConfig | None = None,
    worker_l1_size: int = 0,
) -> MeshDevice:
    """Open one card, as a 1×1 mesh. Any id below 32 opens; see `open_mesh_device`."""
    sizes = l1_small_size, trace_region_size
    return open_mesh_device((1, 1), *sizes, num_command_queues, dispatch_core_config, None, [device_id], worker_l1_size)


def CreateDevice(
    device_id: int,
    num_command_queues: int = 1,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    dispatch_core_config: DispatchCoreConfig | None = None,
    *,
    worker_l1_size: int = 0,
) -> MeshDevice:
    """`open_device`, with the arguments in another order."""
    sizes = l1_small_size, trace_region_size
    return open_device(device_id, *sizes, num_command_queues, dispatch_core_config, worker_l1_size)


def CreateDevices(
    device_ids: Sequence[int],
    num_command_queues: int = 1,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    dispatch_core_config: DispatchCoreConfig | None = None,
    *,
    worker_l1_size: int = 0,
) -> dict[int, MeshDevice]:
    """Open each card by itself."""
    options = num_command_queues, l1_small_size, trace_region_size, dispatch_core_config
    with ExitStack() as undo:
        devices: dict[int, MeshDevice] = {}
        for number in dict.fromkeys(device_ids):
            devices[number] = CreateDevice(number, *options, worker_l1_size=worker_l1_size)
            undo.callback(close_device, devices[number])
        undo.pop_all()
    return devices


def synchronize_device(
    device: MeshDevice, cq_id: int | None = None, sub_device_ids: Sequence[SubDeviceId] = ()
) -> None:
    """Wait for all queued work, and raise any error of it that no read has raised."""
    check_queue(cq_id)
    device_of([], device).sub_devices.check(sub_device_ids)
    device.memory.traces.check_event("synchronize_device", cq_id)
    lifetime.synchronize(device)


def DeallocateBuffers(device: MeshDevice) -> None:
    """Deallocate every tensor on the device."""
    device_of([], device).queue.wait(device)
    for storage in list(device.memory.live):
        device.queue.deallocate(storage, device, force=True)


def close_device(device: MeshDevice) -> None:
    """Finish queued work, close the device and its submeshes, and raise any error that no read has raised."""
    if not isinstance(device, MeshDevice):
        raise ArgumentTypeError(f"ttnn.close_device: device must be a device, got {type_name(device)}")
    with ExitStack() as closing:  # an error from one does not keep the rest open
        closing.callback(lifetime.stop, device)
        for submesh in device.get_submeshes():
            closing.callback(close_device, submesh)


def close_mesh_device(mesh_device: MeshDevice) -> None:
    """The same as `close_device`."""
    close_device(mesh_device)


def CloseDevices(devices: Mapping[int, MeshDevice]) -> None:
    """Close what `CreateDevices` opened."""
    with ExitStack() as closing:
        for device in devices.values():
            closing.callback(close_device, device)


CloseDevice = close_device


def _for_a_block(opener: Callable[P, MeshDevice]) -> Callable[P, AbstractContextManager[MeshDevice]]:
    @contextmanager
    def managed(*args: P.args, **kwargs: P.kwargs) -> Iterator[MeshDevice]:
        """Open a device or mesh for the length of a `with` block."""
        device = opener(*args, **kwargs)
        try:
            yield device
        finally:
            close_device(device)

    managed.__dict__["__signature__"] = inspect.signature(opener)
    return managed


manage_device = _for_a_block(open_device)
create_mesh_device = _for_a_block(open_mesh_device)

_default: MeshDevice | None = None


def SetDefaultDevice(device: MeshDevice | None = None) -> None:
    global _default
    checks.hint("device", device, MeshDevice)
    _default = device


def ClearDefaultDevice() -> None:
    SetDefaultDevice(None)


def GetDefaultDevice() -> MeshDevice | None:
    """The device given to `SetDefaultDevice`, while it is open."""
    return None if _default is None or _default.closed else _default
