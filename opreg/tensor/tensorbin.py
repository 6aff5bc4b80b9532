"""The header of a `.tensorbin` file: FlatBuffers tables, whose fields are known by their slots."""

from __future__ import annotations

import itertools
import math
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import flatbuffers
from flatbuffers.number_types import BoolFlags, Int32Flags, Uint8Flags, Uint16Flags, Uint32Flags, Uint64Flags

from opreg.config import MAX_DEVICES
from opreg.errors import OpError
from opreg.tensor.cores import CoreCoord, CoreRange, CoreRangeSet
from opreg.tensor.dtypes import DataType, Layout
from opreg.tensor.memory_config import (
    BufferType,
    MemoryConfig,
    NdShardSpec,
    ShardDistributionStrategy,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
)
from opreg.tensor.shape import MAX_RANK, Shape, Tile, round_up
from opreg.tensor.spec import TensorSpec
from opreg.tensor.topology import (
    MeshCoordinate,
    MeshShape,
    PlacementReplicate,
    PlacementShard,
    Spread,
    TensorTopology,
)

_ROWS, _TILES = 1, 2  # the types of the page union
_INLINE = 1  # the only type of the shard union
_MAX_CORES = 1024  # far more than a chip has; a range set lists its cores as it checks itself


class Header(NamedTuple):
    spec: TensorSpec
    spread: Spread
    extents: Sequence[tuple[int, int]]  # each shard's offset from the header's end and size, in the order of its spread


def write_header(header: Header) -> bytes:
    writer, (spec, spread, extents) = _Writer(), header
    topology = spread.topology
    placements = [
        writer.table((Uint8Flags, isinstance(each, PlacementShard)), (Int32Flags, getattr(each, "dim", -1)))
        for each in topology.placements()
    ]
    root = writer.table(
        writer.table(writer.numbers(spec.dims), _write_layout(writer, spec)),
        writer.index(spread.mesh_shape),
        writer.tables([writer.shard(coord, *extent) for coord, extent in zip(spread.coords, extents, strict=True)]),
        writer.table(
            writer.index(topology.distribution_shape()),
            writer.tables(placements),
            writer.tables([writer.index(coord) for coord in topology.mesh_coords()]),
        ),
    )
    writer.builder.Finish(root)
    data = bytes(writer.builder.Output())
    return data.ljust(round_up(len(data), 8), b"\0")


def _write_layout(writer: _Writer, spec: TensorSpec) -> int:
    tile, config, shards, nd_shards = spec.tile, spec.memory_config, None, None
    if spec.layout is Layout.TILE:
        sides = writer.table((Uint32Flags, tile.height), (Uint32Flags, tile.width), (BoolFlags, tile.transposed))
        kind, page = _TILES, writer.table(sides)
    else:
        kind, page = _ROWS, writer.table()
    if flat := config.shard_spec:
        sizes = (Uint32Flags, flat.height), (Uint32Flags, flat.width)
        shards = writer.table(writer.grid(flat.grid), *sizes, (Uint8Flags, flat.orientation.value))
    if nd := config.nd_shard_spec:
        order = (Uint8Flags, nd.orientation.value), (Uint8Flags, nd.shard_distribution_strategy.value)
        nd_shards = writer.table(writer.numbers(nd.shard_shape), writer.grid(nd.grid), *order)
    place = (Uint16Flags, config.memory_layout.value), (Uint16Flags, config.buffer_type.value)
    memory = writer.table(*place, shards, nd_shards, (BoolFlags, config.created_with_nd_shard_spec))
    alignment = writer.numbers(_alignment(spec))
    return writer.table((Uint8Flags, spec.dtype.value), (Uint8Flags, kind), page, memory, alignment)


def _alignment(spec: TensorSpec) -> Sequence[int]:
    """What pads the shape: a multiple for the width, and one for the rows from each other dimension inwards."""
    if spec is not spec.replace():
        *rows, width = (max(size, 1) for size in spec.padded_shape)
        return [*list(itertools.accumulate(rows[::-1], operator.mul))[::-1], width]
    if spec.layout is Layout.TILE:
        return spec.tile.tile_shape
    return [spec.page_shape[1] if spec.memory_config.is_sharded() else 1]


def _padded(dims: Sequence[int], alignment: Sequence[int]) -> list[int]:
    if 0 in alignment:
        raise OpError(f"its alignment is {list(alignment)}")
    padded = list(Shape(dims).to_rank(max(len(dims), len(alignment))))
    for back, multiple in enumerate(alignment[::-1], 1):
        inner = math.prod(padded[len(padded) - back + 1 : -1])
        padded[-back] = round_up(padded[-back], multiple // math.gcd(multiple, inner))
    return padded


def read_header(data: bytes) -> Header:
    """Raise `OpError` unless `data` is a whole header that makes sense. The work is bounded whatever it claims."""
    try:
        root = _Reader(data, struct.unpack_from("<I", data)[0])
        spec = _read_spec(root.table(0))
        mesh = MeshShape(root.table(1).numbers(0))
        shards = sorted((MeshCoordinate(each.table(2).numbers(0)), each.extent()) for each in root.tables(2))
        coords = tuple(coord for coord, _ in shards)
        if not 1 <= mesh.mesh_size() <= MAX_DEVICES:
            raise OpError(f"its mesh has shape {list(mesh)}, and a mesh has 1 to {MAX_DEVICES} devices")
        if not coords or len(set(coords)) < len(coords) or not all(map(mesh.contains, coords)):
            raise OpError(f"its shards are at {[tuple(coord) for coord in coords]} in a mesh of shape {list(mesh)}")
        spread = Spread.along_line(mesh, coords, PlacementShard(0))
        if root.has(3):
            spread = Spread(mesh, coords, _read_topology(root.table(3)))
    except (struct.error, TypeError, IndexError):  # how flatbuffers reports an offset that leads outside the data
        raise OpError("its header is damaged, or is not a tensor's") from None
    except ValueError as error:
        raise OpError(f"in its header, {error}") from None
    return Header(spec, spread, [extent for _, extent in shards])


def _read_spec(table: _Reader) -> TensorSpec:
    dims, layout = table.numbers(0), table.table(1)
    kind, tile = layout.scalar(1, Uint8Flags), None
    if kind == _TILES:
        sides = layout.table(2).table(0)
        tile = Tile([sides.scalar(0, Uint32Flags), sides.scalar(1, Uint32Flags)], bool(sides.scalar(2, Uint8Flags)))
    elif kind != _ROWS:
        raise OpError(f"its page type is {kind}, which is neither rows nor tiles")
    return TensorSpec(
        dims,
        DataType(layout.scalar(0, Uint8Flags)),
        Layout.ROW_MAJOR if tile is None else Layout.TILE,
        memory_config=_read_memory_config(layout.table(3)),
        tile=tile,
        padded_shape=_padded(dims, layout.numbers(4)),
    )


def _read_memory_config(table: _Reader) -> MemoryConfig:
    kind, place = TensorMemoryLayout(table.scalar(0, Uint16Flags)), BufferType(table.scalar(1, Uint16Flags))
    if table.has(3) and (table.scalar(4, Uint8Flags) or not table.has(2)):
        nd = table.table(3)
        order = ShardOrientation(nd.scalar(2, Uint8Flags)), ShardDistributionStrategy(nd.scalar(3, Uint8Flags))
        return MemoryConfig(place, NdShardSpec(Shape(nd.numbers(0)), nd.table(1).grid(), *order))
    if not table.has(2):
        return MemoryConfig(kind, place)
    flat = table.table(2)
    sides, orientation = (flat.scalar(1, Uint32Flags), flat.scalar(2, Uint32Flags)), flat.scalar(3, Uint8Flags)
    return MemoryConfig(kind, place, ShardSpec(flat.table(0).grid(), sides, ShardOrientation(orientation)))


def _read_topology(table: _Reader) -> TensorTopology:
    placements = [
        PlacementShard(each.scalar(1, Int32Flags)) if each.scalar(0, Uint8Flags) else PlacementReplicate()
        for each in table.tables(1)
    ]
    coords = [MeshCoordinate(each.numbers(0)) for each in table.tables(2)]
    return TensorTopology(MeshShape(table.table(0).numbers(0)), placements, coords)


class _Writer:
    """Builds tables from the leaves up. Each method returns the offset of what it wrote."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder(1024)

    def table(self, *fields: int | tuple[Any, int] | None) -> int:
        """Each field is an offset, a number with its type, or absent."""
        self.builder.StartObject(len(fields))
        for slot, field in enumerate(fields):
            if isinstance(field, tuple):
                self.builder.PrependSlot(field[0], slot, field[1], 0)
            elif field is not None:
                self.builder.PrependUOffsetTRelativeSlot(slot, field, 0)
        return int(self.builder.EndObject())

    def _vector(self, items: Sequence[int], prepend: Any) -> int:
        self.builder.StartVector(4, len(items), 4)
        for item in items[::-1]:
            prepend(item)
        return int(self.builder.EndVector())

    def numbers(self, values: Sequence[int]) -> int:
        return self._vector(values, self.builder.PrependUint32)

    def tables(self, offsets: Sequence[int]) -> int:
        return self._vector(offsets, self.builder.PrependUOffsetTRelative)

    def index(self, values: Sequence[int]) -> int:
        """A mesh shape or coordinate."""
        return self.table(self.numbers(values))

    def grid(self, cores: CoreRangeSet) -> int:
        ranges = [
            self.table(*(self.table((Int32Flags, x), (Int32Flags, y)) for x, y in (each.start, each.end)))
            for each in cores.ranges()
        ]
        return self.table(self.tables(ranges))

    def shard(self, coord: MeshCoordinate, offset: int, size: int) -> int:
        self.builder.Prep(8, 16)
        self.builder.PrependUint64(size)
        self.builder.PrependUint64(offset)
        extent = self.builder.Offset()
        return self.table((Uint8Flags, _INLINE), extent, self.index(coord))


class _Reader:
    """One table of a header that may be damaged."""

    def __init__(self, data: bytes, position: int) -> None:
        self._table = flatbuffers.table.Table(data, position)

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def has(self, slot: int) -> bool:
        return self._offset(slot) != 0

    def scalar(self, slot: int, kind: Any) -> int:
        return int(self._table.GetSlot(4 + 2 * slot, 0, kind))

    def _target(self, slot: int) -> int:
        if not self.has(slot):
            raise ValueError("a required field is missing")
        return int(self._table.Indirect(self._table.Pos + self._offset(slot)))

    def table(self, slot: int) -> _Reader:
        return _Reader(self._table.Bytes, self._target(slot))

    def _items(self, slot: int, limit: int) -> range:
        start = self._target(slot)
        count = self._table.Get(Uint32Flags, start)
        if count > limit:
            raise ValueError(f"a list claims {count:,} items where {limit} is the most")
        return range(start + 4, start + 4 + 4 * count, 4)

    def numbers(self, slot: int) -> list[int]:
        return [self._table.Get(Uint32Flags, position) for position in self._items(slot, MAX_RANK)]

    def tables(self, slot: int, limit: int = MAX_DEVICES) -> list[_Reader]:
        return [_Reader(self._table.Bytes, self._table.Indirect(position)) for position in self._items(slot, limit)]

    def core(self) -> CoreCoord:
        return CoreCoord(self.scalar(0, Int32Flags), self.scalar(1, Int32Flags))

    def grid(self) -> CoreRangeSet:
        ranges = [CoreRange(each.table(0).core(), each.table(1).core()) for each in self.tables(0, 256)]
        if not 1 <= sum(math.prod(each.grid_size()) for each in ranges) <= _MAX_CORES:
            raise OpError(f"its shard grid must have 1 to {_MAX_CORES} cores")
        return CoreRangeSet(ranges)

    def extent(self) -> tuple[int, int]:
        if self.scalar(0, Uint8Flags) != _INLINE:
            raise ValueError("a shard's bytes are not in the file")
        position = self._target(1)
        return self._table.Get(Uint64Flags, position), self._table.Get(Uint64Flags, position + 8)
