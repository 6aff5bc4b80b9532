"""The movement ops under `ttnn.experimental`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg import launch
from opreg.api import card_limit, register_operation
from opreg.errors import OpError
from opreg.ops.movement.bands import padded_slice, slice_write
from opreg.ops.movement.channels import convert_to_chw, convert_to_hwc
from opreg.ops.movement.gathering import isin
from opreg.ops.movement.layouts import tilize
from opreg.ops.movement.moving import carry_out
from opreg.ops.movement.repeating import expansion
from opreg.ops.movement.reshaping import inferred
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.checks import either
from opreg.tensor import Array, DataType, Layout, MemoryConfig, Tensor, integers

__all__ = [
    "broadcast_to",
    "convert_to_chw",
    "convert_to_hwc",
    "deepseek_moe_post_combine_tilize",
    "isin",
    "padded_slice",
    "slice_write",
    "view",
]


def _view_golden(input_tensor: Array, N: Any, C: Any, H: Any, W: Any, shape: Any) -> Array:
    return input_tensor.reshape((N, C, H, W) if W is not None else tuple(N if shape is None else shape))


@register_operation("ttnn.experimental.view", golden=_view_golden, pure=True)
def view(
    input_tensor: Tensor,
    N: Sequence[int] | int | None = None,
    C: int | None = None,
    H: int | None = None,
    W: int | None = None,
    *,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """The input's memory under another shape, given as one sequence or as four sizes. The last dimension may change."""
    spec = input_tensor.spec
    wanted: Any = (N, C, H, W) if isinstance(N, int) else either("shape", N, shape)
    dims = inferred(spec, integers(wanted, "shape"))
    result = placement.output_spec(spec, None, shape=dims, shard_rule=shards.after_view)
    if math.prod(result.padded_shape) > math.prod(spec.padded_shape):
        raise OpError(f"{result} needs more memory than {spec}, which it would share; ttnn.reshape copies")
    device = input_tensor.device()
    fits = device is None or device.memory.footprint(result)[1] <= device.memory.footprint(spec)[1]
    if fits and (not spec.dtype.is_block_float or dims[-1:] == spec.dims[-1:]):
        return launch.view(input_tensor, result)
    return carry_out((result, lambda values: values.reshape(dims)), input_tensor)


@register_operation(
    "ttnn.experimental.broadcast_to",
    golden=lambda input, output_shape: input * np.ones(tuple(output_shape), input.dtype),
    pure=True,
)
def broadcast_to(
    input: Tensor,
    output_shape: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    output: Tensor | None = None,
) -> Tensor:
    """A copy of a tiled tensor, broadcast to `output_shape`."""
    spec, counts = input.spec, expansion(input.spec, output_shape)
    checks.require_layout("input", spec, Layout.TILE)
    checks.require_interleaved("input", spec)
    if len(counts) > 4:
        card_limit(f"output_shape has rank {len(counts)}; the card takes at most 4")
    result = placement.output_spec(spec, memory_config, shape=output_shape)
    return launch.launch_op(lambda values: np.tile(values, counts), [input], result, out=output, rounded=True)


@register_operation(
    "ttnn.experimental.deepseek_moe_post_combine_tilize", golden=lambda input_tensor: input_tensor, pure=True
)
def deepseek_moe_post_combine_tilize(input_tensor: Tensor, *, output_memory_config: MemoryConfig) -> Tensor:
    """`tilize` of interleaved bfloat16 rows, straight into shards."""
    checks.require_interleaved("input_tensor", input_tensor.spec)
    checks.require_dtype("input_tensor", input_tensor.spec, [DataType.BFLOAT16])
    if not output_memory_config.is_sharded():
        card_limit("output_memory_config is interleaved; the card takes it sharded, and ttnn.tilize takes either")
    return tilize(input_tensor, memory_config=output_memory_config)
