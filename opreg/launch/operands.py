"""The tensors of a launch: where they must be, and who owns a new one."""

from __future__ import annotations

from collections.abc import Sequence
from types import MethodType

from opreg.calls import thread
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.tensor import Spread, Tensor
from opreg.tensor.storage import FREED, Spoiled, Storage

_new = object.__new__


def device_of(tensors: Sequence[Tensor | None], device: MeshDevice | None = None) -> MeshDevice:
    """The one device that all of `tensors` are allocated on. `None` stands for an operand that was not given."""
    if device is not None and not isinstance(device, MeshDevice):
        raise ArgumentTypeError(f"device must be an open device, got {type(device).__name__}")
    for place, tensor in enumerate(tensors):
        if tensor is None:
            continue
        if not isinstance(tensor, Tensor):
            raise ArgumentTypeError(f"tensor operand {place} must be a ttnn.Tensor, got {type_name(tensor)}")
        storage = tensor._storage
        if storage.device is None:
            if isinstance(storage.value, Spoiled):
                raise storage.value.error()
            raise OpError(
                f"tensor operand {place} ({storage.spec}) is a host tensor, and a device tensor is needed; "
                "ttnn.to_device moves it"
            )
        if storage.device.closed and thread.queue is not storage.device.queue:
            storage.device.check_open()
        device = device or storage.device
        if storage.device is not device:
            raise OpError(
                f"tensor operand {place} has its buffer on {storage.device}, and the call runs on {device}; "
                "the tensors of one call must be on the same device or mesh"
            )
        if not device.queue.is_allocated(storage):
            raise OpError(f"tensor operand {place}: {FREED.error()}")
    if device is None and tensors:
        raise ArgumentTypeError("tensor operand 0 must be a ttnn.Tensor, got None")
    if device is None:
        raise OpError("there is no device to run on: the call has no device tensor and no `device`")
    return device


def own(storage: Storage) -> Tensor:
    """The tensor that owns new storage. A view becomes an owner of its base."""
    tensor, device = _new(Tensor), storage.device
    tensor._storage, tensor.spec = storage, storage.spec
    if device is not None:
        queue = device.queue
        tensor.__del__ = MethodType(queue.note_body_drop if thread.queue is queue else queue.note_drop, storage)
    if storage.base is not None:
        storage.base.owners += 1
    return tensor


def note_write(storage: Storage, spread: Spread | None) -> None:
    """Record a write. A tensor that is overwritten on all its devices is now divided as its new values are."""
    if thread.written is not None:
        thread.written.append(storage)
    if storage.device is not None:
        storage.device.memory.traces.note_write(storage)
    for each in (storage, storage.root):
        if spread is not None and spread.coords == each.coords:
            each.spread, each.whole_on = spread, None
