"""Which devices of a mesh hold a tensor, and how it was divided among them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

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


@attrs.frozen
class PlacementReplicate:
    """Every device along a mesh axis has the same part."""


@attrs.frozen
class PlacementShard:
    """Devices along a mesh axis have successive parts of tensor dimension `dim`."""

    dim: int


Placement = PlacementReplicate | PlacementShard


def _frozen(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items)


@attrs.frozen
class TensorTopology:
    """How a tensor was divided: one placement per axis of the distribution shape."""

    _distribution_shape: MeshShape
    _placements: Sequence[Placement] = attrs.field(converter=_frozen)
    _mesh_coords: Sequence[MeshCoordinate] = attrs.field(converter=_frozen)

    def distribution_shape(self) -> MeshShape:
        return self._distribution_shape

    def placements(self) -> list[Placement]:
        return list(self._placements)

    def mesh_coords(self) -> list[MeshCoordinate]:
        return list(self._mesh_coords)


@attrs.frozen
class Spread:
    """The devices that hold a tensor. A tensor with no spread is whole on the host, or on every device of its mesh."""

    mesh_shape: MeshShape
    coords: tuple[MeshCoordinate, ...]
    topology: TensorTopology

    @staticmethod
    def replicated(mesh_shape: MeshShape) -> Spread:
        coords = mesh_shape.coordinates()
        return Spread(mesh_shape, coords, TensorTopology(MeshShape(len(coords)), [PlacementReplicate()], coords))

    @property
    def is_sharded(self) -> bool:
        return any(isinstance(placement, PlacementShard) for placement in self.topology.placements())


def listed(coords: Iterable[MeshCoordinate]) -> str:
    return ", ".join(str(tuple(coord)) for coord in coords)


def joint_spread(spreads: Iterable[Spread | None]) -> Spread | None:
    """Where an op on tensors with these spreads runs: on the devices that all are on, divided as the first sharded."""
    given = [spread for spread in spreads if spread is not None]
    if not given:
        return None
    lead = next((spread for spread in given if spread.is_sharded), given[0])
    if all(spread.coords == lead.coords for spread in given):
        return lead
    shared = tuple(coord for coord in lead.coords if all(coord in spread.coords for spread in given))
    if not shared:
        places = "; ".join(f"one is on {listed(spread.coords)}" for spread in given)
        raise OpError(f"no device has a buffer of every tensor: {places}")
    return attrs.evolve(lead, coords=shared)
