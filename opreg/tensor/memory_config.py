"""Where on the card a tensor lives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self, TypeVar

import attrs

from opreg.errors import ArgumentTypeError, OpError
from opreg.tensor.cores import CoreRangeSet
from opreg.tensor.dtypes import Enum
from opreg.tensor.serial import Serializable
from opreg.tensor.shape import Shape, integers


class BufferType(Enum):
    """One of the card's memories."""

    DRAM = 0
    L1 = 1
    L1_SMALL = 3
    TRACE = 4


class TensorMemoryLayout(Enum):
    """How pages are spread over a memory's banks."""

    INTERLEAVED = 0
    HEIGHT_SHARDED = 2
    WIDTH_SHARDED = 3
    BLOCK_SHARDED = 4
    ND_SHARDED = 5


class ShardOrientation(Enum):
    """The order in which shards are dealt to cores."""

    ROW_MAJOR = 0
    COL_MAJOR = 1


class ShardDistributionStrategy(Enum):
    """How N-d shards are dealt: to the cores in turn, one to each core of a rectangle, or in equal runs."""

    ROUND_ROBIN_1D = 0
    GRID_2D = 1
    CONTIGUOUS_1D = 2


class ShardShapeAlignment(Enum):
    """How far `TensorSpec.sharded` rounds a shard up: not at all, to whole tiles, or also to rows of 64 bytes."""

    NONE = 0
    REQUIRED = 1
    RECOMMENDED = 2


def _sides(shard_shape: Iterable[int]) -> tuple[int, int]:
    sides = integers(shard_shape, "shard_shape")
    if len(sides) != 2:
        raise ArgumentTypeError(f"shard_shape must be a height and a width, got {list(sides)}")
    if min(sides) < 0:
        raise OpError(f"shard_shape must not be negative, got {list(sides)}")
    return sides[0], sides[1]


def _unless_sealed(shards: ShardSpec | NdShardSpec, field: object, value: object) -> object:
    if getattr(shards, "_is_sealed", False):
        raise AttributeError("the shard spec of a TensorSpec is immutable; change the one in tensor.memory_config()")
    return value


@attrs.define(init=False, unsafe_hash=True, on_setattr=_unless_sealed)
class ShardSpec(Serializable):
    """The cores that hold a tensor, and the height and width of the part on each.

    Programs assign to its fields, as TT-NN lets them. So its hash is not cached, and a config keeps a copy.
    """

    grid: CoreRangeSet
    height: int
    width: int
    orientation: ShardOrientation
    _is_sealed: bool = attrs.field(default=False, eq=False, repr=False)

    def __init__(self, grid: CoreRangeSet, shard_shape: Iterable[int], shard_orientation: ShardOrientation) -> None:
        if not isinstance(grid, CoreRangeSet) or not isinstance(shard_orientation, ShardOrientation):
            raise ArgumentTypeError(
                f"ShardSpec takes a CoreRangeSet, a shape and a ShardOrientation, got {grid!r}, {shard_orientation!r}"
            )
        self.__attrs_init__(grid, *_sides(shard_shape), shard_orientation)

    @property
    def shape(self) -> list[int]:
        return [self.height, self.width]

    @shape.setter
    def shape(self, shard_shape: Iterable[int]) -> None:
        self.height, self.width = _sides(shard_shape)

    def num_cores(self) -> int:
        return self.grid.num_cores()

    def plain(self) -> Any:
        return {"grid": self.grid, "shape": self.shape, "orientation": self.orientation}

    @classmethod
    def from_plain(cls, data: Any) -> Self:
        return cls(CoreRangeSet.from_plain(data["grid"]), data["shape"], ShardOrientation(data["orientation"]))


@attrs.define(unsafe_hash=True, on_setattr=[attrs.setters.convert, _unless_sealed])
class NdShardSpec(Serializable):
    """Shards of any rank, of which a core may hold several. Its fields can be assigned to, like a `ShardSpec`'s."""

    shard_shape: Shape = attrs.field(converter=Shape)
    grid: CoreRangeSet
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    shard_distribution_strategy: ShardDistributionStrategy = ShardDistributionStrategy.ROUND_ROBIN_1D
    _is_sealed: bool = attrs.field(default=False, init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        given = self.grid, self.orientation, self.shard_distribution_strategy
        if not all(map(isinstance, given, (CoreRangeSet, ShardOrientation, ShardDistributionStrategy))):
            raise ArgumentTypeError(
                "after its shape, NdShardSpec takes a CoreRangeSet, a ShardOrientation and a "
                f"ShardDistributionStrategy, got {given}"
            )

    def num_cores(self) -> int:
        return self.grid.num_cores()


_Shards = TypeVar("_Shards", ShardSpec, NdShardSpec)


def _copy_of(shards: _Shards | None, sealed: bool) -> _Shards | None:
    if shards is None:
        return None
    copy = object.__new__(type(shards))
    for name in shards.__slots__:
        if name != "__weakref__":
            object.__setattr__(copy, name, sealed if name == "_is_sealed" else getattr(shards, name))
    return copy


@attrs.frozen(init=False, repr=False)
class MemoryConfig(Serializable):
    """A memory and a way to spread over it: `(memory_layout, buffer_type, shard_spec)`, `(buffer_type, nd_shard_spec)`.

    An op fills in a sharded config that has neither spec. A tensor's config has both wherever the one that was given
    can be put as the other, and is `ND_SHARDED`, with no `shard_spec`, where it cannot. As in TT-NN, a config made
    from an N-d spec equals none that was made from a 2-d one.
    """

    memory_layout: TensorMemoryLayout
    buffer_type: BufferType
    shard_spec: ShardSpec | None
    _given_nd: NdShardSpec | None
    _derived_nd: NdShardSpec | None = attrs.field(eq=False, repr=False)

    def __init__(
        self,
        memory_layout: TensorMemoryLayout | BufferType = TensorMemoryLayout.INTERLEAVED,
        buffer_type: BufferType | NdShardSpec = BufferType.DRAM,
        shard_spec: ShardSpec | None = None,
        *,
        nd_shard_spec: NdShardSpec | None = None,
    ) -> None:
        given: list[Any] = [memory_layout, buffer_type, shard_spec, nd_shard_spec]
        if isinstance(buffer_type, NdShardSpec):
            given = [TensorMemoryLayout.ND_SHARDED, memory_layout, shard_spec, buffer_type]
        elif nd_shard_spec is not None:
            memory = memory_layout if isinstance(memory_layout, BufferType) else buffer_type
            given = [TensorMemoryLayout.ND_SHARDED, memory, shard_spec, nd_shard_spec]
        kind, place, flat, nd = given
        kinds = TensorMemoryLayout, BufferType, ShardSpec | None, NdShardSpec | None
        if not all(map(isinstance, given, kinds)) or (flat and nd):
            raise ArgumentTypeError(
                "MemoryConfig takes a TensorMemoryLayout, a BufferType and a ShardSpec, or a BufferType and an "
                f"NdShardSpec, got {[each for each in given if each is not None]}"
            )
        self.__attrs_init__(kind, place, _copy_of(flat, False), _copy_of(nd, False), None)

    @property
    def nd_shard_spec(self) -> NdShardSpec | None:
        return self._given_nd or self._derived_nd

    @property
    def created_with_nd_shard_spec(self) -> bool:
        return self._given_nd is not None

    @property
    def interleaved(self) -> bool:
        return self.memory_layout is TensorMemoryLayout.INTERLEAVED

    def is_sharded(self) -> bool:
        return self.memory_layout is not TensorMemoryLayout.INTERLEAVED

    def with_shard_spec(self, shard_spec: ShardSpec | None) -> MemoryConfig:
        return MemoryConfig(self.memory_layout, self.buffer_type, shard_spec)

    def copy(self, *, sealed: bool = False) -> MemoryConfig:
        """An equal config that no change to this one reaches. A sealed one cannot be changed at all."""
        if self.shard_spec is None and self._given_nd is None:
            return self
        return self.in_both_forms(self.memory_layout, self.shard_spec, self.nd_shard_spec, sealed=sealed)

    def in_both_forms(
        self, kind: TensorMemoryLayout, flat: ShardSpec | None, nd: NdShardSpec | None, *, sealed: bool = True
    ) -> MemoryConfig:
        """This config with both a 2-d and an N-d shard spec. The tensor's shape gives the one from the other."""
        config = object.__new__(MemoryConfig)
        # A change to a derived form would mean nothing, so copies share one that is sealed.
        derived = None if self._given_nd else nd if nd and nd._is_sealed else _copy_of(nd, True)
        config.__attrs_init__(kind, self.buffer_type, _copy_of(flat, sealed), _copy_of(self._given_nd, sealed), derived)
        return config

    def _given_shards(self) -> dict[str, ShardSpec | NdShardSpec]:
        if self._given_nd:
            return {"nd_shard_spec": self._given_nd}
        return {"shard_spec": self.shard_spec} if self.shard_spec else {}

    def plain(self) -> Any:
        names = "memory_layout", "buffer_type", "created_with_nd_shard_spec"
        return {name: getattr(self, name) for name in names} | self._given_shards()

    @classmethod
    def from_plain(cls, data: Any) -> Self:
        kind, place = TensorMemoryLayout(data["memory_layout"]), BufferType(data["buffer_type"])
        if data.get("created_with_nd_shard_spec"):
            return cls(place, NdShardSpec.from_plain(data["nd_shard_spec"]))
        return cls(kind, place, ShardSpec.from_plain(data["shard_spec"]) if data.get("shard_spec") else None)

    def __repr__(self) -> str:
        fields = {"memory_layout": self.memory_layout, "buffer_type": self.buffer_type, "shard_spec": self.shard_spec}
        shown = (f"{name}={value!r}" for name, value in (fields | self._given_shards()).items())
        return f"MemoryConfig({', '.join(shown)})"


DRAM_MEMORY_CONFIG = MemoryConfig()
L1_MEMORY_CONFIG = MemoryConfig(buffer_type=BufferType.L1)
L1_HEIGHT_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.HEIGHT_SHARDED, BufferType.L1)
L1_WIDTH_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.WIDTH_SHARDED, BufferType.L1)
L1_BLOCK_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.BLOCK_SHARDED, BufferType.L1)
