"""Where the card puts the result of a convolution or a pool: a matrix with a row for each output pixel."""

from __future__ import annotations

from typing import NamedTuple

from opreg.config import card_limit
from opreg.device import MeshDevice
from opreg.errors import OpError
from opreg.ops.checks import hint
from opreg.ops.convolution.configs import Op2DSliceConfig, SliceType
from opreg.ops.convolution.windows import Window
from opreg.ops.products.division import BLOCK, HEIGHT, WIDTH, rectangle
from opreg.ops.sharding.cores import num_cores_to_corerangeset
from opreg.tensor import (
    BufferType,
    CoreCoord,
    CoreRangeSet,
    MemoryConfig,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)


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
        return round_up(-(-size[0] // down), unit[0]), round_up(-(-size[1] // across), unit[1])

    def memory_config(self, size: tuple[int, int], unit: tuple[int, int]) -> MemoryConfig:
        shard = ShardSpec(self.grid, self.shard_shape(size, unit), self.orientation)
        return MemoryConfig(self.kind, BufferType.L1, shard)


def cores_for(
    kind: TensorMemoryLayout, size: tuple[int, int], unit: tuple[int, int], grid: CoreCoord, transposed: bool = False
) -> Cores:
    """As many cores as can each be given some whole units of a matrix."""
    down, across = -(-size[0] // unit[0]), -(-size[1] // unit[1])
    if kind is BLOCK and transposed:
        return Cores(kind, rectangle(_busy(down, grid.x), _busy(across, grid.y)), ShardOrientation.COL_MAJOR)
    if kind is BLOCK:
        return Cores(kind, rectangle(_busy(across, grid.x), _busy(down, grid.y)))
    if kind not in (HEIGHT, WIDTH):
        raise OpError(f"the shard layout must be HEIGHT_SHARDED, WIDTH_SHARDED or BLOCK_SHARDED, got {kind!r}")
    count = _busy(down if kind is HEIGHT else across, grid.x * grid.y)
    return Cores(kind, num_cores_to_corerangeset(count, grid, row_wise=True))


def _busy(units: int, cores: int) -> int:
    return -(-units // -(-units // cores))


def is_sliced(name: str, config: Op2DSliceConfig | None, source: TensorSpec, window: Window) -> bool | None:
    """Whether a call asks to run in slices through DRAM, or `None` if it leaves that to the card."""
    hint(name, config, Op2DSliceConfig)
    if config is None or config.slice_type is SliceType.L1Full:
        return None if config is None else False
    if source.memory_config != MemoryConfig():
        card_limit(f"{name} slices through DRAM, so input_tensor must be interleaved there, got {source}")
    size = window.output_size[config.slice_type is SliceType.DRAMSliceWidth]
    if not 0 <= config.num_slices <= size:
        card_limit(f"{name} has {config.num_slices} slices, and the output has {size} pixels along that axis")
    return True


def require_l1_small(device: MeshDevice, remedy: str) -> None:
    if not device.memory.allocators[BufferType.L1_SMALL].capacity:
        card_limit(
            "the card keeps this op's tables in L1_SMALL, and the device has none: "
            f"open it with l1_small_size, such as 32768{remedy}"
        )
