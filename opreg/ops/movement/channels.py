"""Moving the channels of sharded images between last and first."""

from __future__ import annotations

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.rules import checks, placement
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)

_BY_HEIGHT, _BY_WIDTH = TensorMemoryLayout.HEIGHT_SHARDED, TensorMemoryLayout.WIDTH_SHARDED
_CHANNEL_STEP = 8  # bfloat16 values in the 16 bytes that L1 aligns to


def _shards(spec: TensorSpec, layout: Layout, kind: TensorMemoryLayout) -> ShardSpec:
    checks.require_layout("input", spec, layout)
    shards = spec.memory_config.shard_spec
    if len(spec.dims) != 4 or shards is None or spec.memory_config.memory_layout is not kind:
        raise OpError(f"input must have rank 4 and be {kind.name}, got {spec}")
    return shards


@register_operation("ttnn.experimental.convert_to_chw", golden=lambda input: np.swapaxes(input, 2, 3), pure=True)
def convert_to_chw(input: Tensor, *, dtype: DataType | None = None) -> Tensor:
    """Height-sharded tiles of `[1, 1, pixels, C]` as width-sharded rows of `[1, 1, C, pixels]`, on the same cores."""
    spec = input.spec
    shards = _shards(spec, Layout.TILE, _BY_HEIGHT)
    if spec.dims[:2] != (1, 1):
        raise OpError(f"input has shape {list(spec.dims)}, and must be [1, 1, pixels, channels]")
    pixels, channels = spec.dims[2:]
    if pixels % TILE_SIZE or channels > TILE_SIZE:
        card_limit(f"input has shape {list(spec.dims)}; the card takes whole tiles of pixels and up to 32 channels")
    config = MemoryConfig(
        _BY_WIDTH, BufferType.L1, ShardSpec(shards.grid, (channels, shards.height), shards.orientation)
    )
    result = spec.replace(shape=(1, 1, channels, pixels), dtype=dtype, layout=Layout.ROW_MAJOR, memory_config=config)
    return launch_op(lambda values: values.mT.copy(), [input], result)


def _hwc_golden(input: Array) -> Array:
    rows = np.concatenate([image.T for image in input[0]])
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % _CHANNEL_STEP)])[None, None]


@register_operation("ttnn.experimental.convert_to_hwc", golden=_hwc_golden, pure=True)
def convert_to_hwc(
    input: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None
) -> Tensor:
    """Width-sharded rows of `[1, N, C, pixels]` as height-sharded rows of `[1, 1, N × pixels, C]`.

    Zeros fill the channels out to a multiple of 8.
    """
    spec = input.spec
    shards = _shards(spec, Layout.ROW_MAJOR, _BY_WIDTH)
    one, batch, channels, pixels = spec.dims
    own = ShardSpec(shards.grid, (batch * shards.width, round_up(channels, _CHANNEL_STEP)), shards.orientation)
    if memory_config is None and spec.memory_config.buffer_type is BufferType.DRAM:
        card_limit("input is in DRAM, so the card needs a memory_config for the output")
    config = memory_config or MemoryConfig(_BY_HEIGHT, BufferType.L1, own)
    width = own.width
    if one != 1:
        raise OpError(f"input has shape {list(spec.dims)}, and must be [1, N, C, pixels]")
    result = placement.output_spec(spec, config, shape=(1, 1, batch * pixels, width), dtype=dtype)

    def kernel(values: Array) -> Array:
        rows = np.zeros((batch, pixels, width), values.dtype)
        rows[..., :channels] = values[0].mT
        return rows.reshape(result.dims)

    return launch_op(kernel, [input], result)
