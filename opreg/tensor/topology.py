"""Which devices of a mesh hold a tensor, and how it was divided among them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import attrs

from opreg.errors import OpError
from opreg.tensor.shape import IntTuple, integers


class _MeshIndex(IntTuple):
    __slots__ = ()

    def __new__(cls, first: int | Iterable[int], *rest: int) -> Self:
        values = integers(first if isinstance(first, Iterable) else (first, *rest), cls.__name__)
        if min(values, default=0) < 0:
            raise OpError(f"a {cls.__name__} must not be negative, got {list(values)}")
        return super().__new__(cls, values)

    def dims(self) -> int:
        return len(self)


class MeshCoordinate(_MeshIndex):
    """One device's place in a mesh."""

    __slots__ = ()


class MeshShape(_MeshIndex):
    """The number of devices along each axis of a mesh."""

    __slots__ = ()

    def mesh_size(self) -> int:
        return math.prod(self)

    def coordinates(self) -> tuple[MeshCoordinate, ...]:
        """Every place in the mesh, in row-major order."""
        return tuple(map(MeshCoordinate, itertools.product(*map(range, self))))

    def contains(self, place: Sequence[int]) -> bool:
        return len(place) == len(self) and all(0 <= index < size for index, size in zip(place, self, strict=True))


@attrs.frozen(init=False)
class MeshCoordinateRange:
    """A box of devices, both corners included: `(start, end)`, or `(shape)` for a whole mesh."""

    start: MeshCoordinate
    end: MeshCoordinate

    def __init__(self, start: MeshCoordinate | MeshShape, end: MeshCoordinate | None = None) -> None:
        if end is None:
            start, end = MeshCoordinate([0] * len(start)), MeshCoordinate(size - 1 for size in start)
        if len(start) != len(end) or any(low > high for low, high in zip(start, end, strict=True)):
            raise OpError(f"a mesh range must start at or before its end, got {tuple(start)} to {tuple(end)}")
        self.__attrs_init__(MeshCoordinate(start), MeshCoordinate(end))

    def __iter__(self) -> Iterator[MeshCoordinate]:
        axes = (range(low, high + 1) for low, high in zip(self.start, self.end, strict=True))
        return map(MeshCoordinate, itertools.product(*axes))


@attrs.frozen
class PlacementReplicate:
    """Every device along a mesh axis has the same part."""


@attrs.frozen
class PlacementShard:
    """Devices along a mesh axis have successive parts of tensor dimension `dim`."""

    dim: int

    def __str__(self) -> str:
        return f"PlacementShard({self.dim})"


Placement = PlacementReplicate | PlacementShard


@attrs.frozen(repr=False)
class TensorTopology:
    """How a tensor was divided: one placement per axis of the distribution shape."""

    _distribution_shape: MeshShape
    _placements: Sequence[Placement] = attrs.field(converter=tuple[Placement, ...])
    _mesh_coords: Sequence[MeshCoordinate] = attrs.field(converter=tuple[MeshCoordinate, ...])

    def distribution_shape(self) -> MeshShape:
        return self._distribution_shape

    def placements(self) -> list[Placement]:
        return list(self._placements)

    def mesh_coords(self) -> list[MeshCoordinate]:
        return list(self._mesh_coords)

    def __repr__(self) -> str:
        return (
            f"TensorTopology(distribution_shape={self._distribution_shape}, "
            f"placements=[{', '.join(map(str, self._placements))}], mesh_coords={self.mesh_coords()})"
        )


@attrs.frozen
class Spread:
    """The devices that hold a tensor. A tensor with no spread is whole on the host, or on every device of its mesh."""

    mesh_shape: MeshShape
    coords: tuple[MeshCoordinate, ...]
    topology: TensorTopology

    @staticmethod
    def replicated(mesh_shape: MeshShape) -> Spread:
        return Spread.along_line(mesh_shape, mesh_shape.coordinates(), PlacementReplicate())

    @staticmethod
    def along_line(mesh_shape: MeshShape, coords: tuple[MeshCoordinate, ...], placement: Placement) -> Spread:
        """A tensor that is divided in one way among `coords`, whatever rows and columns they are in."""
        return Spread(mesh_shape, coords, TensorTopology(MeshShape(len(coords)), [placement], coords))

    @property
    def is_sharded(self) -> bool:
        return any(isinstance(placement, PlacementShard) for placement in self.topology.placements())


def listed(coords: Iterable[MeshCoordinate]) -> str:
    return ", ".join(str(tuple(coord)) for coord in coords)


def missing(what: str, coord: Sequence[int], held: Iterable[MeshCoordinate]) -> OpError:
    """The error for asking a tensor on the devices `held` for its "buffer" or "spec" on another."""
    return OpError(f"the tensor has no {what} for device {tuple(coord)}; it is on devices {listed(held)}")


def joint_spread(spreads: Iterable[Spread | None]) -> Spread | None:
    """Where an op on these tensors runs: on the devices that they share, with the first sharded one's topology."""
    given = [spread for spread in spreads if spread is not None]
    if not given:
        return None
    lead = next((spread for spread in given if spread.is_sharded), given[0])
    if all(spread.coords == lead.coords for spread in given):
        return lead
    shared = tuple(coord for coord in lead.coords if all(coord in spread.coords for spread in given))
    if not shared:
        other = next(spread for spread in given if lead.coords[0] not in spread.coords)
        miss = missing("buffer", lead.coords[0], other.coords)
        raise OpError(
            f"no device holds every tensor of the call: one is on {listed(lead.coords)}, and of another, {miss}"
        )
    return attrs.evolve(lead, coords=shared)
