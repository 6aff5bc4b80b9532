"""`to_layout` on the card, which picks among the programs for rows and tiles."""

from __future__ import annotations

from opreg.api import Card, CardTensor
from opreg.ops.programs.rows import pad_rows
from opreg.ops.programs.tiling import tilize, tilizes_in_place, untilize
from opreg.ops.rules import placement, shards
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.tensor import (
    TILE_SIZE,
    CoreRangeSet,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    ShardOrientation,
    TensorSpec,
)


def tiled(
    spec: TensorSpec, dtype: DataType | None, config: MemoryConfig | None, *, in_place: bool = True
) -> TensorSpec:
    """The spec of `spec` in tiles. `in_place` says that the program may keep the input's shards."""
    own = spec.memory_config.shard_spec
    whole_tiles = own is not None and not any(size % TILE_SIZE for size in (*own.shape, *(1, *spec.dims)[-2:]))
    if own is not None and whole_tiles and own.orientation is ShardOrientation.ROW_MAJOR and config is not None:
        plain = spec.replace(layout=Layout.TILE, memory_config=MemoryConfig())
        if (in_place and tilizes_in_place(spec, config)) or not shards.can_hold(config, plain):
            config = shards.ignored_if_same_kind(config, spec)
    return placement.output_spec(spec, config, dtype=dtype, layout=Layout.TILE, shard_rule=shards.kept)


def untiled(spec: TensorSpec, config: MemoryConfig | None, unpadded_to: Dims | None = None) -> TensorSpec:
    dtype, rule = row_major_dtype(spec.dtype), shards.kept
    if unpadded_to is not None:
        config, rule = shards.ignored_if_same_kind(config, spec), shards.after_unpadding
    return placement.output_spec(spec, config, shape=unpadded_to, dtype=dtype, layout=Layout.ROW_MAJOR, shard_rule=rule)


def change_layout(card: Card, x: CardTensor, out: TensorSpec, cores: CoreRangeSet | None = None) -> CardTensor:
    spec = x.spec
    if out.layout is Layout.ROW_MAJOR:
        return untilize(card, x, out, unpads=spec.padded_shape != spec.dims, cores=cores)
    pads = any(size % TILE_SIZE for size in (1, *spec.padded_shape)[-2:])
    if pads and len(spec.dims) > 1 and spec.memory_config.memory_layout is shards.HEIGHT:
        padded = spec.replace(shape=out.padded_shape, memory_config=MemoryConfig())
        if shards.can_hold(spec.memory_config, padded):
            x, pads = pad_rows(card, x, 0, padded.replace(memory_config=spec.memory_config), True), False
    return tilize(card, x, out, pads=pads, cores=cores)


def to_layout(
    card: Card, x: CardTensor, layout: Layout, config: MemoryConfig | None = None, dtype: DataType | None = None
) -> CardTensor:
    spec = x.spec
    if spec.layout is layout:
        return x
    if layout is Layout.TILE:
        return change_layout(card, x, tiled(spec, dtype, config))
    return change_layout(card, x, untiled(spec, config, None if spec.padded_shape == spec.dims else spec.dims))
