"""Sizing circular buffers."""

from __future__ import annotations

from opreg.api import Card
from opreg.device.chips import L1_ALIGNMENT
from opreg.tensor import TILE_SIZE, BufferType, DataType, TensorSpec
from opreg.tensor.shape import DEFAULT_TILE


def tile_bytes(of: TensorSpec | DataType) -> int:
    """The size of one of a tensor's tiles, or of a 32×32 tile of a dtype."""
    return DEFAULT_TILE.get_tile_size(of) if isinstance(of, DataType) else of.tile.get_tile_size(of.dtype)


def register_tiles(fp32_dest_acc_en: object, dst_full_sync_en: bool = False) -> int:
    """How many tiles a kernel may hold in the destination registers."""
    return (4 if fp32_dest_acc_en else 8) * (1 + dst_full_sync_en)


def element_bytes(spec: TensorSpec) -> int:
    """A block float counts as one byte."""
    return max(tile_bytes(spec.dtype) // TILE_SIZE**2, 1)


def alignment(card: Card, spec: TensorSpec) -> int:
    """What the addresses of a tensor's pages are multiples of."""
    return card.chip.dram_alignment if spec.memory_config.buffer_type is BufferType.DRAM else L1_ALIGNMENT


BFLOAT16_TILE, FLOAT32_TILE = tile_bytes(DataType.BFLOAT16), tile_bytes(DataType.FLOAT32)


def l1_room(card: Card) -> int:
    """The L1 that TT-NN reckons is free. While no tensor is in L1, it counts L1_SMALL too."""
    return free + card.l1_small if (free := card.free_l1) == card.l1 else free
