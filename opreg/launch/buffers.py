"""What can be done to a tensor's buffer without a kernel: allocate, view, write, read and free it."""

from __future__ import annotations

import functools

import attrs

from opreg.calls import thread
from opreg.config import CONFIG
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch.operands import device_of, note_write, own
from opreg.launch.plans import Plan
from opreg.launch.shadows import derived, shadow_of
from opreg.launch.taps import tap_of, taps
from opreg.launch.tasks import NO_PROGRAM, Launch
from opreg.tensor import Shards, Spread, Stored, Tensor, TensorSpec, TensorTopology, Values, full_spread_of, spread_of
from opreg.tensor.storage import FREED, Padding, Spoiled, Storage, as_arrays, shard
from opreg.tensor.tensor import wrap
from opreg.verdicts import warn_caller


def host_tensor(
    spec: TensorSpec, values: Stored | None, spread: Spread | None = None, padding: Padding | None = None
) -> Tensor:
    """A host tensor that holds `values`, which come from `hold` or `stored`. `None` reads as zeros."""
    storage = Storage(spec, None, spread)
    storage.value = values
    if padding is not None:
        storage.padding = padding
    return wrap(storage)


def allocate(spec: TensorSpec, device: MeshDevice, spread: Spread | None = None) -> Tensor:
    """A device tensor that nothing has written. It reads as zeros, and takes no host memory."""
    tensor = own(Storage(spec, device_of([], device), spread, None, thread.call))
    device.queue.launch(Launch(device, NO_PROGRAM, None, (), [tensor._storage], [tensor._storage], thread.call))
    return tensor


def view(tensor: Tensor, spec: TensorSpec | None = None, *, spread: Spread | None = None) -> Tensor:
    """A tensor that shares the memory of `tensor`: writing or deallocating one does the same to the other.

    `spec` gives the same elements another shape, and `spread` narrows the view to some devices of a mesh.
    """
    old, storage = tensor.spec, tensor._storage
    spec = spec or old
    if (spec.volume, spec.dtype) != (old.volume, old.dtype):
        raise OpError(f"a view must keep the dtype and the number of elements: {old} cannot be viewed as {spec}")
    if storage.device is not None:
        memory = device_of([tensor]).memory
        (place, size), (had_place, had_size) = memory.footprint(spec), memory.footprint(old)
        if place is not had_place or size > had_size:
            raise OpError(f"a view must fit in the memory that it shares: {old} cannot be viewed as {spec}")
    result = own(storage.view(spec, spread or storage.spread))
    if taps and (tap := tap_of(storage.device)):
        tap.view(storage, result._storage)
    return result


def upload(
    host: Tensor,
    device: MeshDevice,
    spec: TensorSpec,
    *,
    out: Tensor | None = None,
    placed: bool = True,
    plan: Plan | None = None,
) -> Tensor:
    """Copy a host tensor to `device`: into `out`, or into a new tensor with `spec`, by the steps of `plan` if any.

    Unless `placed` it takes no memory, and stands for an operand that a call's steps put on the card in their own way.
    """
    device_of([] if out is None else [out], device)
    source = Storage(host.spec, None, host._storage.spread)
    spread, values = source.spread, host._storage.load() if CONFIG.compute else None
    if isinstance(values, Spoiled):
        raise values.error()
    if spread is not None and len(spread.coords) == len(device.coords) == 1:
        values = None if values is None else shard(values, spread.coords[0])
        spread = source.spread = None
    elif spread is not None and not set(spread.coords) <= set(device.coords):
        raise OpError(f"the tensor was distributed over a mesh of shape {list(spread.mesh_shape)}, not over {device}")
    elif spread is not None:
        whole = spread == Spread.replicated(device.shape) and not isinstance(values, Shards)
        spread = None if whole else Spread(device.shape, spread.coords, spread.topology)  # `None` is the quick case
    source.value = values
    if shadow := host._storage.root.shadow:
        unrounded = shadow_of(host._storage)
        is_whole = isinstance(unrounded, Shards) and not isinstance(values, Shards)
        source.shadow = shadow._replace(values=unrounded[host._storage.coords[0]] if is_whole else unrounded)
    result = own(Storage(spec, device, spread, None, thread.call)) if out is None else out
    targets = [result._storage]
    task = Launch(device, NO_PROGRAM, None, (), targets, targets if out is None else (), thread.call, spread)
    task.inputs = task.gaps = ()
    if not placed:
        task.plan, task.key = Plan(spec, None, lambda card: card.on_host(spec)), (upload, spec)
    elif plan is not None and thread.call is not None:
        task.plan, task.key = plan, plan._token
    if CONFIG.compute:
        task.sources, task.bytes = [source], spec.host_bytes
    if out is not None:
        note_write(out._storage, spread)
    device.queue.launch(task)
    if out is None:
        device.memory.traces.note_upload(result._storage)
    return _with_padding_of(host, result)


def stored_padding(tensor: Tensor) -> Padding:
    """All that is known of a tensor's padding, of which `padding_of` gives only the fill."""
    return tensor._storage.get_padding()


def _with_padding_of(source: Tensor, copy: Tensor) -> Tensor:
    copy._storage.root.padding = source._storage.get_padding()
    return copy


def read(tensor: Tensor) -> Values:
    """The tensor's values as arrays, once the work queued so far is done."""
    return as_arrays(stored(tensor))


def stored(tensor: Tensor) -> Stored:
    """The same, packed if they are. This is where a worker's error is raised."""
    storage = tensor._storage
    if taps and (tap := tap_of(storage.device)):
        tap.read(storage)
    queue = None if storage.device is None else device_of([tensor]).queue
    if queue is not None and storage.device is not None:
        body = queue.body  # it may have handed the tensor to this thread, and be waiting for it
        if body is None or thread.queue is queue or not body.holds(tensor):
            queue.wait(storage.device)
            if queue.warnings:
                queue.give_warnings()
        storage.device.memory.traces.note_read(storage)
    values = storage.load()
    if isinstance(values, Spoiled):
        raise values.error() if queue is None else queue.report(values)
    if not CONFIG.compute:
        _warn_of_zeros()
    return values


def host_values(tensor: Tensor) -> Stored | None:
    """A host tensor's values, to make another from. In no-compute mode there are none to carry."""
    return stored(tensor) if CONFIG.compute else None


def peek(tensor: Tensor) -> tuple[TensorSpec | None, str | None]:
    """Wait for a tensor, and give its spec, if it ever had one, and why it cannot be read, if it cannot.

    A worker's error is not taken as reported, so the next read or wait still raises it.
    """
    storage = tensor._storage
    device = storage.device
    try:
        if (tap := tap_of(device)) is not None:
            tap.read(storage)
        if device is not None and device.closed:
            return storage.spec, "its device is closed"
        if device is not None and tensor.is_allocated():
            device.queue.wait(device)
    except OpError as error:
        return storage.spec, f"no values: {error}"
    held = storage.root.value
    if held is FREED or not tensor.is_allocated():
        return storage.spec, "buffer is not allocated"
    return storage.spec, f"no values: {held.error()}" if isinstance(held, Spoiled) else None


def download(tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Copy a device tensor to the host: into `out`, or into a new tensor. A host tensor is returned as it is."""
    if tensor._storage.device is None:
        return tensor
    values, spread, device = stored(tensor), spread_of(tensor), tensor.device()
    if spread is None and len(device.coords) > 1:
        spread = Spread.replicated(device.shape)
    if out is None:
        return _with_padding_of(tensor, derived(host_tensor(tensor.spec, values, spread), _same, tensor))
    out._storage.spread, out._storage.root.shadow = spread, None
    out._storage.store(values)
    if out._storage.base is None:
        derived(out, _same, tensor)
    return _with_padding_of(tensor, out)


def _same(values: Stored) -> Stored:
    return values


def shares_memory(one: Tensor, other: Tensor) -> bool:
    if (device := one._storage.device) is not None:
        device.queue.settle(device)  # only then is it known whose memory a pending tensor has
    return one._storage.root is other._storage.root


def set_topology(tensor: Tensor, topology: TensorTopology) -> None:
    """Say anew how a tensor is divided among its devices. No values move."""
    tensor._storage.spread, tensor._storage.whole_on = attrs.evolve(full_spread_of(tensor), topology=topology), None


def release(tensor: Tensor, force: bool = True) -> None:
    """Free a device tensor's memory. Without `force`, memory that another tensor shares is left alone."""
    storage = tensor._storage
    if storage.device is None or not tensor.is_allocated():
        return
    if not taps or (tap := tap_of(storage.device)) is None or tap.release(storage, force):
        storage.device.queue.deallocate(storage, storage.device, force)


@functools.cache
def _warn_of_zeros() -> None:
    warn_caller("no values are computed or kept in no-compute mode, so every read gives zeros", UserWarning)
