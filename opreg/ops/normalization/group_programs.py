"""The card's programs for group norm, and what they ask of their grid."""

from __future__ import annotations

from typing import NamedTuple

from opreg.api import Card, Run, card_warning
from opreg.ops.normalization.engine import tile_of
from opreg.ops.normalization.preparation import (
    dram_group_norm_rows,
    dram_group_norm_virtual_columns,
    even_dram_grid,
    find_max_tile_span,
)
from opreg.ops.programs.memory import in_dram
from opreg.ops.rules.buffers import BFLOAT16_TILE
from opreg.tensor import TILE_SIZE, CoreGrid, DataType, Layout, ShardSpec, TensorSpec, ceil_div, round_up

_NAME = "GroupNormDeviceOperation"
_BLOCK_ELEMENTS, _MOST_BLOCKS = 256 * 256, 256  # what the card aims for when it chooses `num_out_blocks`
_WELFORD_GROUPS = 16  # on a core
_SLOT = 16  # the bytes in which a core sends its sum of one block


class GroupCut(NamedTuple):
    """A program's `config`: the part of an image that a core has."""

    welford: bool
    height: int  # in pixels
    width: int  # in channels
    block: int = 0  # the pixels that it reads at a time, unless it has a shard


class GroupNorm(NamedTuple):
    """A group norm, as the card sees it."""

    x: TensorSpec
    out: TensorSpec
    groups: int
    welford: bool
    weight: TensorSpec | None
    bias: TensorSpec | None
    input_mask: TensorSpec | None
    negative_mask: TensorSpec | None

    @property
    def mask(self) -> TensorSpec:
        """The card makes one for a call that has none."""
        channels = self.x.padded_shape[3]
        shape = 1, self.groups, TILE_SIZE, find_max_tile_span(channels, ceil_div(channels, self.groups)) * TILE_SIZE
        return self.input_mask or TensorSpec(shape, DataType.BFLOAT16, Layout.TILE)

    def sharded(self, shard: ShardSpec) -> Run:
        pixels = self.x.padded_shape[2]
        width, span, groups = self._columns(shard.width)
        height, untilizes = ceil_div(shard.height, TILE_SIZE), self.out.layout is Layout.ROW_MAJOR
        image, tile, welford = min(height, ceil_div(pixels, TILE_SIZE)), BFLOAT16_TILE, self.welford
        buffers = {
            "input": height * width * tile,
            "output": (untilizes and not self.negative_mask) * height * width * tile,
            "scalers and epsilon": (4 if welford else 3) * tile,
            "weight": width * tile_of(self.weight),
            "bias": width * tile_of(self.bias),
            "mask": (groups if welford else 2) * span * tile_of(self.mask),
            "negative mask": 2 * span * tile_of(self.negative_mask),
            "repacked rows": bool(shard.width % TILE_SIZE) * 2 * width * tile,
            "group": (1 if welford else image * span) * tile,
            "statistics": (3 * groups + 3 if welford else 5) * tile,
        }
        advice = "They hold copies of a core's shard: use more cores, or an interleaved input with num_out_blocks."
        advice += " A negative_mask saves one copy." * (buffers["output"] > 0 and self.x.layout is Layout.ROW_MAJOR)
        cut = GroupCut(welford, shard.height, shard.width)
        return Run("reduce", _NAME, buffers, cores=shard.grid, advice=advice, config=cut, approximate=True)

    def interleaved(self, card: Card, grid: CoreGrid | None, blocks: int | None) -> Run:
        """Each core takes its part of a group in `blocks` pieces. With no grid, the card chooses both."""
        (batch, _, pixels, channels), welford, tile = self.x.padded_shape, self.welford, BFLOAT16_TILE
        chip = card.chip
        channels, image = round_up(channels, TILE_SIZE), ceil_div(pixels, TILE_SIZE)
        blocks = (1 if grid else -1) if blocks is None else blocks
        grid = grid or even_dram_grid(chip.grid, channels, self.groups, batch * image * TILE_SIZE, batch)
        columns = dram_group_norm_virtual_columns(grid, channels, self.groups)
        rows = dram_group_norm_rows(grid, channels, self.groups)
        (width, span, groups), sharers = self._columns(channels // columns), max(rows // batch, 1)
        height = max(image // sharers, 1)
        if blocks == -1:
            wanted = pixels * channels // (_BLOCK_ELEMENTS * rows * columns)
            blocks = min(1 << (max(wanted, 1) - 1).bit_length(), _MOST_BLOCKS)
        if not self.input_mask and not in_dram(self.x) and self.groups % grid.num_cores:
            card_warning("for an input in L1, the card makes an input_mask only if core_grid's cores divide num_groups")
        if not 1 <= blocks <= height:
            card_warning(f"num_out_blocks is {blocks}; the card takes 1 to {height}, the tiles down a core's part")

        def run(count: int) -> Run:
            block, left_over = divmod(height, count)
            held, sent = block * span * tile, count + (left_over and left_over // block + 1)
            received = round_up(sent * sharers * _SLOT, tile) if rows > batch else 2 * tile
            buffers = {
                "input": 2 * held,
                "output": (1 + (self.out.layout is Layout.ROW_MAJOR)) * held,
                "scalers and epsilon": 3 * tile,
                "weight": width * tile_of(self.weight),
                "bias": width * tile_of(self.bias),
                "mask": (self.groups if welford else 2) * span * tile_of(self.mask),
                "group": 2 * held + (4 * tile if welford else 2 * held),
                "statistics": (3 * groups + 2) * tile if welford else 5 * tile + received,
            }
            cut = GroupCut(welford, height * TILE_SIZE, channels // columns, block * TILE_SIZE)
            return Run("reduce", _NAME, buffers, advice=advice, config=cut, approximate=True)

        def advice(room: int) -> str:
            """The fewest blocks that fit, and for choice equal ones."""
            counts = sorted(range(1, height + 1), key=lambda count: (height % count > 0 or count > _MOST_BLOCKS, count))
            fitting = next((count for count in counts if run(count).extent(chip) <= room), None)
            return f"num_out_blocks={fitting} would fit." if fitting else "No num_out_blocks would fit."

        return run(min(max(blocks, 1), height))

    def _columns(self, channels: int) -> tuple[int, int, int]:
        """Of a core's channels: their tiles, the most of those that one group touches, and their groups."""
        size = ceil_div(self.x.padded_shape[3], self.groups)
        span, groups = find_max_tile_span(channels, size), max(channels // size, 1)
        if self.mask.padded_shape[-1:] != (span * TILE_SIZE,):
            card_warning(f"input_mask has shape {list(self.mask.dims)}; these cores need {span * TILE_SIZE} columns")
        if self.welford and groups > _WELFORD_GROUPS:
            card_warning(f"a core has {groups} groups; with use_welford the card takes at most {_WELFORD_GROUPS}")
        return ceil_div(channels, TILE_SIZE), span, groups
