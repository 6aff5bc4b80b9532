"""Everything about a tensor but its values."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Iterable
from typing import Any, NoReturn, SupportsIndex, TypeVar

from opreg.errors import ArgumentTypeError, OpError
from opreg.forking import new_lock
from opreg.tensor import nd_shards, paging
from opreg.tensor.cores import CoreRange, CoreRangeSet
from opreg.tensor.dtypes import DataType, Layout
from opreg.tensor.memory_config import (
    BufferType,
    MemoryConfig,
    NdShardSpec,
    ShardDistributionStrategy,
    ShardOrientation,
    ShardShapeAlignment,
    ShardSpec,
    TensorMemoryLayout,
)
from opreg.tensor.packed import held_bytes
from opreg.tensor.shape import DEFAULT_TILE, MAX_RANK, Dims, Shape, Tile, integers
from opreg.trees import register_leaf

T = TypeVar("T")
_RECOMMENDED_ROW_BYTES = 64  # the widest alignment of any memory of any chip


@register_leaf
class TensorSpec:
    """A shape, dtype, layout and memory config.

    Equal specs are one object, so comparing or hashing one costs no more than a pointer does. After the layout come
    a `MemoryConfig`, or its parts as TT-NN takes them, and a `Tile`, in any order or by keyword. `padded_shape` is
    for tensors padded further than their layout needs.
    """

    __slots__ = (
        "__weakref__",
        "dims",
        "dtype",
        "host_bytes",
        "layout",
        "memory_config",
        "num_pages",
        "padded_shape",
        "page_bytes",
        "page_shape",
        "shape",
        "tile",
        "volume",
    )

    shape: Shape
    dims: Dims  # `shape` as a plain tuple
    padded_shape: Shape
    dtype: DataType
    layout: Layout
    memory_config: MemoryConfig
    tile: Tile
    volume: int  # logical elements
    page_shape: tuple[int, int]
    page_bytes: int
    num_pages: int
    host_bytes: int

    def __new__(
        cls,
        shape: Iterable[SupportsIndex],
        dtype: DataType,
        layout: Layout,
        *parts: MemoryConfig | TensorMemoryLayout | ShardSpec | NdShardSpec | BufferType | Tile | None,
        memory_config: MemoryConfig | None = None,
        memory_layout: TensorMemoryLayout = TensorMemoryLayout.INTERLEAVED,
        shard_spec: ShardSpec | None = None,
        nd_shard_spec: NdShardSpec | None = None,
        buffer_type: BufferType = BufferType.DRAM,
        tile: Tile | None = None,
        padded_shape: Iterable[SupportsIndex] | None = None,
    ) -> TensorSpec:
        given: dict[type, object] = {type(part): part for part in parts if part is not None}

        def take(kind: type[T], default: T | None) -> Any:
            return given.pop(kind, default)

        config = take(MemoryConfig, memory_config)
        if config is None:
            fields = take(TensorMemoryLayout, memory_layout), take(BufferType, buffer_type), take(ShardSpec, shard_spec)
            config = MemoryConfig(*fields, nd_shard_spec=take(NdShardSpec, nd_shard_spec))
        tile = take(Tile, tile)
        if given:
            raise ArgumentTypeError(f"TensorSpec takes a memory config or its parts, and a tile, got {parts}")
        padding = None if padded_shape is None else integers(padded_shape, "padded_shape")
        return _spec(integers(shape, "shape"), dtype, layout, config, tile or DEFAULT_TILE, padding)

    def replace(
        self,
        *,
        shape: Iterable[SupportsIndex] | None = None,
        dtype: DataType | None = None,
        layout: Layout | None = None,
        memory_config: MemoryConfig | None = None,
        tile: Tile | None = None,
        padded_shape: Iterable[SupportsIndex] | None = None,
    ) -> TensorSpec:
        """This spec with some fields changed, and the least padding unless told. `None` keeps a field.

        A change of layout goes back to the usual tile.
        """
        if tile is None:
            tile = self.tile if layout in (None, self.layout) else DEFAULT_TILE
        return _spec(
            self.dims if shape is None else integers(shape, "shape"),
            self.dtype if dtype is None else dtype,
            self.layout if layout is None else layout,
            self.memory_config if memory_config is None else memory_config,
            tile,
            None if padded_shape is None else integers(padded_shape, "padded_shape"),
        )

    def sharded(
        self,
        shard_shape: Iterable[int] | NdShardSpec | None = None,
        grid: CoreRangeSet | ShardShapeAlignment | None = None,
        shard_alignment: ShardShapeAlignment = ShardShapeAlignment.RECOMMENDED,
        orientation: ShardOrientation = ShardOrientation.ROW_MAJOR,
        shard_distribution_strategy: ShardDistributionStrategy = ShardDistributionStrategy.ROUND_ROBIN_1D,
        *,
        nd_shard_spec: NdShardSpec | None = None,
    ) -> TensorSpec:
        """This spec in N-d shards: `(shard_shape, grid, ...)` or `(nd_shard_spec, shard_alignment)`."""
        shards = nd_shard_spec or shard_shape
        if isinstance(shards, NdShardSpec) and not isinstance(grid, CoreRangeSet):
            shard_alignment = grid or shard_alignment
        elif isinstance(shards, Iterable) and isinstance(grid, CoreRangeSet):
            shards = NdShardSpec(Shape(shards), grid, orientation, shard_distribution_strategy)
        else:
            raise ArgumentTypeError(f"sharded takes an NdShardSpec, or a shape and a grid, got {shards}, {grid}")
        if shard_alignment is not ShardShapeAlignment.NONE and self.layout is Layout.TILE:
            shards = nd_shards.aligned(shards, self.page_shape)
        elif shard_alignment is ShardShapeAlignment.RECOMMENDED:
            shards = nd_shards.aligned(shards, (_RECOMMENDED_ROW_BYTES * 8 // self.dtype.bits,))
        return self.replace(memory_config=MemoryConfig(self.memory_config.buffer_type, shards))

    def sharded_across_dims(
        self, dims: Iterable[int], grid: CoreRangeSet, orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    ) -> TensorSpec:
        """This spec in shards that are as thin as they can be along `dims`, and whole along the rest."""
        cut = self._axes(dims)
        shape = [1 if axis in cut else size for axis, size in enumerate(self.padded_shape)]
        return self.sharded(shape, grid, orientation=orientation)

    def sharded_across_dims_except(
        self, dims: Iterable[int], grid: CoreRangeSet, orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    ) -> TensorSpec:
        """This spec in shards that are whole along `dims`, and as thin as they can be along the rest."""
        return self.sharded_across_dims(set(range(len(self.padded_shape))) - self._axes(dims), grid, orientation)

    def _axes(self, dims: Iterable[int]) -> set[int]:
        axes, rank = integers(dims, "dims"), len(self.padded_shape)
        if not all(-rank <= axis < rank for axis in axes):
            raise OpError(f"dims is {list(axes)}, and the dimensions are from {-rank} to {rank - 1}")
        return {axis % rank for axis in axes}

    def height_sharded(
        self, grid: CoreRangeSet, orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    ) -> TensorSpec:
        """This spec with its rows spread evenly over `grid`."""
        shape = self._even_shard(TensorMemoryLayout.HEIGHT_SHARDED, grid, orientation)
        return self.sharded(shape, grid, ShardShapeAlignment.REQUIRED, orientation)

    def width_sharded(
        self, grid: CoreRangeSet, orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    ) -> TensorSpec:
        """This spec with its columns spread evenly over `grid`."""
        shape = self._even_shard(TensorMemoryLayout.WIDTH_SHARDED, grid, orientation)
        return self.sharded(shape, grid, ShardShapeAlignment.REQUIRED, orientation)

    def block_sharded(
        self, grid: CoreRange | CoreRangeSet, orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    ) -> TensorSpec:
        """This spec in even blocks over one rectangle of cores. A row of a block is a multiple of 64 bytes."""
        cores = CoreRangeSet([grid]) if isinstance(grid, CoreRange) else grid
        if cores.size() != 1:
            raise OpError(f"block sharding needs a grid of one rectangle, got {cores.size()} ranges")
        shape = self._even_shard(TensorMemoryLayout.BLOCK_SHARDED, cores, orientation)
        return self.sharded(NdShardSpec(Shape(shape), cores, orientation, ShardDistributionStrategy.GRID_2D))

    def _even_shard(self, kind: TensorMemoryLayout, grid: CoreRangeSet, order: ShardOrientation) -> list[int]:
        return paging.even_shards(self.padded_shape, (1, 1), kind, grid, order).shape

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a TensorSpec is immutable; use replace()")

    def __reduce__(self) -> tuple[Any, ...]:
        return _spec, (self.dims, self.dtype, self.layout, self.memory_config, self.tile, tuple(self.padded_shape))

    def __str__(self) -> str:
        config = self.memory_config
        words = [str(list(self.dims)), self.dtype.label, self.layout.name, config.buffer_type.name]
        if config.is_sharded() and config.shard_spec:
            words += [config.memory_layout.name, str(config.shard_spec.shape)]
        elif config.is_sharded() and config.nd_shard_spec:
            words += [config.memory_layout.name, str(list(config.nd_shard_spec.shard_shape))]
        return " ".join(words)

    def __repr__(self) -> str:
        return f"TensorSpec({self})"


_interned: weakref.WeakValueDictionary[tuple[object, ...], TensorSpec] = weakref.WeakValueDictionary()
_interning = new_lock()


@functools.lru_cache(maxsize=4096)
def _spec(
    dims: Dims, dtype: DataType, layout: Layout, config: MemoryConfig, tile: Tile, padding: Dims | None
) -> TensorSpec:
    fields = {"dtype": dtype, "layout": layout, "memory_config": config, "tile": tile}
    for (name, value), kind in zip(fields.items(), (DataType, Layout, MemoryConfig, Tile), strict=True):
        if not isinstance(value, kind) or value is DataType.INVALID or value is Layout.INVALID:
            raise ArgumentTypeError(f"{name} must be a ttnn.{kind.__name__}, got {value!r}")
    if len(dims) > MAX_RANK or min(dims, default=0) < 0:
        raise OpError(f"a shape has at most {MAX_RANK} dimensions and none is negative, got {list(dims)}")
    if dtype.is_block_float and layout is not Layout.TILE:
        raise OpError(f"dtype {dtype.label} needs TILE layout, got {layout.name}")
    padded = paging.padded(dims if padding is None else padding, layout, tile, config)
    if len(padded) < len(dims) or any(have < need for have, need in zip(padded[::-1], dims[::-1], strict=False)):
        raise OpError(f"padded shape {list(padded)} is smaller than shape {list(dims)}")
    height, width = paging.flattened(padded)
    if config.created_with_nd_shard_spec and config.nd_shard_spec:
        nd_shards.check(config.nd_shard_spec, layout, tile)
    elif config.is_sharded():
        paging.check_shards(height, width, layout, tile, config)
    fields["memory_config"] = config = nd_shards.in_both_forms(padded, config)
    page = paging.page_shape(width, layout, tile, config)
    derived = {
        "dims": dims,
        "shape": Shape(dims),
        "padded_shape": Shape(padded),
        "volume": math.prod(dims),
        "host_bytes": held_bytes(dims, dtype),
        "page_shape": page,
        "page_bytes": tile.get_tile_size(dtype) if layout is Layout.TILE else page[1] * dtype.bits // 8,
        "num_pages": height * width // (page[0] * page[1]) if width else 0,
    }
    spec = object.__new__(TensorSpec)
    for name, value in (fields | derived).items():
        object.__setattr__(spec, name, value)
    with _interning:
        return _interned.setdefault((dims, padded, *fields.values()), spec)
