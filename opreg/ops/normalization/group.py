"""Group norm, on images flattened to [N, 1, H × W, C]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
)
from opreg.errors import OpError
from opreg.ops.normalization import on_card
from opreg.ops.normalization.configs import check_output_shards, require_reciprocals
from opreg.ops.normalization.group_programs import GroupNorm
from opreg.ops.normalization.preparation import dram_group_norm_rows
from opreg.ops.programs import memory
from opreg.ops.rules import checks, normalizing, placement
from opreg.ops.rules.arithmetic import ALL_BITS, card_arithmetic, mask_of, truncated
from opreg.ops.rules.card_norms import Normalizer
from opreg.ops.rules.checks import spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.engine import engine_of
from opreg.ops.rules.statistics import average, moments
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreGrid,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    ShardSpec,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)
from opreg.tensor.packed import widened

Pair = tuple[TensorSpec | None, TensorSpec | None]


class Options(NamedTuple):
    """The keywords of a group norm that decide its plan."""

    groups: int
    in_place: bool | None
    layout: Layout | None
    memory_config: MemoryConfig | None
    core_grid: CoreGrid | None
    blocks: int | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    welford: bool


def run_count(name: str, volume: int, channels: int, likely: int = 1) -> int:
    """Into how many runs a weight or bias was cut, one for each core, before each was padded to whole tiles."""
    for runs in (likely, *range(1, channels + 1)):
        if not channels % runs and volume in (channels, runs * round_up(channels // runs, TILE_SIZE)):
            return runs
    raise OpError(
        f"{name} has {volume} elements, which create_group_norm_weight_bias_rm cannot give for {channels} channels"
    )


def _check_input(spec: TensorSpec, groups: int) -> None:
    if len(spec.dims) != 4 or groups < 1 or spec.dims[3] % groups:
        raise OpError(
            f"input_tensor has shape {list(spec.dims)}, and must be [N, 1, H × W, C] with C in {groups} groups"
        )
    if spec.volume and (spec.dims[1] != 1 or spec.padded_shape[2] % TILE_SIZE):
        card_limit(
            f"input_tensor has shape {list(spec.dims)}; the card takes [N, 1, H × W, C] with H × W in whole tiles"
        )
    checks.require_dtype("input_tensor", spec, [DataType.BFLOAT16])
    if spec.memory_config.memory_layout is TensorMemoryLayout.WIDTH_SHARDED:
        card_limit("input_tensor is WIDTH_SHARDED; the card takes it interleaved, or sharded by height or block")


def _check_grid(spec: TensorSpec, groups: int, grid: CoreGrid) -> None:
    """The card must be able to divide an interleaved input among these cores."""
    batch, _, pixels, channels = spec.padded_shape
    tiles, rows = batch * pixels // TILE_SIZE, dram_group_norm_rows(grid, round_up(channels, TILE_SIZE), groups)
    if tiles % rows or (rows > batch and rows % batch):
        card_warning(
            f"core_grid cuts {batch} images of {pixels} pixels into {rows} parts, and the card needs equal parts of "
            "whole tiles; ttnn.determine_expected_group_norm_dram_grid_size gives a grid that suits"
        )


def _check_shards(spec: TensorSpec, shard: ShardSpec, groups: int, grid: CoreGrid | None) -> None:
    """A shard is whole groups, of whole images or of an equal part of one."""
    batch, _, pixels, channels = spec.padded_shape
    is_even = not (shard.height % pixels and pixels % shard.height) and not batch * pixels % shard.height
    if not is_even or shard.height % TILE_SIZE or channels % shard.width or shard.width * groups % channels:
        card_warning(
            f"input_tensor has shape {list(spec.dims)} and shards of {shard.shape}; the card takes equal shards of "
            "whole groups and whole rows of tiles, which are whole images or equal parts of one"
        )
    elif (count := batch * pixels // shard.height * (channels // shard.width)) != shard.num_cores():
        card_warning(f"input_tensor has {count} shards on {shard.num_cores()} cores; the card takes one on every core")
    x, y = shard.grid.bounding_box().grid_size()
    if grid and (x > grid.x or y > grid.y or (shard.width < channels and (x, y) != (grid.x, grid.y))):
        card_warning(f"input_tensor is sharded over x={x}, y={y} cores, and core_grid has x={grid.x}, y={grid.y}")


def _check_forms(program: GroupNorm) -> None:
    x, output, _, welford, weight, bias, mask, negative_mask = program
    is_sharded = x.memory_config.is_sharded()
    check_output_shards(x, output)
    for name, each in (("weight", weight), ("bias", bias)):
        if each and each.dtype is not DataType.BFLOAT16:
            card_warning(f"{name} has dtype {each.dtype.label}; the card takes bfloat16")
    if any(each and each.layout is not Layout.TILE for each in (mask, negative_mask)):
        card_warning("a mask is ROW_MAJOR; the card takes it in tiles")
    if negative_mask and not (mask and is_sharded and x.layout is output.layout is Layout.ROW_MAJOR):
        card_warning("beside a negative_mask the card needs an input_mask, and a sharded ROW_MAJOR input and output")
    if welford and mask and mask.dtype.is_block_float and not is_sharded:
        card_warning(f"input_mask is {mask.dtype.label}; with use_welford and an interleaved input it must be bfloat16")


def _can_overwrite(x: TensorSpec, layout: Layout | None) -> bool:
    return x.memory_config.shard_spec is not None and Layout.TILE not in (x.layout, layout)


@cached_rule
def group_norm_plan(x: TensorSpec, affine: Pair, masks: Pair, options: Options) -> Plan:
    groups, in_place, layout, memory_config, grid, blocks, compute_kernel_config, welford = options
    checks.hint("core_grid", grid, CoreGrid)
    checks.hint("num_out_blocks", blocks, int)
    _check_input(x, groups)
    channels, shard = x.dims[3], x.memory_config.shard_spec
    if x.volume and shard is None:
        if grid is not None:
            _check_grid(x, groups, grid)
        elif blocks is not None:
            card_warning("num_out_blocks was given, for which the card needs a core_grid too")
    elif x.volume and shard is not None:
        _check_shards(x, shard, groups, grid)
    arithmetic = card_arithmetic(compute_kernel_config, x.dtype, x.dtype, MathFidelity.HiFi4)
    for name, mask in zip(("input_mask", "negative_mask"), masks, strict=True):
        if mask and mask.dims[1:3] != (groups, TILE_SIZE):
            card_limit(f"{name} has shape {list(mask.dims)}; the card takes [1, {groups}, {TILE_SIZE}, whole tiles]")
    runs = []
    for name, each in zip(("weight", "bias"), affine, strict=True):
        runs.append(
            run_count(name, each.volume, channels, ceil_div(channels, shard.width) if shard else 1) if each else 1
        )
        if each:
            checks.require_layout(name, each, Layout.ROW_MAJOR)
    if in_place and not _can_overwrite(x, layout):
        card_limit("inplace is True, its default; the card allows that only for a sharded ROW_MAJOR input and output")
        in_place = False
    output = x if in_place else placement.output_spec(x, memory_config or DRAM_MEMORY_CONFIG, layout=layout)
    if shard and not output.memory_config.is_sharded():
        card_limit(f"the output is {output}; for a sharded input the card needs inplace or a sharded memory_config")

    program = GroupNorm(x, output, groups, welford, *affine, *masks)
    if x.volume:
        _check_forms(program)

    def steps(card: Card, source: CardTensor, *parameters: CardTensor | None) -> CardTensor:
        if not x.volume:
            return source if in_place else memory.clone(card, source, output)
        made = None if program.input_mask else card.allocate(program.mask)
        run = program.sharded(shard) if shard else program.interleaved(card, grid, blocks)
        keeps_padding = not shard and output.layout is Layout.ROW_MAJOR and not output.memory_config.is_sharded()
        result = output.replace(shape=x.padded_shape) if keeps_padding else output
        return card.run(run, [source, *parameters, made], source if in_place else result).view(output)

    def by_channel(parameters: Sequence[Held | None]) -> list[Array | None]:
        return [
            None if given is None else widened(given).reshape(count, -1)[:, : channels // count].ravel()
            for given, count in zip(parameters, runs, strict=True)
        ]

    def card_kernel(ran: Sequence[Run], epsilon: float, values: Held, *parameters: Held | None) -> Array:
        engine = engine_of(compute_kernel_config, fp32_dest_acc_en=welford, math_approx_mode=True)
        core, dims = (
            Normalizer(engine, DataType.BFLOAT16, legacy_rsqrt=True),
            (x.dims[0], -1, groups, channels // groups),
        )
        centred, factor = on_card.standardize_groups(
            core, on_card.cut_of(ran), np.asarray(values).reshape(dims), epsilon
        )
        factors = factor.repeat(dims[-1], 3).reshape(-1, 1, 1, channels)
        return core.written(core.scaled(centred.reshape(x.dims), factors, *by_channel(parameters)))

    def kernel(epsilon: float, values: Held, *parameters: Held | None) -> Held:
        if not x.volume:
            return values
        gamma, beta = by_channel(parameters)
        means, variances = (each.reshape(x.dims[0], groups, -1) for each in moments(values, (1, 2)))
        mean, between = moments(means, (2,))
        factor = 1 / np.sqrt(average(variances, (2,)) + between + epsilon)
        mean, factor = (
            each.astype(np.float32).repeat(channels // groups, 2).reshape(-1, channels) for each in (mean, factor)
        )
        left, right = arithmetic.bits()
        if arithmetic.has_two_parts or (gamma is None and right != ALL_BITS):
            scaled = arithmetic.scale(values - mean[:, None, None], factor[:, None, None])
            return np.asarray(
                (scaled if gamma is None else arithmetic.scale(scaled, gamma)) + (0 if beta is None else beta)
            )
        terms = (
            mean,
            truncated(factor, left),
            1 if gamma is None else truncated(gamma, left),
            0 if beta is None else beta,
        )
        return normalizing.standardize(x.dtype, values, channels, x.dims[1] * x.dims[2], terms, mask_of(right))

    return Plan(output, kernel, steps, packed=True, card_kernel=card_kernel if x.dtype is DataType.BFLOAT16 else None)


def _golden(input_tensor: Array, *, num_groups: int, epsilon: float, weight: Array | None, bias: Array | None) -> Any:
    channels = input_tensor.shape[3]
    groups = np.split(input_tensor.astype(np.float64), num_groups, 3)
    over: Any = {"axis": (1, 2, 3), "keepdims": True}
    result = np.concatenate([(x - x.mean(**over)) / np.sqrt(x.var(**over) + epsilon) for x in groups], 3)
    for apply, given in ((np.multiply, weight), (np.add, bias)):
        if given is not None:
            runs = np.split(given.ravel(), run_count("a parameter", given.size, channels))
            result = apply(result, np.concatenate([run[: channels // len(runs)] for run in runs]))
    return result


@register_operation("ttnn.group_norm", golden=_golden, pure=True, writes="input_tensor")
def group_norm(
    input_tensor: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    input_mask: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    reciprocals: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    core_grid: CoreGrid | None = None,
    inplace: bool | None = True,
    output_layout: Layout | None = None,
    num_out_blocks: int | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    negative_mask: Tensor | None = None,
    use_welford: bool = False,
) -> Tensor:
    """Normalize each image's groups of neighbouring channels, over the input unless `inplace` is False.

    `create_group_norm_weight_bias_rm` lays out the weight and bias. The multiplications are at the math fidelity of
    `compute_kernel_config`, or else HiFi4. The masks, `reciprocals`, `core_grid`, `num_out_blocks` and `use_welford`
    are speed hints, but card arithmetic follows the last three. As in TT-NN, `dtype` has no effect.
    """
    checks.hint("reciprocals", reciprocals, Tensor)
    checks.hint("dtype", dtype, DataType)
    checks.hint("use_welford", use_welford, bool)
    if reciprocals is not None:
        require_reciprocals(reciprocals.spec, "reciprocals")
        if not use_welford:
            card_warning("reciprocals was given, which the card takes only with use_welford")
    x, affine, masks = input_tensor, (spec_of(weight), spec_of(bias)), (spec_of(input_mask), spec_of(negative_mask))
    options = Options(
        num_groups, inplace, output_layout, memory_config, core_grid, num_out_blocks, compute_kernel_config, use_welford
    )
    plan = group_norm_plan(x.spec, affine, masks, options)
    out = x if inplace and _can_overwrite(x.spec, output_layout) else None
    return launch_plan(plan, [x, weight, bias], out=out, args=[checks.number(epsilon, "epsilon")])
