"""Mappers, which divide an array among the devices of a mesh, and composers, which join the parts again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from opreg.api import card_limit, device_of
from opreg.device import MeshDevice
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.limits import check_fits_host
from opreg.ops.devices.opening import box
from opreg.ops.rules import checks
from opreg.tensor import (
    Array,
    Dims,
    Held,
    MeshCoordinate,
    MeshShape,
    PlacementReplicate,
    PlacementShard,
    Shards,
    Spread,
    Stored,
    TensorTopology,
    Values,
    ceil_div,
    integers,
)
from opreg.tensor.storage import shard
from opreg.tensor.topology import Placement, missing

__all__ = [
    "ConcatMesh2dToTensor",
    "ConcatMeshToTensor",
    "CppMeshToTensor",
    "CppTensorToMesh",
    "MeshComposerConfig",
    "MeshMapperConfig",
    "MeshToTensor",
    "ReplicateTensorToMesh",
    "ReplicateTensorToMeshWrapper",
    "ShardTensor2dMesh",
    "ShardTensorToMesh",
    "TensorToMesh",
    "compute_distribution_to_mesh_mapping",
    "concat_mesh_to_tensor_composer",
    "create_mesh_composer",
    "create_mesh_mapper",
    "distribute",
    "replicate_tensor_to_mesh_mapper",
    "shard_tensor_to_mesh_mapper",
]


def _placement(dim: int | None) -> Placement:
    return PlacementReplicate() if dim is None else PlacementShard(*integers([dim], "dims"))


def compute_distribution_to_mesh_mapping(distribution_shape: MeshShape, mesh_shape: MeshShape) -> list[MeshCoordinate]:
    """The devices that a distribution uses: a corner of the mesh if it fits, else the first in row order."""
    if mesh_shape.contains([size - 1 for size in distribution_shape]):
        return list(distribution_shape.coordinates())
    return list(mesh_shape.coordinates()[: distribution_shape.mesh_size()])


def _distribution_coords(
    mesh: MeshShape, shape: MeshShape, count: int, what: str, offset: Dims
) -> tuple[MeshCoordinate, ...]:
    """The devices of a distribution of `shape` that has `count` placements or dims, and starts at `offset`."""
    if len(shape) != count:
        raise OpError(f"shape {list(shape)} has {len(shape)} axes and needs as many {what}, got {count}")
    if not 1 <= shape.mesh_size() <= mesh.mesh_size():
        raise OpError(f"shape {list(shape)} has {shape.mesh_size()} devices, and the mesh has {mesh.mesh_size()}")
    return tuple(box(mesh, shape, offset) if any(offset) else compute_distribution_to_mesh_mapping(shape, mesh))


def _distinct_axes(dims: Sequence[int], rank: int) -> list[int]:
    axes = [checks.axis(dim, rank) for dim in dims]
    if len(set(axes)) != len(axes):
        raise OpError(f"each mesh axis needs a different tensor dimension, got dims {list(dims)} for rank {rank}")
    return axes


class TensorToMesh:
    """A way to divide a tensor. Pass one as `mesh_mapper`."""

    def __init__(self, mesh: MeshShape, shape: MeshShape, placements: Sequence[Placement], offset: Dims = ()) -> None:
        self.mesh, self.shape, self.placements, self.offset = mesh, shape, tuple(placements), offset
        self.coords = _distribution_coords(mesh, shape, len(placements), "placements", offset)

    def config(self) -> MeshMapperConfig:
        return MeshMapperConfig(self.placements, self.shape, mesh_offset_override=self.offset)

    def divide(self, dims: Dims) -> tuple[Dims, Spread | None]:
        """The shape of each device's part of a tensor of shape `dims`, and the devices that get one."""
        part, counts = list(dims), list(self.shape)
        for mesh_axis, axis in self._sharded_axes(len(dims)).items():
            size, devices = dims[axis], self.shape[mesh_axis]
            if not size:
                card_limit(f"dimension {axis} is empty, and the card cannot divide it")
                continue
            part[axis] = ceil_div(size, devices)
            counts[mesh_axis] = size // part[axis]
            if size % part[axis]:
                raise OpError(
                    f"dimension {axis} has size {size}, which over {devices} devices gives shards of {part[axis]} and "
                    f"a last one of {size % part[axis]}; every shard must have the same shape"
                )
            if counts[mesh_axis] != devices and len(counts) > 1:
                raise OpError(
                    f"dimension {axis} has size {size}, which gives {counts[mesh_axis]} shards, "
                    f"and mesh axis {mesh_axis} needs {devices}"
                )
        coords = self.coords[: math.prod(counts)]
        spread = Spread(self.mesh, coords, TensorTopology(MeshShape(counts), self.placements, coords))
        return tuple(part), spread if self.mesh.mesh_size() > 1 else None

    def split(self, array: Held, hold: Callable[[Any], Held]) -> Stored:
        """`hold` of each device's part of `array`. Devices with the same part share one result."""
        part, spread = self.divide(array.shape)
        cuts = self._sharded_axes(array.ndim)
        if spread is None or not cuts:
            return hold(array)
        held: dict[Dims, Held] = {}
        shards = Shards[Held]()
        for coord, place in zip(spread.coords, self.shape.coordinates(), strict=False):
            key = tuple(place[mesh_axis] for mesh_axis in cuts)
            if key not in held:
                index = [slice(None)] * array.ndim
                for axis, number in zip(cuts.values(), key, strict=True):
                    index[axis] = slice(number * part[axis], (number + 1) * part[axis])
                held[key] = hold(array[tuple(index)])
            shards[coord] = held[key]
        return shards

    def _sharded_axes(self, rank: int) -> dict[int, int]:
        """The tensor dimension that each sharded mesh axis divides."""
        dims = {axis: each.dim for axis, each in enumerate(self.placements) if isinstance(each, PlacementShard)}
        return dict(zip(dims, _distinct_axes(list(dims.values()), rank), strict=True))

    def __repr__(self) -> str:
        return f"TensorToMesh({list(self.shape)}, {list(self.placements)})"


class MeshToTensor:
    """A way to join the shards of a tensor. Pass one as `mesh_composer`."""

    def __init__(self, mesh: MeshShape, shape: MeshShape, dims: Sequence[int], offset: Dims = ()) -> None:
        self.shape, self.dims = shape, integers(dims, "dims")
        self.coords = _distribution_coords(mesh, shape, len(dims), "dims", offset)

    def join(self, values: Values, spread: Spread | None) -> Array:
        """The shards side by side. Devices that hold none are left out, if the rest are one device or a line."""
        held, mesh = (spread.coords, spread.mesh_shape) if spread else (self.coords[:1], MeshShape(1, 1))
        parts = [shard(values, coord) for coord in self.coords if coord in held]
        may_skip_devices = len(parts) == 1 or (len(parts) > 1 and len(self.dims) == 1)
        for coord in self.coords:
            if coord not in held and not (may_skip_devices and mesh.contains(coord)):
                raise missing("buffer", coord, held)
        if len(parts) == 1:
            return parts[0]
        axes = _distinct_axes(self.dims, parts[0].ndim)
        check_fits_host(len(parts) * parts[0].nbytes)
        for size, axis in zip(self.shape[::-1], axes[::-1], strict=True):
            parts = [np.concatenate(parts[start : start + size], axis) for start in range(0, len(parts), size)]
        return parts[0]

    def __repr__(self) -> str:
        return f"MeshToTensor({list(self.shape)}, dims={list(self.dims)})"


def _shape_of(mesh_device: MeshDevice) -> MeshShape:
    return device_of([], mesh_device).shape


def _line(mesh_device: MeshDevice) -> tuple[MeshShape, MeshShape]:
    """The shape of the mesh, and of its devices taken as one row."""
    return _shape_of(mesh_device), MeshShape(mesh_device.get_num_devices())


class ReplicateTensorToMesh(TensorToMesh):
    """Give every device the whole tensor."""

    def __init__(self, mesh_device: MeshDevice) -> None:
        super().__init__(*_line(mesh_device), [PlacementReplicate()])

    def unwrap(self) -> TensorToMesh:
        """The same mapping, as `replicate_tensor_to_mesh_mapper` gives it."""
        return TensorToMesh(self.mesh, self.shape, self.placements)


def replicate_tensor_to_mesh_mapper(mesh_device: MeshDevice) -> TensorToMesh:
    """Give every device the whole tensor. Unlike `ReplicateTensorToMesh`, `as_tensor` caches it for this mesh only."""
    return TensorToMesh(*_line(mesh_device), [PlacementReplicate()])


def ShardTensorToMesh(mesh_device: MeshDevice, dim: int) -> TensorToMesh:
    """Divide `dim` among the devices in row order, in shards of its size over their number, rounded up.

    The shards must come out equal. If there are fewer than devices, the last devices hold none.
    """
    return TensorToMesh(*_line(mesh_device), [PlacementShard(*integers([dim], "dim"))])


def ShardTensor2dMesh(mesh_device: MeshDevice, mesh_shape: Sequence[int], dims: Sequence[int | None]) -> TensorToMesh:
    """Divide `dims[0]` among the rows of the mesh and `dims[1]` among its columns. `None` replicates."""
    return TensorToMesh(_shape_of(mesh_device), MeshShape(mesh_shape), [_placement(dim) for dim in dims])


def ConcatMeshToTensor(mesh_device: MeshDevice, dim: int) -> MeshToTensor:
    """Join the shards along `dim`, in row order."""
    return MeshToTensor(*_line(mesh_device), [dim])


def ConcatMesh2dToTensor(mesh_device: MeshDevice, mesh_shape: Sequence[int], dims: Sequence[int]) -> MeshToTensor:
    """Join the rows of the mesh along `dims[0]` and its columns along `dims[1]`."""
    return MeshToTensor(_shape_of(mesh_device), MeshShape(mesh_shape), dims)


def _config_arguments(
    args: Sequence[Any], listed: Any, row_dim: int | None, col_dim: int | None, shape: Any, offset: Sequence[int]
) -> tuple[Any, MeshShape | None, Dims]:
    """Both configs take a list or two dims, and then a shape and an offset, by position or by keyword."""
    given = list(args)
    if given and isinstance(given[0], Sequence):
        listed = given.pop(0)
    elif given:
        row_dim = given.pop(0)
        col_dim = given.pop(0) if given else col_dim
    if len(given) > 2:
        raise ArgumentTypeError(f"a mesh config takes a list or two dims, a mesh shape and an offset, got {args}")
    shape = given.pop(0) if given else shape
    offset = given.pop(0) if given else offset
    return [row_dim, col_dim] if listed is None else listed, None if shape is None else MeshShape(shape), tuple(offset)


class MeshMapperConfig:
    """`placements`, or `row_dim` and `col_dim` (`None` replicates); then the shape and offset of part of a mesh."""

    placements: list[Placement]

    def __init__(
        self,
        *args: Sequence[Placement] | Sequence[int] | int | None,
        placements: Sequence[Placement] | None = None,
        row_dim: int | None = None,
        col_dim: int | None = None,
        mesh_shape_override: Sequence[int] | None = None,
        mesh_offset_override: Sequence[int] = (),
    ) -> None:
        given, self.mesh_shape_override, self.mesh_offset_override = _config_arguments(
            args, placements, row_dim, col_dim, mesh_shape_override, mesh_offset_override
        )
        self.placements = [each if isinstance(each, Placement) else _placement(each) for each in given]

    def __repr__(self) -> str:
        placements = ", ".join(map(str, self.placements))  # models read the sharded dims out of this text
        return f"MeshMapperConfig([{placements}], {self.mesh_shape_override}, {self.mesh_offset_override})"


class MeshComposerConfig:
    """`dims`, or `row_dim` and `col_dim`; then the shape and offset of a part of a mesh."""

    def __init__(
        self,
        *args: Sequence[int] | int | None,
        dims: Sequence[int] | None = None,
        row_dim: int | None = None,
        col_dim: int | None = None,
        mesh_shape_override: Sequence[int] | None = None,
        mesh_offset_override: Sequence[int] = (),
    ) -> None:
        given, self.mesh_shape_override, self.mesh_offset_override = _config_arguments(
            args, dims, row_dim, col_dim, mesh_shape_override, mesh_offset_override
        )
        self.dims = integers(given, "dims")

    def __repr__(self) -> str:
        return f"MeshComposerConfig({list(self.dims)}, {self.mesh_shape_override}, {self.mesh_offset_override})"


def create_mesh_mapper(
    mesh_device: MeshDevice | MeshShape | None = None,
    config: MeshMapperConfig | None = None,
    *,
    mesh_shape: MeshShape | None = None,
) -> TensorToMesh:
    """The mapper that `config` describes, for a mesh or for any mesh of a shape."""
    mesh = mesh_shape or mesh_device
    if mesh is None or config is None:
        raise ArgumentTypeError(
            f"ttnn.create_mesh_mapper takes a mesh or its shape, and a config; got {mesh}, {config}"
        )
    shape = mesh if isinstance(mesh, MeshShape) else _shape_of(mesh)
    return TensorToMesh(shape, config.mesh_shape_override or shape, config.placements, config.mesh_offset_override)


def create_mesh_composer(mesh_device: MeshDevice, config: MeshComposerConfig) -> MeshToTensor:
    shape = _shape_of(mesh_device)
    return MeshToTensor(shape, config.mesh_shape_override or shape, config.dims, config.mesh_offset_override)


default_mapper: ContextVar[TensorToMesh | None] = ContextVar("default_mapper", default=None)
default_composer: ContextVar[MeshToTensor | None] = ContextVar("default_composer", default=None)


@contextmanager
def distribute(default: TensorToMesh | MeshToTensor) -> Iterator[None]:
    """Give this thread's `from_torch` calls a mapper, or its `to_torch` calls a composer, until the block ends."""
    if not isinstance(default, TensorToMesh | MeshToTensor):
        raise ArgumentTypeError(f"ttnn.distribute takes a mesh mapper or composer, got {type_name(default)}")
    variable: ContextVar[Any] = default_mapper if isinstance(default, TensorToMesh) else default_composer
    token = variable.set(default)
    try:
        yield
    finally:
        variable.reset(token)


shard_tensor_to_mesh_mapper = ShardTensorToMesh
concat_mesh_to_tensor_composer = ConcatMeshToTensor
ReplicateTensorToMeshWrapper = ReplicateTensorToMesh
CppTensorToMesh = TensorToMesh
CppMeshToTensor = MeshToTensor
