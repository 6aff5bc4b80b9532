"""The card's softmax programs, and its choice among them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from opreg.api import Card, CardTensor, Run, card_warning
from opreg.ops.normalization.configs import SoftmaxShardedMultiCoreProgramConfig
from opreg.ops.normalization.engine import Engine, scaler_tile, tile_of, tiles_across
from opreg.ops.programs import elementwise, tiling
from opreg.ops.rules import placement
from opreg.ops.rules.buffers import BFLOAT16_TILE
from opreg.tensor import TILE_SIZE, Layout, TensorSpec

_NAME = "SoftmaxDeviceOperation"
_STREAMED = 80  # the most tiles of a row that a core holds, if it cannot hold them all
_SMALL_L1 = 512 * 1024  # the address below which whole lines must end, or else they are streamed


class Softmax(NamedTuple):
    """A softmax, as the card sees it."""

    out: TensorSpec | None  # `None` in place
    engine: Engine
    stable: bool
    axis: int = -1  # from the end
    blocks: SoftmaxShardedMultiCoreProgramConfig | None = None
    mask_rows: int = 1  # of tiles, that a core buffers if the input is sharded
    is_general: bool = False  # whether it needs the programs that take any dimension

    def steps(self, card: Card, x: CardTensor, mask: CardTensor | None = None) -> CardTensor:
        if not x.spec.volume:
            return card.allocate(self.out) if self.out else elementwise.unary(card, x, x, config="fill")
        if self.out:
            x, mask = _tiled(card, x), mask and _tiled(card, mask)
        added = mask.spec if mask else None
        if self.is_general:
            held, buffers = self._lines(card, x.spec)
            run = Run("reduce", _NAME, buffers, config=(held, self.axis))
        elif self.blocks:
            advice = "They hold a few rows of block_w tiles, so only shorter rows or more free L1 will help."
            buffers = self._shards(x.spec, added, held := self.blocks.block_w)
            run = Run("reduce", _NAME, buffers, advice=advice, config=(held, self.engine, repr(self.blocks)))
        else:
            advice = "They grow with the last dimension, and are smaller without numeric_stable or fp32_dest_acc_en."
            held, buffers = self._rows(card, x.spec, added)
            run = Run("reduce", _NAME, buffers, advice=advice, config=(held, self.engine))
        return card.run(run, [x, mask], self.out or x)

    def _rows(self, card: Card, x: TensorSpec, mask: TensorSpec | None) -> tuple[int, dict[str, int]]:
        """A core holds whole rows, unless they would take nine tenths of L1, however much of it is free.

        The buffers are those of TT-NN 0.71. The count of tiles, which decides values, is that of 0.80, where a row with
        no mask or padding needs no "masked input" and so stays whole for longer.
        """
        width, work, stable, masked = tiles_across(x), self.engine.tile, self.stable, mask is not None
        block = next(each for each in (8, 6, 4, 3, 2, 1) if each <= self.engine.block and not width % each)

        def buffers(held: int, streams: bool) -> dict[str, int]:
            return {
                "input": (held if stable or streams else 2 * block) * tile_of(x),
                "output": 2 * block * tile_of(x),
                "sums": (4 if streams else 1) * work,
                "scalers": scaler_tile(x) + work,
                "exponentials": held * work,
                "scaled input": masked * (held if streams else held + block) * work,
                "scale": masked * BFLOAT16_TILE,
                "mask": width * tile_of(mask),
                "padding mask": tile_of(mask) or BFLOAT16_TILE,
                "maximum": stable * work,
                "masked input": (stable or streams) * held * work,
            }

        whole = buffers(width, False)
        single_tiles = ("sums", "scalers", "padding mask", "maximum")  # the card takes these for five tiles
        excess = 5 * work + sum(whole[name] for name in whole.keys() - single_tiles) - 0.9 * card.chip.l1_size
        if excess <= 0:
            return width, whole
        if not self.out:
            card_warning(f"rows of {x.dims[-1]:,} are too long for the card's softmax in place; use one that is not")
        held = _STREAMED // block * block
        spare = 0 if masked or x.dims[-1] % TILE_SIZE else whole["masked input"]
        return width if excess <= spare else held, buffers(held, True)

    def _shards(self, x: TensorSpec, mask: TensorSpec | None, width: int) -> dict[str, int]:
        work, masked = self.engine.tile, mask is not None
        return {
            "scalers": scaler_tile(x) + work,
            "scaled input": masked * width * work,
            "scale": masked * BFLOAT16_TILE,
            "mask": 0 if mask and mask.memory_config.is_sharded() else self.mask_rows * width * tile_of(mask),
            "exponentials": width * work,
            "sums": work,
            "maximum": self.stable * work,
            "masked input": self.stable * width * work,
        }

    def _lines(self, card: Card, x: TensorSpec) -> tuple[int, dict[str, int]]:
        """Along any dimension. A core holds a whole row or column of tiles if that is short."""
        tile, work, scaler = tile_of(x), self.engine.tile, scaler_tile(x)
        if self.axis < -2:
            work = work if self.engine.is_float32 else tile
            return 1, {"input": 2 * tile, "output": 2 * tile, "exponentials": 4 * work, "maximum": tile, "sums": work}

        def buffers(held: int, shifted: int) -> dict[str, int]:
            return {
                "input": held * tile,
                "mask and scalers": 3 * scaler,
                "output": held * tile,
                "exponentials": held * work,
                "sums and maximum": 3 * work,
                "input less maximum": shifted * work,
            }

        length = x.padded_shape[self.axis] // TILE_SIZE
        whole, bottom = buffers(length, length), card.chip.l1_size - card.chip.l1_allocatable
        return (length, whole) if bottom + sum(whole.values()) - scaler <= _SMALL_L1 else (1, buffers(2, 1))


def tiles_held(runs: Sequence[Run]) -> int:
    """How many tiles of a line the softmax program takes at a time."""
    config: Any = next(run.config for run in runs if run.name == _NAME)
    return int(config[0])


def _tiled(card: Card, x: CardTensor) -> CardTensor:
    if x.spec.layout is Layout.TILE:
        return x
    return tiling.tilize(card, x, placement.output_spec(x.spec, layout=Layout.TILE), pads=True)
