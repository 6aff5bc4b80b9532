"""What a compute config means for the buffers of softmax and the norms."""

from __future__ import annotations

from typing import NamedTuple

from opreg.api import card_warning
from opreg.ops.rules.buffers import BFLOAT16_TILE, FLOAT32_TILE, register_tiles, tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import TILE_SIZE, TensorSpec, ceil_div


class Engine(NamedTuple):
    """How a core computes."""

    is_float32: bool
    is_full_sync: bool = False

    @staticmethod
    def of(config: DeviceComputeKernelConfig | None, *, float32: bool = False) -> Engine:
        """`float32` is the op's choice when it has no config."""
        return Engine(config.fp32_dest_acc_en, config.dst_full_sync_en) if config else Engine(float32)

    @property
    def tile(self) -> int:
        """The bytes of a tile of intermediate results."""
        return FLOAT32_TILE if self.is_float32 else BFLOAT16_TILE

    @property
    def block(self) -> int:
        """The tiles that half of the destination registers hold. The other half is being emptied meanwhile."""
        return register_tiles(self.is_float32)

    @property
    def registers(self) -> int:
        """The most tiles that it can work on at once."""
        return self.block * (1 + self.is_full_sync)

    def check_subblock(self, subblock_w: int, block_w: int, outcome: str) -> None:
        if subblock_w > self.registers:
            fitting = max(each for each in range(1, self.registers + 1) if not block_w % each)
            card_warning(
                f"program_config has subblock_w {subblock_w}, and the destination registers hold {self.registers} "
                f"tiles{' with fp32_dest_acc_en' * self.is_float32}, so the card {outcome}; {fitting} would fit"
            )


def tile_of(spec: TensorSpec | None) -> int:
    """The bytes of a tile of an operand, or 0 if it is absent."""
    return tile_bytes(spec.dtype) if spec else 0


def scaler_tile(x: TensorSpec) -> int:
    """The bytes of the tile of factors by which a reduction of `x` multiplies."""
    return max(tile_of(x), BFLOAT16_TILE)


def tiles_across(spec: TensorSpec) -> int:
    return ceil_div((1, *spec.padded_shape)[-1], TILE_SIZE)
