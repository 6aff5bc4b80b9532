"""How the result of a convolution or a pool is shared among cores. It is a matrix with a row for each output pixel."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from opreg.errors import OpError
from opreg.ops.rules.cores import largest_divisor, num_cores_to_corerangeset
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH
from opreg.tensor import (
    TILE_SIZE,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    paging,
)
from opreg.tensor.cores import rectangle

TILE = TILE_SIZE, TILE_SIZE


def tiles(size: int) -> int:
    return ceil_div(size, TILE_SIZE)


class Cores(NamedTuple):
    """The cores that share a matrix."""

    kind: TensorMemoryLayout
    grid: CoreRangeSet
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR

    @staticmethod
    def holding(spec: TensorSpec) -> Cores | None:
        """The cores that a tensor is sharded over, if it is in L1."""
        config = spec.memory_config
        if not config.is_sharded() or config.shard_spec is None or config.buffer_type is BufferType.DRAM:
            return None
        return Cores.of(config)

    @staticmethod
    def of(config: MemoryConfig) -> Cores:
        assert config.shard_spec
        return Cores(config.memory_layout, config.shard_spec.grid, config.shard_spec.orientation)

    def cuts(self) -> tuple[int, int]:
        """Into how many parts the height and the width are cut."""
        return paging.cuts(*self)

    def shard_shape(self, size: tuple[int, int], unit: tuple[int, int]) -> tuple[int, int]:
        shards = paging.even_shards(size, unit, *self)
        return shards.height, shards.width

    def memory_config(self, size: tuple[int, int], unit: tuple[int, int], trimmed: bool = False) -> MemoryConfig:
        """Even shards of whole units. If `trimmed`, cores that are left without rows are dropped, as by a matmul."""
        shape, grid = self.shard_shape(size, unit), self.grid
        rows, (across, down) = ceil_div(size[0], shape[0]), grid.bounding_box().grid_size()
        if trimmed and rows < self.cuts()[0]:
            if self.kind is HEIGHT:
                grid = num_cores_to_corerangeset(rows, CoreCoord(across, down), row_wise=True)
            elif self.orientation is ShardOrientation.ROW_MAJOR:
                grid = rectangle(across, rows)
            else:
                grid = rectangle(rows, down)
        return MemoryConfig(self.kind, BufferType.L1, ShardSpec(grid, shape, self.orientation))


@functools.lru_cache(maxsize=1024)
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
    """How many of `cores` get any work, when each in turn takes its full share of `units`."""
    return ceil_div(units, ceil_div(units, cores))
