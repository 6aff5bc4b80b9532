"""The card's programs for layer norm and RMS norm, whole or in two halves."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from opreg.api import Card, Run, card_warning
from opreg.ops.normalization.engine import Engine, scaler_tile, tile_of, tiles_across
from opreg.ops.rules.buffers import BFLOAT16_TILE
from opreg.ops.rules.cores import largest_divisor
from opreg.tensor import TILE_SIZE, DataType, Layout, ShardOrientation, ShardSpec, TensorSpec, ceil_div, round_up

_NAME = "LayerNormDeviceOperation"
_WHOLE_ROWS = "They hold whole rows, so they grow with the last dimension."


class RowCut(NamedTuple):
    """A program's `config`: what it computes, and in which parts it takes a row."""

    engine: Engine
    centres: bool
    welford: bool
    streams: bool = False  # it holds only part of a row at a time
    width: int = 0  # the columns of a shard
    line: int = 0  # the cores that send their partial sums to the same one


class RowNorm(NamedTuple):
    """A norm along the last dimension, as the card sees it. Each method gives one of its programs."""

    x: TensorSpec
    out: TensorSpec
    engine: Engine
    centres: bool  # whether it subtracts the mean
    welford: bool
    weight: TensorSpec | None = None
    bias: TensorSpec | None = None
    residual: TensorSpec | None = None

    def _run(self, name: str, buffers: dict[str, int], advice: str, **cut: Any) -> Run:
        advice += " A compute_kernel_config without fp32_dest_acc_en halves most of them." * self.engine.is_float32
        return Run(
            "reduce", name, buffers, advice=advice, config=RowCut(self.engine, self.centres, self.welford, **cut)
        )

    def interleaved(self, card: Card) -> Run:
        """A core holds whole rows, unless they would nearly fill L1, however much of it is free."""
        x, _, engine, centres, welford, weight, bias, residual = self
        tile, work, block = tile_of(x), engine.tile, engine.block
        adds, is_affine, in_rows = residual is not None, bool(weight or bias), x.layout is Layout.ROW_MAJOR

        def buffers(held: int, streams: bool) -> dict[str, int]:
            staged = block if streams else held
            return {
                "input": (staged if in_rows and (streams or not adds) else 2 * block if adds else held) * tile,
                "output": (staged if in_rows else 2 * block) * tile,
                "mean and variance": (2 + 2 * centres) * work,
                "scaler and epsilon": (4 - 2 * welford) * BFLOAT16_TILE,
                "centred input": (centres or adds or streams) * held * work,
                "squares": (not welford) * held * work,
                "reciprocal deviation": 8 * work,
                "running sum": (streams and not welford) * work,
                "rows": in_rows * 4 * block * tile,
                "scaled input": is_affine * 2 * block * work,
                "weight": held * tile_of(weight),
                "bias": held * tile_of(bias),
                "input plus residual": (adds and centres) * held * work,
                "residual": 2 * block * tile_of(residual),
            }

        # The card's estimate counts every buffer, even those that it will not make.
        width = round_up(tiles_across(x), block)
        whole = buffers(width, False)
        estimate = sum(whole[name] for name in ("input", "output", "rows", "residual"))
        estimate += width * (2 * work + (tile_of(weight) or BFLOAT16_TILE) + (tile_of(bias) or BFLOAT16_TILE))
        estimate += ((width if adds else 2 * block) + 2 * block + 12) * work + 4 * BFLOAT16_TILE
        estimate += welford * 4 * x.dims[-1]
        if not in_rows and any(each and each.layout is Layout.ROW_MAJOR for each in (weight, bias)):
            advice = "They hold whole rows. The card takes long ones in parts only if weight and bias are tiled."
            return self._run(_NAME, whole, advice)
        if estimate < 0.95 * card.chip.l1_size:
            return self._run(_NAME, whole, _WHOLE_ROWS)
        part = (7 if is_affine or x.dtype is DataType.FLOAT32 else 14) * block
        return self._run(_NAME, buffers(part, True), "They already hold only part of a row.", streams=True)

    def sharded(self, card: Card, shard: ShardSpec, half: Literal["first", "second"] | None = None) -> Run:
        """The cores that share a row send their partial sums to one, or to one in each line of cores and so on."""
        x, out, engine, centres, welford, weight, bias, _ = self
        height, width, work = ceil_div(shard.height, TILE_SIZE), ceil_div(shard.width, TILE_SIZE), engine.tile
        by_rows, grid = shard.orientation is ShardOrientation.ROW_MAJOR, shard.grid.bounding_box().grid_size()
        sharers, senders = grid.x if by_rows else grid.y, ceil_div(tiles_across(x), width)
        if math.prod(x.padded_shape[:-1]) == shard.height:
            in_two_stages = grid.x > 1 and (grid.y > 1 if by_rows else grid.y == card.grid.y)
            sharers, senders = (sharers, grid.x + grid.y - 1) if in_two_stages else (shard.num_cores(), senders)
            if not by_rows and grid.x > 1 and (height if in_two_stages else grid.y) == 1:
                card_warning("input_tensor has COL_MAJOR shards, which on these cores the card takes only as ROW_MAJOR")
        figures = 1 + (centres and half is not None)
        column = height * figures * (1 + welford) * work
        received = senders * (figures if half == "first" else 1 + welford) * work
        is_resharded = half == "second" and out.memory_config.shard_spec != shard
        buffers = {
            "weight": width * tile_of(weight),
            "bias": width * tile_of(bias),
            "squares": (height * width + (half == "second" and centres)) * work,
            "centred input": height * width * work,
            "partial means": centres * (2 * column + received),
            "scalers and epsilon": (not welford) * (2 * BFLOAT16_TILE + work),
            "partial variances": (not welford) * (2 * column + received),
            "reciprocal deviation": column if welford else ceil_div(height, sharers) * work,
            "statistics": column + (half == "second") * (figures * work + column),
            "output": is_resharded * height * width * tile_of(out),
        }
        return self._run(
            _NAME, buffers, "They hold two of a core's shards: use more cores.", width=shard.width, line=sharers
        )

    def first_half(self, card: Card, splits_rows: bool) -> Run:
        x, out, engine, centres, welford, _, _, residual = self
        width, adds = tiles_across(x), residual is not None
        if welford:
            held = 2 * math.gcd(width, engine.registers)
            work = (held + adds * (held + 2)) * engine.tile
            buffers = {"input": held * tile_of(x), "residual": held * tile_of(residual), "mean and variance": work}
            return self._run("LayerNormPreAllGatherDeviceOperation", {**buffers, "output": held * tile_of(out)}, "")
        buffers = {
            "input": 2 * width * tile_of(x),
            "scaler": scaler_tile(x),
            "residual": 2 * width * tile_of(residual),
            "input plus residual": adds * width * BFLOAT16_TILE,
            "squares": 2 * width * BFLOAT16_TILE,
            "partial sums": splits_rows * (width // largest_divisor(width, card.grid.y) + 2) * BFLOAT16_TILE,
            "output": (1 + centres) * tile_of(out),
        }
        return Run("reduce", "LayerNormPreAllGatherDeviceOperation", buffers, advice=_WHOLE_ROWS, config=splits_rows)

    def second_half(self, card: Card, stats: TensorSpec, splits_rows: bool) -> Run:
        x, out, engine, centres, welford, weight, bias, _ = self
        held, work, room = tiles_across(x), engine.tile, card.chip.l1_allocatable
        if splits_rows:
            held //= largest_divisor(held, card.grid.y)
        elif held * tile_of(x) > 0.95 * room:
            held = int(room // tile_of(x) * 0.95 / 7)
            if welford:
                card_warning(f"rows of {x.dims[-1]:,} are too long for the card with use_welford")
        buffers = {
            "input": held * tile_of(x),
            "statistics": tiles_across(stats) * tile_of(stats),
            "weight": held * tile_of(weight),
            "bias": held * tile_of(bias),
            "epsilon and scaler": BFLOAT16_TILE + (work if welford else BFLOAT16_TILE),
            "mean and variance": (4 + 2 * centres) * work,
            "normalized input": held * work,
            "centred input": centres * held * work,
            "scaled input": (centres and bias is not None) * held * work,
            "output": held * tile_of(out),
        }
        advice = _WHOLE_ROWS + " With use_2d_core_grid, cores share each row." * (not centres and not splits_rows)
        return self._run("LayerNormPostAllGatherDeviceOperation", buffers, advice)
