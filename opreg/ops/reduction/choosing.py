"""Choosing among the highest scores: sampling a token, and routing one to experts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, launch_plan, register_operation
from opreg.device import MeshKernel
from opreg.errors import OpError
from opreg.ops.reduction.ordering import ranking
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import BFLOAT16_TILE
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.streams import user_draws
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Dims,
    Layout,
    MemoryConfig,
    Shards,
    Tensor,
    TensorSpec,
    ceil_div,
    round_up,
)

_USERS = 32  # the rows of scores that the card samples at once
_CANDIDATES = 32  # the card keeps one tile of each user's best scores
_DEEPSEEK_GATE = 256, 8, 2, 4, 8  # the only number of experts, and the only four counts, that the card's gate takes
_GATE_TILES = {"scores": 16, "bias": 16, "outputs": 4, "sigmoids": 8, "biased scores": 8, "sorting": 25, "weights": 13}
_GPT_ROUTER = 32, 128  # the only numbers of tokens and of experts that the card's router takes
_ROW_STEP = 8  # 16-bit values in the 16 bytes that L1 aligns to


def _require_operand(name: str, spec: TensorSpec, layout: Layout, *dtypes: DataType) -> None:
    checks.require_layout(name, spec, layout)
    checks.require_dtype(name, spec, dtypes)
    checks.require_interleaved(name, spec)


def _in_bytes(tiles: Mapping[str, int]) -> dict[str, int]:
    """These programs keep scores and indices alike in tiles of 16-bit elements."""
    return {name: count * BFLOAT16_TILE for name, count in tiles.items()}


def _top_tiles(scores: TensorSpec, rows: int) -> dict[str, int]:
    """The tiles in which a core sorts whole rows of scores, and takes the softmax of the best."""
    width = scores.padded_shape[-1] // TILE_SIZE
    return {
        "input": 4, "indices": 4, "mask": 4, "scales": 2, "transposed scores": width, "transposed indices": width,
        "maxima": rows, "sums": rows,
    }  # fmt: skip


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(-1, keepdims=True), dtype=np.float64)
    return np.asarray(powers / powers.sum(-1, keepdims=True))


@cached_rule
def sampling_plan(inputs: Sequence[TensorSpec], grid: CoreRangeSet | None, out: TensorSpec | None) -> Plan:
    checks.hint("sub_core_grids", grid, CoreRangeSet)
    values, indices, *settings = inputs
    if indices.dims != values.dims or not values.dims or not values.volume:
        shapes = f"{list(values.dims)} and {list(indices.dims)}"
        raise OpError(f"the values and the indices have shapes {shapes}, which must be equal and not empty")
    users = values.volume // values.dims[-1]
    if len(values.dims) != 4 or users != _USERS or values.dims[-1] % TILE_SIZE:
        card_limit(
            f"the values have shape {list(values.dims)}; the card takes rank 4 with {_USERS} rows of whole tiles"
        )
    _require_operand("input_values_tensor", values, Layout.TILE, DataType.BFLOAT16)
    _require_operand("input_indices_tensor", indices, Layout.ROW_MAJOR, DataType.UINT32, DataType.INT32)
    for name, each in zip(("k", "p", "temp"), settings, strict=True):
        if each.volume != users:
            raise OpError(f"{name} has shape {list(each.dims)}, and needs a value for each of {users} users")
        _require_operand(name, each, Layout.ROW_MAJOR, DataType.UINT32 if name == "k" else DataType.BFLOAT16)
    if grid is not None and grid.num_cores() != users:
        card_warning(f"sub_core_grids has {grid.num_cores()} cores; the card takes one for each of {users} users")
    output = values.replace(shape=(1, 1, 1, users), dtype=DataType.UINT32, layout=Layout.ROW_MAJOR)
    if out is not None and out.volume == users:
        output = output.replace(shape=out.dims, dtype=DataType.INT32 if out.dtype is DataType.INT32 else None)

    def kernel(source: Callable[[], Array], *operands: Shards) -> Shards:
        draws = source()  # once for the mesh, so that devices with the same scores agree
        return Shards({at: _sample(draws, *(each[at] for each in operands)).reshape(output.dims) for at in operands[0]})

    buffers = _in_bytes(_top_tiles(values, 1) | {"best scores": 2, "best indices": 2, "shares": 2, "draws": 1})
    buffers |= {"labels": 4 * indices.volume, "output": 4 * users, "k": 4 * users, "p": 2 * users, "temp": 2 * users}
    advice = "The width of the values governs their size: narrow them with ttnn.topk first."
    return Plan(
        output, MeshKernel(kernel), Run("reduce", "SamplingDeviceOperation", buffers, cores=grid, advice=advice)
    )


def _sample(draws: Array, values: Array, labels: Array, k: Array, p: Array, temp: Array) -> Array:
    """One label for each row, given a uniform draw from [0, 1) for each."""
    values, labels, k, p, temp = (each.reshape(len(draws), -1) for each in (values, labels, k, p, temp))
    if k.min() < 1:
        raise OpError(f"k holds {k.min()}, and every user needs at least 1")
    order = ranking(values, min(int(k.max()), _CANDIDATES, values.shape[1]), True)
    scores = np.take_along_axis(values, order, 1)
    shares = _softmax(np.where((np.arange(order.shape[1]) < k) & (scores > -np.inf), scores * temp, -np.inf))
    running = shares.cumsum(1)
    # The nucleus is the shortest run of the best whose share is above p.
    running = np.where(running - shares <= p, shares, 0).cumsum(1)
    chosen = (running > draws[:, None] * running[:, -1:]).argmax(1)
    users = np.arange(len(draws))
    return np.asarray(labels[users, order[users, chosen]])


@register_operation("ttnn.sampling", writes="output_tensor")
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
    inputs = input_values_tensor, input_indices_tensor, k, p, temp
    plan = sampling_plan([each.spec for each in inputs], sub_core_grids, checks.spec_of(output_tensor))
    source = user_draws(input_values_tensor.device(), seed, plan.specs.volume)
    return launch_plan(plan, inputs, out=output_tensor, args=[source])


@cached_rule
def moe_plan(
    x: TensorSpec, expert_mask: TensorSpec, topk_mask: TensorSpec, k: int, config: MemoryConfig | None
) -> Plan:
    width = x.dims[checks.axis(-1, len(x.dims), "the dimension of experts")]
    if not 0 < k <= width:
        raise OpError(f"k is {k}, and there are {width} experts")
    padded = x.padded_shape[-1]
    if len(x.dims) != 4 or k != TILE_SIZE or padded < 64 or padded.bit_count() != 1:
        card_limit(f"k is {k} for shape {list(x.dims)}; the card takes 32, rank 4, and a width of 64, 128, 256, ...")
    _require_operand("input_tensor", x, Layout.TILE, DataType.BFLOAT16)
    for name, mask, size in (("expert_mask_tensor", expert_mask, width), ("topk_mask_tensor", topk_mask, k)):
        if mask.volume != size or mask.dims[-1:] != (size,):
            raise OpError(f"{name} has shape {list(mask.dims)}, and must be one row of {size}")
        _require_operand(name, mask, Layout.TILE, DataType.BFLOAT16)

    def kernel(values: Array, of_experts: Array, of_best: Array) -> Array:
        scores = values + of_experts.ravel()
        order = ranking(scores, k, True)
        shares = _softmax(np.take_along_axis(scores, order, -1) + of_best.ravel())
        return np.asarray(shares.sum(-1, keepdims=True, where=order == 0))

    output = placement.output_spec(x, config or DRAM_MEMORY_CONFIG, shape=(*x.dims[:-1], 1))
    rows = math.prod(x.padded_shape[:-1]) // TILE_SIZE
    buffers = _in_bytes(_top_tiles(x, rows) | dict.fromkeys(("best scores", "best indices", "output"), rows))
    return Plan(output, kernel, Run("reduce", "MoeDeviceOperation", buffers))


def _moe_golden(input_tensor: Array, expert_mask_tensor: Array, topk_mask_tensor: Array, k: int) -> Any:
    scores = input_tensor.astype(np.float64) + expert_mask_tensor
    order = np.argsort(-scores, stable=True)[..., :k]
    powers = np.exp(np.take_along_axis(scores, order, -1) + topk_mask_tensor)
    return (powers * (order == 0)).sum(-1, keepdims=True) / powers.sum(-1, keepdims=True)


@register_operation("ttnn.moe", golden=_moe_golden, pure=True, writes="output_tensor")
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
    plan = moe_plan(input_tensor.spec, expert_mask_tensor.spec, topk_mask_tensor.spec, k, memory_config)
    return launch_plan(plan, [input_tensor, expert_mask_tensor, topk_mask_tensor], out=output_tensor)


@cached_rule
def gate_plan(
    scores: TensorSpec, bias: TensorSpec, counts: Dims, config: MemoryConfig | None
) -> Plan[list[TensorSpec]]:
    n_groups, summed, topk_groups, activated = counts
    experts = scores.dims[checks.axis(-1, len(scores.dims), "the dimension of experts")]
    checks.require_shape("bias", bias, *scores.dims)
    size = experts // max(n_groups, 1)
    if size * n_groups != experts or not 0 < summed <= size or not 0 < activated <= size * min(topk_groups, n_groups):
        raise OpError(f"n_groups must divide the {experts} experts, and the other counts be positive and within them")
    if (experts, *counts) != _DEEPSEEK_GATE:
        card_limit(f"the experts and the four counts are {(experts, *counts)}; the card takes {_DEEPSEEK_GATE}")
    _require_operand("scores", scores, Layout.TILE, DataType.BFLOAT16)
    _require_operand("bias", bias, Layout.TILE, DataType.BFLOAT16)

    def kernel(route_scale: float, epsilon: float, logits: Array, offsets: Array) -> list[Array]:
        plain = np.exp(-np.logaddexp(0, -logits))
        groups = (plain + offsets).reshape(*scores.dims[:-1], n_groups, size)
        merits = np.take_along_axis(groups, ranking(groups, summed, True), -1).sum(-1)
        np.put_along_axis(groups, ranking(merits, n_groups, True)[..., topk_groups:, None], -np.inf, -2)
        chosen = ranking(groups.reshape(scores.dims), activated, True)
        weights = np.take_along_axis(plain, chosen, -1)
        return [route_scale * weights / (weights.sum(-1, keepdims=True) + epsilon), chosen]

    output = placement.output_spec(scores, config, shape=(*scores.dims[:-1], activated))
    run = Run("reduce", "DeepseekGroupedGateDeviceOperation", _in_bytes(_GATE_TILES))
    return Plan([output, output.replace(dtype=DataType.UINT16)], kernel, run)


def _gate_golden(x: Array, bias: Array, n_groups: int, summed: int, kept: int, k: int, scale: float, eps: float) -> Any:
    plain = 1 / (1 + np.exp(-x.astype(np.float64)))
    groups = (plain + bias).reshape(*x.shape[:-1], n_groups, -1)
    merits = np.sort(groups)[..., -summed:].sum(-1, keepdims=True)
    allowed = np.where(merits >= np.sort(merits, -2)[..., [-kept], :], groups, -np.inf)
    chosen = np.argsort(-allowed.reshape(x.shape), stable=True)[..., :k]
    weights = np.take_along_axis(plain, chosen, -1)
    return [scale * weights / (weights.sum(-1, keepdims=True) + eps), chosen]


@register_operation("ttnn.experimental.deepseek_grouped_gate", golden=_gate_golden, pure=True, writes=())
def deepseek_grouped_gate(
    scores: Tensor,
    bias: Tensor,
    *,
    n_groups: int = 8,
    summed_experts_per_group: int = 2,
    topk_groups: int = 4,
    n_activated_experts: int = 8,
    route_scale: float = 1.0,
    epsilon: float = 1e-20,
    memory_config: MemoryConfig | None = None,
) -> list[Tensor]:
    """The weights and the uint16 indices of each token's best experts, by `sigmoid(scores) + bias`.

    Only the `topk_groups` groups count whose best `summed_experts_per_group` experts add up to most. The weights are
    the sigmoids of the chosen, scaled to add up to `route_scale`.
    """
    counts = n_groups, summed_experts_per_group, topk_groups, n_activated_experts
    plan = gate_plan(scores.spec, bias.spec, counts, memory_config)
    return launch_plan(plan, [scores, bias], args=[route_scale, epsilon])


@cached_rule
def router_plan(
    x: TensorSpec, weight: TensorSpec, bias: TensorSpec, k: int, experts: int
) -> Plan[tuple[TensorSpec, TensorSpec]]:
    shapes, (tokens, hidden) = [list(each.dims) for each in (x, weight, bias)], (1, 1, *x.dims)[-2:]
    if shapes != [[tokens, hidden], [hidden, experts], [tokens, experts]]:
        raise OpError(f"the operands must be [B, H], [H, {experts}] and [B, {experts}], got {shapes}")
    if not 0 < k <= experts:
        raise OpError(f"k is {k}, and there are {experts} experts")
    if (tokens, experts) != _GPT_ROUTER:
        card_limit(f"the tokens and experts are {tokens, experts}; the card takes {_GPT_ROUTER}")
    for name, each in (("input_tensor", x), ("weight_tensor", weight), ("bias_tensor", bias)):
        _require_operand(name, each, Layout.TILE, DataType.BFLOAT16)
    shares = TensorSpec((tokens, round_up(k, _ROW_STEP)), DataType.BFLOAT16, Layout.ROW_MAJOR, L1_MEMORY_CONFIG)

    def kernel(values: Array, matrix: Array, offsets: Array) -> list[Array]:
        logits = values @ matrix + offsets
        chosen = ranking(logits, k, True)
        return [resized(each, shares.dims) for each in (chosen, _softmax(np.take_along_axis(logits, chosen, 1)))]

    depth = ceil_div(hidden, 3 * TILE_SIZE)  # three cores share each column of the product
    buffers = _in_bytes({"weight": depth, "input": depth, "partial sums": 2, "sorting": 14, "softmax": 7})
    run = Run("product", "TopkRouterGptDeviceOperation", buffers | {"output": 4 * shares.volume})
    return Plan((shares.replace(dtype=DataType.UINT16), shares), kernel, run)


def _router_golden(input_tensor: Array, weight_tensor: Array, bias_tensor: Array, k: int) -> Any:
    logits = input_tensor.astype(np.float64) @ weight_tensor + bias_tensor
    powers = np.exp(-np.sort(-logits)[:, :k] - logits.max(1, keepdims=True))
    results = np.argsort(-logits, stable=True)[:, :k], powers / powers.sum(1, keepdims=True)
    return tuple(np.pad(each, [(0, 0), (0, -k % _ROW_STEP)]) for each in results)


@register_operation("ttnn.experimental.topk_router_gpt", golden=_router_golden, pure=True, writes=())
def topk_router_gpt(
    input_tensor: Tensor, *, weight_tensor: Tensor, bias_tensor: Tensor, k: int = 4, num_experts: int = 128
) -> tuple[Tensor, Tensor]:
    """The uint16 indices of each token's `k` best experts by `input @ weight + bias`, and the softmax of their scores.

    Both are rows in L1, which zeros fill out to a multiple of 8.
    """
    plan = router_plan(input_tensor.spec, weight_tensor.spec, bias_tensor.spec, k, num_experts)
    return launch_plan(plan, [input_tensor, weight_tensor, bias_tensor])
