"""Choosing among the highest scores: sampling a token, and weighing an expert."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.api import card_limit, card_warning, launch_op, register_operation
from opreg.device import MeshKernel
from opreg.errors import OpError
from opreg.ops.reduction.ordering import ranking
from opreg.ops.rules import checks, placement
from opreg.ops.rules.streams import user_draws
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    Shards,
    Tensor,
)

USERS = 32
CANDIDATES = 32  # the card keeps one tile of each user's best scores


def require_operand(name: str, tensor: Tensor, layout: Layout, *dtypes: DataType) -> None:
    checks.require_layout(name, tensor.spec, layout)
    checks.require_dtype(name, tensor.spec, dtypes)
    checks.require_interleaved(name, tensor.spec)


def shares_of(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(-1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _sample(draws: Array, values: Array, labels: Array, k: Array, p: Array, temp: Array) -> Array:
    """One label for each row, given a uniform draw from [0, 1) for each."""
    values, labels, k, p, temp = (each.reshape(len(draws), -1) for each in (values, labels, k, p, temp))
    if k.min() < 1:
        raise OpError(f"k holds {k.min()}, and every user needs at least 1")
    order = ranking(values, min(int(k.max()), CANDIDATES, values.shape[1]), True)
    scores = np.take_along_axis(values, order, 1)
    shares = shares_of(np.where((np.arange(order.shape[1]) < k) & (scores > -np.inf), scores * temp, -np.inf))
    running = shares.cumsum(1)
    # The nucleus is the shortest run of the best whose share is above p.
    running = np.where(running - shares <= p, shares, 0).cumsum(1)
    chosen = (running > draws[:, None] * running[:, -1:]).argmax(1)
    users = np.arange(len(draws))
    return np.asarray(labels[users, order[users, chosen]])


@register_operation("ttnn.sampling")
def sampling(
    input_values_tensor: Tensor,
    input_indices_tensor: Tensor,
    k: Tensor,
    p: Tensor,
    temp: Tensor,
    *,
    seed: int | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Draw one of `input_indices_tensor` for each of 32 users, from the softmax of that user's row of values × `temp`.

    Only the `k` best count, at most 32, and of those the fewest that have more than `p` of the probability. Each user
    draws from a stream of their own, which `ttnn.manual_seed` starts. A `seed` other than 0 starts them all alike.
    `sub_core_grids` is a speed hint.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    spec = input_values_tensor.spec
    if input_indices_tensor.shape != spec.dims or not spec.dims or not spec.volume:
        shapes = f"{list(spec.dims)} and {list(input_indices_tensor.shape)}"
        raise OpError(f"the values and the indices have shapes {shapes}, which must be equal and not empty")
    users = spec.volume // spec.dims[-1]
    if len(spec.dims) != 4 or users != USERS or spec.dims[-1] % TILE_SIZE:
        card_limit(f"the values have shape {list(spec.dims)}; the card takes rank 4 with {USERS} rows of whole tiles")
    require_operand("input_values_tensor", input_values_tensor, Layout.TILE, DataType.BFLOAT16)
    require_operand("input_indices_tensor", input_indices_tensor, Layout.ROW_MAJOR, DataType.UINT32, DataType.INT32)
    for name, each in (("k", k), ("p", p), ("temp", temp)):
        if each.spec.volume != users:
            raise OpError(f"{name} has shape {list(each.shape)}, and needs a value for each of {users} users")
        require_operand(name, each, Layout.ROW_MAJOR, DataType.UINT32 if name == "k" else DataType.BFLOAT16)
    if sub_core_grids is not None and sub_core_grids.num_cores() != users:
        card_warning(
            f"sub_core_grids has {sub_core_grids.num_cores()} cores; the card takes one for each of {users} users"
        )
    source = user_draws(input_values_tensor.device(), seed, users)

    output = spec.replace(shape=(1, 1, 1, users), dtype=DataType.UINT32, layout=Layout.ROW_MAJOR)
    if output_tensor is not None and output_tensor.spec.volume == users:
        output = output.replace(
            shape=output_tensor.shape, dtype=DataType.INT32 if output_tensor.dtype is DataType.INT32 else None
        )

    def kernel(*operands: Shards) -> Shards:
        draws = source()  # once for the mesh, so that devices with the same scores agree
        return Shards(
            {coord: _sample(draws, *(each[coord] for each in operands)).reshape(output.dims) for coord in operands[0]}
        )

    return launch_op(
        MeshKernel(kernel), [input_values_tensor, input_indices_tensor, k, p, temp], output, out=output_tensor
    )


def _moe_golden(input_tensor: Array, expert_mask_tensor: Array, topk_mask_tensor: Array, k: int) -> Any:
    scores = input_tensor.astype(np.float64) + expert_mask_tensor
    order = np.argsort(-scores, stable=True)[..., :k]
    powers = np.exp(np.take_along_axis(scores, order, -1) + topk_mask_tensor)
    return (powers * (order == 0)).sum(-1, keepdims=True) / powers.sum(-1, keepdims=True)


@register_operation("ttnn.moe", golden=_moe_golden, pure=True)
def moe(
    input_tensor: Tensor,
    expert_mask_tensor: Tensor,
    topk_mask_tensor: Tensor,
    k: int = 32,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """Expert 0's share of each row: `softmax(topk(input + expert mask, k) + top-k mask)` at its place, or else 0."""
    spec = input_tensor.spec
    width = spec.dims[checks.axis(-1, len(spec.dims), "the dimension of experts")]
    if not 0 < k <= width:
        raise OpError(f"k is {k}, and there are {width} experts")
    padded = spec.padded_shape[-1]
    if len(spec.dims) != 4 or k != TILE_SIZE or padded < 64 or padded.bit_count() != 1:
        card_limit(f"k is {k} for shape {list(spec.dims)}; the card takes 32, rank 4, and a width of 64, 128, 256, ...")
    require_operand("input_tensor", input_tensor, Layout.TILE, DataType.BFLOAT16)
    for name, mask, size in (
        ("expert_mask_tensor", expert_mask_tensor, width),
        ("topk_mask_tensor", topk_mask_tensor, k),
    ):
        if mask.spec.volume != size or mask.shape[-1:] != (size,):
            raise OpError(f"{name} has shape {list(mask.shape)}, and must be one row of {size}")
        require_operand(name, mask, Layout.TILE, DataType.BFLOAT16)

    def kernel(values: Array, expert_mask: Array, topk_mask: Array) -> Array:
        scores = values + expert_mask.ravel()
        order = ranking(scores, k, True)
        shares = shares_of(np.take_along_axis(scores, order, -1) + topk_mask.ravel())
        return np.asarray(shares.sum(-1, keepdims=True, where=order == 0))

    output = placement.output_spec(spec, memory_config or DRAM_MEMORY_CONFIG, shape=(*spec.dims[:-1], 1))
    return launch_op(kernel, [input_tensor, expert_mask_tensor, topk_mask_tensor], output, out=output_tensor)
