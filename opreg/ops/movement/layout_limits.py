"""The shards that the card's programs for rows and tiles refuse."""

from __future__ import annotations

import math
import operator

from opreg.api import card_warning
from opreg.ops.programs.memory import has_aligned_pages, in_dram
from opreg.ops.rules import checks
from opreg.ops.rules.shards import BLOCK, HEIGHT, WIDTH, can_hold
from opreg.tensor import TILE_SIZE, CoreRangeSet, Layout, MemoryConfig, TensorSpec
from opreg.tensor.paging import flattened

_IN_DRAM = "the card untilizes shards only in L1, and these are in DRAM; ttnn.to_memory_config moves them"


def _check_rows(name: str, spec: TensorSpec) -> None:
    if spec.memory_config.is_sharded() and not has_aligned_pages(spec):
        card_warning(f"a row of a shard of {name} must be a multiple of 16 bytes, got {spec.page_bytes}")


def check_tilize(x: TensorSpec, *, pads: bool) -> None:
    if not (pads and x.memory_config.memory_layout is HEIGHT):
        _check_rows("the input", x)


def check_untilize(x: TensorSpec, out: TensorSpec, multicore: bool, cores: CoreRangeSet | None) -> None:
    sharded = [each for each in (x, out) if each.memory_config.is_sharded()]
    _check_rows("the result", out)
    if cores is not None and (sharded or not multicore):
        card_warning("sub_core_grids needs an interleaved input and result, and use_multicore")
    if multicore and x in sharded and in_dram(x):
        card_warning(_IN_DRAM)
    if out.memory_config.memory_layout is BLOCK and in_dram(out):
        card_warning("the card cannot untilize into block shards in DRAM")
    for shards in () if multicore else filter(None, (each.memory_config.shard_spec for each in sharded)):
        if shards.width % TILE_SIZE or any(map(operator.mod, flattened(x.padded_shape), shards.shape)):
            card_warning(f"without use_multicore, shards must divide the tensor in whole tiles, got {shards.shape}")


def check_unpadding(x: TensorSpec, out: TensorSpec, cores: CoreRangeSet | None) -> None:
    old, new, kind = x.memory_config, out.memory_config, x.memory_config.memory_layout
    if cores is not None and old.is_sharded():
        card_warning("sub_core_grids needs an interleaved input")
    if checks.is_nd_sharded(x):
        _check_rows("the result", out)
    elif new.is_sharded() and (kind is not new.memory_layout or kind is BLOCK):
        allowed = f"INTERLEAVED or {kind.name}" if kind in (HEIGHT, WIDTH) else "INTERLEAVED"
        card_warning(f"a tensor that is {kind.name} is unpadded only into {allowed}, got {new.memory_layout.name}")
    elif shards := old.shard_spec:
        if in_dram(x):
            card_warning(_IN_DRAM)
        if not new.is_sharded() and math.prod(x.padded_shape[:-2]) > 1:
            card_warning(f"shards are unpadded into interleaved memory only for a single matrix, got {list(x.dims)}")
        if kind is WIDTH and (
            x.dims[:-2] != out.dims[:-2] or x.padded_shape[-1] - out.padded_shape[-1] >= shards.width
        ):
            card_warning(f"width shards must keep their batch and some of each shard, and {x} becomes {list(out.dims)}")


def check_to_layout(x: TensorSpec, out: TensorSpec, cores: CoreRangeSet | None, asked: MemoryConfig | None) -> None:
    tiles = x.replace(layout=Layout.TILE, memory_config=MemoryConfig())
    for name, config in (
        ("memory_config", asked),
        ("the input", None if asked and x.layout is Layout.TILE else x.memory_config),
    ):
        if config is not None and checks.has_shards(config) and not can_hold(config, tiles):
            card_warning(f"whichever way the layout changes, the shards of {name} must hold the tensor in whole tiles")
            break
    if out.layout is Layout.ROW_MAJOR:
        if x.padded_shape == x.dims:
            check_untilize(x, out, True, cores)
        else:
            check_unpadding(x, out, cores)
        return
    is_padded = x.memory_config.memory_layout is HEIGHT and (1, 1, *x.dims)[-2] % TILE_SIZE
    if is_padded and (len(x.dims) < 4 or cores is not None):
        card_warning("height shards are padded to tiles only at rank 4, and with no sub_core_grids")
