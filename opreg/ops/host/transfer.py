"""Moving tensors to and from a device, and freeing them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from opreg.api import Plan, cached_rule, device_of, launch_plan, register_operation
from opreg.device import MeshDevice, MeshKernel
from opreg.errors import ArgumentTypeError, OpError
from opreg.launch import allocate, buffers, download, release, upload
from opreg.ops.host.padding import cropped
from opreg.ops.rules import checks
from opreg.ops.rules.members import register_member
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    Shards,
    Spread,
    StorageType,
    Stored,
    Tensor,
    TensorSpec,
    TensorTopology,
    coords_of,
    nd_shards,
    spread_of,
)
from opreg.tensor.storage import shard
from opreg.tensor.topology import missing

__all__ = [
    "DEVICE_STORAGE_TYPE",
    "allocate_tensor_on_device",
    "allocate_tensor_on_host",
    "copy_device_to_host_tensor",
    "copy_host_to_device_tensor",
    "copy_host_to_device_tensor_partial",
    "deallocate",
    "from_device",
    "has_storage_type_of",
    "has_tile_padding",
    "is_tensor_storage_on_device",
    "to_device",
]


@register_operation("ttnn.to_device", golden=lambda tensor: tensor, writes=())
def to_device(tensor: Tensor, device: MeshDevice, memory_config: MemoryConfig | None = None) -> Tensor:
    """Copy a host tensor to `device`. A tensor that is there already is returned as it is."""
    if tensor.device() is not None:
        device_of([tensor], device)
        return tensor
    spec = tensor.spec
    padded = None if spec is spec.replace() else spec.padded_shape  # padding that `Tensor.pad` added is kept
    return upload(tensor, device, spec.replace(memory_config=memory_config or DRAM_MEMORY_CONFIG, padded_shape=padded))


def staged(tensor: Tensor, device: MeshDevice) -> Tensor:
    """`tensor` as an operand. One on the host takes no memory, since the call's steps put it on the card their way."""
    if tensor.device() is not None:
        return tensor
    return upload(tensor, device, tensor.spec.replace(memory_config=DRAM_MEMORY_CONFIG), placed=False)


@register_operation("ttnn.from_device", golden=lambda tensor: tensor, writes=())
def from_device(tensor: Tensor, blocking: bool = True) -> Tensor:
    """Copy a tensor to the host. This always waits; `blocking` is a speed hint."""
    return download(tensor)


@register_operation("ttnn.deallocate", pure=True, writes="tensor")
def deallocate(tensor: Tensor, force: bool = True) -> None:
    """Free a tensor's device memory. Without `force`, memory shared with another tensor is left alone."""
    release(tensor, force)


def is_shared(tensor: Tensor) -> bool:
    """Whether another tensor lies in the same device memory."""
    device = device_of([tensor])
    return device.queue.is_shared(tensor._storage, device)


def _allocate(
    unwritten: Callable[[TensorSpec, MeshDevice], Tensor],
    shape: TensorSpec | Sequence[int] | None = None,
    dtype: DataType | MeshDevice | None = None,
    layout: Layout | None = None,
    mesh_device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    *,
    tensor_spec: TensorSpec | None = None,
) -> Tensor:
    """An unwritten tensor {}. It reads as zeros.

    The arguments are `(tensor_spec, mesh_device)`, or a spec's parts.
    """
    given = tensor_spec or shape
    if isinstance(given, TensorSpec):
        return unwritten(given, device_of([], dtype if isinstance(dtype, MeshDevice) else mesh_device))
    if given is None or not isinstance(dtype, DataType) or layout is None:
        raise ArgumentTypeError("the arguments are a spec and a device, or a shape, a dtype, a layout and a device")
    return unwritten(TensorSpec(given, dtype, layout, memory_config=memory_config), device_of([], mesh_device))


def _on_host(spec: TensorSpec, device: MeshDevice) -> Tensor:
    return buffers.host_tensor(spec, None, Spread.replicated(device.shape) if len(device.coords) > 1 else None)


allocate_tensor_on_device = register_member(
    "ttnn.allocate_tensor_on_device", _allocate, allocate, None, "on the device", pure=False
)
allocate_tensor_on_host = register_member(
    "ttnn.allocate_tensor_on_host", _allocate, _on_host, None, "on the host, with a shard for each device", pure=False
)


def _check_copy(host: Tensor, on_device: Tensor) -> MeshDevice:
    if host.device() is not None:
        raise OpError(f"host_tensor must be on the host, and is on {host.device()}")
    if on_device.device() is None:
        raise OpError("device_tensor is a host tensor, and a device tensor is needed")
    if len({(each.shape, each.dtype, each.layout, each.tile) for each in (host, on_device)}) > 1:
        raise OpError(
            f"the tensors must agree in shape, dtype, layout and tile: host_tensor is {host.spec}, "
            f"and device_tensor is {on_device.spec}"
        )
    return device_of([on_device])


@register_operation("ttnn.copy_host_to_device_tensor", writes="device_tensor")
def copy_host_to_device_tensor(host_tensor: Tensor, device_tensor: Tensor, cq_id: int | None = None) -> None:
    """Overwrite a device tensor, which keeps its address. A whole host tensor goes to each of its devices."""
    device, spread = _check_copy(host_tensor, device_tensor), spread_of(host_tensor)
    for coord in spread.coords if spread is not None and len(device.coords) > 1 else ():
        if coord not in coords_of(device_tensor):
            raise missing("buffer", coord, coords_of(device_tensor))
    upload(host_tensor, device, device_tensor.spec, out=device_tensor)


@cached_rule
def partial_copy_plan(spec: TensorSpec, cores: CoreRangeSet, spread: Spread | None) -> Plan:
    (height, width), padded, chosen = spec.page_shape, spec.padded_shape, set(cores.cores())
    places = nd_shards.page_places(padded, spec.page_shape, checks.nd_shard_spec("device_tensor", spec))
    pages = np.array([core in chosen for core, _ in places]).reshape(-1, padded[-1] // width)

    def kernel(new: Stored | None, old: Shards) -> Shards:
        mask = cropped(pages.repeat(height, 0).repeat(width, 1).reshape(padded), spec)
        return Shards({at: np.where(mask, 0 if new is None else shard(new, at), each) for at, each in old.items()})

    return Plan(spec, MeshKernel(kernel, spread), lambda card, x: card.allocate(spec))


@register_operation("ttnn.copy_host_to_device_tensor_partial", writes="device_tensor")
def copy_host_to_device_tensor_partial(
    host_tensor: Tensor, device_tensor: Tensor, logical_core_filter: CoreRangeSet, cq_id: int | None = None
) -> None:
    """Overwrite only those shards of a device tensor that are on the cores of `logical_core_filter`."""
    _check_copy(host_tensor, device_tensor)
    checks.hint("logical_core_filter", logical_core_filter, CoreRangeSet)
    if not logical_core_filter.empty() and device_tensor.spec.volume:
        plan = partial_copy_plan(device_tensor.spec, logical_core_filter, spread_of(host_tensor))
        launch_plan(plan, [device_tensor], out=device_tensor, args=[buffers.host_values(host_tensor)])


@register_operation("ttnn.copy_device_to_host_tensor", writes="host_tensor")
def copy_device_to_host_tensor(
    device_tensor: Tensor, host_tensor: Tensor, blocking: bool = True, cq_id: int | None = None
) -> None:
    """Overwrite a host tensor. This always waits; `blocking` is a speed hint."""
    _check_copy(host_tensor, device_tensor)
    download(device_tensor, out=host_tensor)


def update_topology(tensor: Tensor, topology: TensorTopology) -> None:
    if not isinstance(topology, TensorTopology):
        raise ArgumentTypeError(f"topology must be a ttnn.TensorTopology, got {topology!r}")
    buffers.set_topology(tensor, topology)


DEVICE_STORAGE_TYPE = StorageType.DEVICE


def has_storage_type_of(tensor: Tensor, storage_type: StorageType) -> bool:
    return tensor.storage_type() is storage_type


def is_tensor_storage_on_device(tensor: Tensor) -> bool:
    return has_storage_type_of(tensor, StorageType.DEVICE)


def has_tile_padding(tensor: Tensor, *, dim: int | None = None) -> bool:
    """Whether either of the last two dimensions of a matrix is padded, or the dimension `dim`."""
    rank = len(tensor.shape)
    back = ([-2, -1] if rank > 1 else []) if dim is None else [checks.axis(dim, rank) - rank]
    return any(tensor.shape[each] != tensor.padded_shape[each] for each in back)
