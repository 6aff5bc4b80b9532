"""The fused steps around the experts of DeepSeek and GPT-OSS: choosing them, and adding up what they give."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.api import card_limit, launch_op, register_operation
from opreg.errors import OpError
from opreg.ops.reduction.choosing import require_operand, shares_of
from opreg.ops.reduction.ordering import ranking
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import MATH_FLOATS
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.statistics import total
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    round_up,
)

_DEEPSEEK_GATE = 256, 8, 2, 4, 8  # the only sizes that the card's gate is built for, from the experts on
_GPT_ROUTER = 32, 128  # and likewise its router's tokens and experts
_ROW_STEP = 8  # 16-bit values in the 16 bytes that L1 aligns to


def _gate_golden(
    scores: Array,
    bias: Array,
    n_groups: int,
    summed_experts_per_group: int,
    topk_groups: int,
    n_activated_experts: int,
    route_scale: float,
    epsilon: float,
) -> Any:
    plain = 1 / (1 + np.exp(-scores.astype(np.float64)))
    groups = (plain + bias).reshape(*scores.shape[:-1], n_groups, -1)
    merits = np.sort(groups)[..., -summed_experts_per_group:].sum(-1, keepdims=True)
    allowed = np.where(merits >= np.sort(merits, -2)[..., [-topk_groups], :], groups, -np.inf)
    chosen = np.argsort(-allowed.reshape(scores.shape), stable=True)[..., :n_activated_experts]
    weights = np.take_along_axis(plain, chosen, -1)
    return [route_scale * weights / (weights.sum(-1, keepdims=True) + epsilon), chosen]


@register_operation("ttnn.experimental.deepseek_grouped_gate", golden=_gate_golden, pure=True)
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
    spec = scores.spec
    experts = spec.dims[checks.axis(-1, len(spec.dims), "the dimension of experts")]
    if bias.shape != spec.dims:
        raise OpError(f"bias has shape {list(bias.shape)}, and must have that of scores, {list(spec.dims)}")
    size = experts // max(n_groups, 1)
    if (
        size * n_groups != experts
        or not 0 < summed_experts_per_group <= size
        or not 0 < n_activated_experts <= size * min(topk_groups, n_groups)
    ):
        raise OpError(f"n_groups must divide the {experts} experts, and the other counts be positive and within them")
    if (sizes := (experts, n_groups, summed_experts_per_group, topk_groups, n_activated_experts)) != _DEEPSEEK_GATE:
        card_limit(f"the experts and the four counts are {sizes}; the card takes {_DEEPSEEK_GATE}")
    require_operand("scores", scores, Layout.TILE, DataType.BFLOAT16)
    require_operand("bias", bias, Layout.TILE, DataType.BFLOAT16)

    def kernel(logits: Array, offsets: Array) -> list[Array]:
        plain = np.exp(-np.logaddexp(0, -logits))
        groups = (plain + offsets).reshape(*spec.dims[:-1], n_groups, size)
        merits = np.take_along_axis(groups, ranking(groups, summed_experts_per_group, True), -1).sum(-1)
        np.put_along_axis(groups, ranking(merits, n_groups, True)[..., topk_groups:, None], -np.inf, -2)
        chosen = ranking(groups.reshape(spec.dims), n_activated_experts, True)
        weights = np.take_along_axis(plain, chosen, -1)
        return [route_scale * weights / (weights.sum(-1, keepdims=True) + epsilon), chosen]

    result = placement.output_spec(spec, memory_config, shape=(*spec.dims[:-1], n_activated_experts))
    return launch_op(kernel, [scores, bias], [result, result.replace(dtype=DataType.UINT16)])


def _router_golden(input_tensor: Array, weight_tensor: Array, bias_tensor: Array, k: int) -> Any:
    logits = input_tensor.astype(np.float64) @ weight_tensor + bias_tensor
    powers = np.exp(-np.sort(-logits)[:, :k] - logits.max(1, keepdims=True))
    results = np.argsort(-logits, stable=True)[:, :k], powers / powers.sum(1, keepdims=True)
    return tuple(np.pad(each, [(0, 0), (0, -k % _ROW_STEP)]) for each in results)


@register_operation("ttnn.experimental.topk_router_gpt", golden=_router_golden, pure=True)
def topk_router_gpt(
    input_tensor: Tensor, *, weight_tensor: Tensor, bias_tensor: Tensor, k: int = 4, num_experts: int = 128
) -> tuple[Tensor, Tensor]:
    """The uint16 indices of each token's `k` best experts by `input @ weight + bias`, and the softmax of their scores.

    Both are rows in L1, which zeros fill out to a multiple of 8.
    """
    operands = {"input_tensor": input_tensor, "weight_tensor": weight_tensor, "bias_tensor": bias_tensor}
    shapes = [list(each.shape) for each in operands.values()]
    tokens, hidden = (1, 1, *shapes[0])[-2:]
    if shapes != [[tokens, hidden], [hidden, num_experts], [tokens, num_experts]]:
        raise OpError(f"the operands must be [B, H], [H, {num_experts}] and [B, {num_experts}], got {shapes}")
    if not 0 < k <= num_experts:
        raise OpError(f"k is {k}, and there are {num_experts} experts")
    if (tokens, num_experts) != _GPT_ROUTER:
        card_limit(f"the tokens and experts are {tokens, num_experts}; the card takes {_GPT_ROUTER}")
    for name, each in operands.items():
        require_operand(name, each, Layout.TILE, DataType.BFLOAT16)
    weights = TensorSpec((tokens, round_up(k, _ROW_STEP)), DataType.BFLOAT16, Layout.ROW_MAJOR, L1_MEMORY_CONFIG)

    def kernel(values: Array, weight: Array, bias: Array) -> list[Array]:
        logits = values @ weight + bias
        chosen = ranking(logits, k, True)
        return [resized(each, weights.dims) for each in (chosen, shares_of(np.take_along_axis(logits, chosen, 1)))]

    return launch_op(kernel, list(operands.values()), (weights.replace(dtype=DataType.UINT16), weights))


def _split_sum_golden(input_tensor: Array, dim: int, split_size: int) -> Any:
    return np.split(input_tensor.sum(dim, np.float64, keepdims=True), input_tensor.shape[-1] // split_size, -1)


@register_operation("ttnn.experimental.deepseek_moe_fast_reduce_nc", golden=_split_sum_golden, pure=True)
def deepseek_moe_fast_reduce_nc(
    input_tensor: Tensor,
    dim: int,
    *,
    split_size: int,
    output_memory_config: MemoryConfig | None = DRAM_MEMORY_CONFIG,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor]:
    """The sum over `dim`, which is kept, in parts of `split_size` columns. `compute_kernel_config` is a speed hint."""
    checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    spec = input_tensor.spec
    axis = checks.axis(dim, len(spec.dims))
    if axis == len(spec.dims) - 1 or not 0 < split_size <= spec.dims[-1] or spec.dims[-1] % split_size:
        raise OpError(
            f"split_size is {split_size} and dim {dim}; the one must divide the last dimension of {list(spec.dims)}, "
            "and the other be before it"
        )
    if axis == len(spec.dims) - 2 or split_size % TILE_SIZE:
        card_limit(f"dim is {dim} and split_size {split_size}; the card adds and splits whole tiles")
    checks.require_layout("input_tensor", spec, Layout.TILE)
    checks.require_dtype("input_tensor", spec, MATH_FLOATS)
    dims, count = (*spec.dims[:axis], 1, *spec.dims[axis + 1 : -1], split_size), spec.dims[-1] // split_size
    part = placement.output_spec(spec, output_memory_config or DRAM_MEMORY_CONFIG, shape=dims)
    return launch_op(lambda values: np.split(total(values, (axis,)), count, -1), [input_tensor], [part] * count)
