"""Where the card puts the result of a convolution or a pool: a matrix with a row for each output pixel."""

from __future__ import annotations

import math
from typing import NamedTuple

from opreg.api import card_limit
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.convolution.configs import Op2DSliceConfig, SliceType
from opreg.ops.convolution.windows import Window
from opreg.ops.rules.checks import hint
from opreg.ops.rules.cores import largest_divisor, num_cores_to_corerangeset
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    DataType,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    Tile,
    ceil_div,
    round_up,
)
from opreg.tensor.cores import rectangle

TILE = TILE_SIZE, TILE_SIZE


def tiles(size: int) -> int:
    return ceil_div(size, TILE_SIZE)


def tile_bytes(dtype: DataType) -> int:
    return Tile(TILE).get_tile_size(dtype)


class Room(NamedTuple):
    """What a device offers an op: its cores, and the bytes of L1 on each."""

    grid: CoreCoord
    l1: int

    @staticmethod
    def of(device: MeshDevice) -> Room:
        return Room(device.chip.grid, device.memory.allocators[BufferType.L1].capacity)


class Cores(NamedTuple):
    """The cores that share a matrix."""

    kind: TensorMemoryLayout
    grid: CoreRangeSet
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR

    @staticmethod
    def holding(spec: TensorSpec) -> Cores | None:
        config = spec.memory_config
        if not config.is_sharded() or config.shard_spec is None or config.buffer_type is BufferType.DRAM:
            return None
        return Cores(config.memory_layout, config.shard_spec.grid, config.shard_spec.orientation)

    def cuts(self) -> tuple[int, int]:
        """Into how many parts the height and the width are cut."""
        if self.kind is not BLOCK:
            return (self.grid.num_cores(), 1) if self.kind is HEIGHT else (1, self.grid.num_cores())
        x, y = self.grid.bounding_box().grid_size()
        return (y, x) if self.orientation is ShardOrientation.ROW_MAJOR else (x, y)

    def shard_shape(self, size: tuple[int, int], unit: tuple[int, int]) -> tuple[int, int]:
        down, across = self.cuts()
        return round_up(ceil_div(size[0], down), unit[0]), round_up(ceil_div(size[1], across), unit[1])

    def memory_config(self, size: tuple[int, int], unit: tuple[int, int], trimmed: bool = False) -> MemoryConfig:
        """Even shards of whole units. If `trimmed`, cores that are left without rows are dropped, as by a matmul."""
        shape, grid = self.shard_shape(size, unit), self.grid
        rows, (across, down) = ceil_div(size[0], shape[0]), grid.bounding_box().grid_size()
        if trimmed and rows < self.cuts()[0]:
            if self.kind is HEIGHT:
                grid = num_cores_to_corerangeset(rows, CoreCoord(across, down), row_wise=True)
            else:
                grid = (
                    rectangle(across, rows) if self.orientation is ShardOrientation.ROW_MAJOR else rectangle(rows, down)
                )
        return MemoryConfig(self.kind, BufferType.L1, ShardSpec(grid, shape, self.orientation))


def cores_for(
    kind: TensorMemoryLayout,
    size: tuple[int, int],
    unit: tuple[int, int],
    grid: CoreCoord,
    transposed: bool = False,
    evenly: int | None = None,
) -> Cores:
    """As many cores as can each be given some whole units of a matrix.

    With `evenly`, the width is cut only into equal parts, and their count divides that number as well.
    """
    down, across = ceil_div(size[0], unit[0]), ceil_div(size[1], unit[1])

    def columns(most: int) -> int:
        return _busy(across, most) if evenly is None else largest_divisor(math.gcd(across, evenly), most)

    if kind is BLOCK and transposed:
        return Cores(kind, rectangle(_busy(down, grid.x), columns(grid.y)), ShardOrientation.COL_MAJOR)
    if kind is BLOCK:
        return Cores(kind, rectangle(columns(grid.x), _busy(down, grid.y)))
    if kind not in (HEIGHT, WIDTH):
        raise OpError(f"the shard layout must be HEIGHT_SHARDED, WIDTH_SHARDED or BLOCK_SHARDED, got {kind!r}")
    count = _busy(down, grid.x * grid.y) if kind is HEIGHT else columns(grid.x * grid.y)
    return Cores(kind, num_cores_to_corerangeset(count, grid, row_wise=True))


def _busy(units: int, cores: int) -> int:
    return ceil_div(units, ceil_div(units, cores))


def slices_of(name: str, config: Op2DSliceConfig | None) -> tuple[SliceType, int] | None:
    """A slice config as it is at the call."""
    hint(name, config, Op2DSliceConfig)
    return None if config is None else (config.slice_type, config.num_slices)


def check_slices(name: str, slices: tuple[SliceType, int], window: Window) -> None:
    size = window.output_size[slices[0] is SliceType.DRAMSliceWidth]
    if not 0 <= slices[1] <= size:
        card_limit(f"{name} has {slices[1]} slices, and the output has {size} pixels along that axis")


def require_l1_small(device: MeshDevice, remedy: str) -> None:
    if not device.memory.allocators[BufferType.L1_SMALL].capacity:
        card_limit(
            "the card keeps this op's tables in L1_SMALL, and the device has none: "
            f"open it with l1_small_size, such as 32768{remedy}"
        )
