"""Taking a mesh tensor apart, and putting one together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs

from opreg.api import device_of, register_operation, view
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.launch.buffers import download, host_tensor, host_values, read, shares_memory, upload
from opreg.launch.shadows import derived
from opreg.ops.host.mappers import MeshToTensor, TensorToMesh
from opreg.ops.rules import checks
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    Held,
    MeshCoordinate,
    MeshCoordinateRange,
    MeshShape,
    PlacementShard,
    Shards,
    Spread,
    Stored,
    Tensor,
    coords_of,
    full_spread_of,
    hold,
    spread_of,
)
from opreg.tensor.storage import shard
from opreg.tensor.topology import listed

__all__ = [
    "MeshCoordinateRangeSet",
    "aggregate_tensor",
    "combine_device_tensors",
    "distribute_tensor",
    "from_host_shards",
    "get_device_tensors",
]


class MeshCoordinateRangeSet:
    """The devices in some boxes of a mesh. Iterating gives each once, in row order."""

    def __init__(self, range: MeshCoordinateRange | None = None) -> None:
        self._coords = set(range or ())

    def merge(self, range: MeshCoordinateRange) -> None:
        self._coords.update(range)

    def __iter__(self) -> Iterator[MeshCoordinate]:
        return iter(sorted(self._coords))

    def __repr__(self) -> str:
        return f"MeshCoordinateRangeSet({listed(self)})"


def device_tensor(tensor: Tensor, coord: MeshCoordinate) -> Tensor:
    """What the device at `coord` holds: a view on a mesh, and an ordinary host tensor on the host."""
    device = tensor.device()
    if device is None:
        values = host_values(tensor)
        part = host_tensor(tensor.spec, None if values is None else shard(values, coord))
        return derived(part, lambda whole: shard(whole, coord), tensor)
    if len(device.coords) == 1:
        return view(tensor)
    return view(tensor, spread=attrs.evolve(full_spread_of(tensor), coords=(coord,)))


@register_operation("ttnn.get_device_tensors", pure=True, writes=())
def get_device_tensors(tensor: Tensor) -> list[Tensor]:
    """One tensor for each device that holds a part, in row order. On a mesh they share the memory of `tensor`."""
    return [device_tensor(tensor, coord) for coord in coords_of(tensor)]


@register_operation("ttnn.combine_device_tensors", pure=True, writes=())
def combine_device_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """One view of several results of `get_device_tensors` on one tensor."""
    device = device_of(tensors)
    coords = sorted(coord for tensor in tensors for coord in coords_of(tensor))
    for place, tensor in enumerate(tensors):
        if not shares_memory(tensor, tensors[0]) or tensor.spec is not tensors[0].spec:
            raise OpError(f"tensors[{place}] and tensors[0] are parts of different tensors")
    if len(set(coords)) != len(coords):
        raise OpError(f"each device may appear once, got {listed(coords)}")
    spread = Spread.along_line(device.shape, tuple(coords), PlacementShard(0))
    return view(tensors[0], spread=spread if len(device.coords) > 1 else None)


def _only_array(name: str, tensor: Tensor) -> Held | None:
    if tensor.device() is not None or len(coords_of(tensor)) > 1:
        where = tensor.device() or f"the host, in {len(coords_of(tensor))} shards"
        raise OpError(f"{name} must be one whole tensor on the host, and is on {where}")
    values = host_values(tensor)
    return None if values is None else shard(values, coords_of(tensor)[0])


@register_operation("ttnn.from_host_shards", writes=())
def from_host_shards(tensors: Sequence[Tensor], mesh_shape: Sequence[int]) -> Tensor:
    """A host tensor for a mesh of `mesh_shape`, from one host tensor for each device, in row order."""
    shape = MeshShape(mesh_shape)
    coords = shape.coordinates()
    if len(tensors) != len(coords) or not coords:
        raise OpError(f"mesh_shape {list(shape)} needs {len(coords)} tensors, got {len(tensors)}")
    shards = Shards[Held]()
    for place, (coord, tensor) in enumerate(zip(coords, tensors, strict=True)):
        values = _only_array(f"tensors[{place}]", tensor)
        if tensor.spec is not tensors[0].spec:
            raise OpError(f"every shard must have one spec: tensors[{place}] is {tensor.spec}, not {tensors[0].spec}")
        if values is not None:
            shards[coord] = values
    host = host_tensor(tensors[0].spec, shards or None, Spread.along_line(shape, coords, PlacementShard(0)))
    return derived(host, lambda *parts: Shards(zip(coords, parts, strict=True)), *tensors)


@register_operation("ttnn.distribute_tensor", writes=())
def distribute_tensor(tensor: Tensor, mapper: TensorToMesh, mesh_device: MeshDevice | None = None) -> Tensor:
    """Divide a whole host tensor as `mapper` says, and move it to `mesh_device` if there is one."""
    checks.hint("mapper", mapper, TensorToMesh)
    whole = _only_array("tensor", tensor)
    dims, spread = mapper.divide(tensor.spec.dims)
    spec = tensor.spec.replace(shape=dims)

    def split(values: Held) -> Stored:
        return mapper.split(values, lambda part: hold(part, spec.dtype))

    host = derived(host_tensor(spec, None if whole is None else split(whole), spread), split, tensor)
    return host if mesh_device is None else upload(host, mesh_device, spec)


@register_operation("ttnn.aggregate_tensor", writes=())
def aggregate_tensor(tensor: Tensor, composer: MeshToTensor) -> Tensor:
    """Join a tensor's shards into one whole host tensor."""
    checks.hint("composer", composer, MeshToTensor)
    host = download(tensor)
    joined = composer.join(read(host), spread_of(host))
    outgrown = joined.shape != host.spec.dims and host.memory_config().is_sharded()
    spec = host.spec.replace(shape=joined.shape, memory_config=DRAM_MEMORY_CONFIG if outgrown else None)
    return host_tensor(spec, hold(joined, spec.dtype))
