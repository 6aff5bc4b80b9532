"""Softmax, alone and fused with a scale and a mask."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.normalization.configs import (
    SoftmaxProgramConfig,
    SoftmaxShardedMultiCoreProgramConfig,
    check_blocks,
    check_grid,
)
from opreg.ops.normalization.engine import Engine
from opreg.ops.normalization.softmax_programs import Softmax, tiles_held
from opreg.ops.rules import card_elementwise, card_softmax, checks, normalizing, placement
from opreg.ops.rules.checks import MATH_FLOATS, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
)


def _ceiling(stable: bool) -> float:
    """The score above which a row overflows."""
    return math.inf if stable else math.log(np.finfo(np.float32).max)


def _as_read(x: TensorSpec, tilizes: bool) -> TensorSpec:
    """The input as the softmax program gets it."""
    if x.volume:
        if tilizes and x.layout is Layout.ROW_MAJOR:
            x = placement.output_spec(x, layout=Layout.TILE)
        checks.require_dtype("input_tensor", x, MATH_FLOATS)
        checks.require_layout("input_tensor", x, Layout.TILE)
    return x


def _configured(
    x: TensorSpec, stable: bool, config: SoftmaxProgramConfig | None, compute_config: DeviceComputeKernelConfig | None
) -> Softmax:
    """The card's softmax in place with these configs, once they have passed its checks."""
    checks.hint("numeric_stable", stable, bool)
    checks.hint("compute_kernel_config", compute_config, DeviceComputeKernelConfig)
    checks.hint("program_config", config, SoftmaxProgramConfig)
    engine, shard = Engine.of(compute_config, float32=x.dtype is DataType.FLOAT32), x.memory_config.shard_spec
    if not isinstance(config, SoftmaxShardedMultiCoreProgramConfig):
        return Softmax(None, engine, stable)
    check_blocks(config, x)
    engine.check_subblock(config.subblock_w, config.block_w, "computes garbage")
    if shard:
        check_grid(shard, config.compute_with_storage_grid_size)
        if shard.width < x.padded_shape[-1]:
            card_warning(f"a shard has {shard.width} of {x.dims[-1]} columns, and the card takes each for a whole row")
    return Softmax(None, engine, stable, blocks=config)


@cached_rule
def softmax_plan(
    x: TensorSpec,
    dim: int,
    stable: bool,
    compute_config: DeviceComputeKernelConfig | None,
    memory_config: MemoryConfig | None,
    program_config: SoftmaxProgramConfig | None = None,
    in_place: bool = False,
) -> Plan:
    program = _configured(x, stable, program_config, compute_config)
    rank = len(x.dims)
    axis = checks.axis(dim, rank)
    if in_place and x.volume and (rank, axis) != (4, 3):
        card_limit(f"dim is {dim} of a rank-{rank} tensor; in place the card takes only the last of four")
    # TT-NN tilizes a row-major input for these two pairs of rank and dimension, and for no others.
    x = _as_read(x, tilizes=(rank, axis) in ((4, 3), (3, 1)) and not in_place)
    is_general = axis < rank - 1 or (rank > 4 and not in_place)
    if is_general and x.volume and x.dtype is DataType.FLOAT32 and not program.engine.is_float32:
        card_warning(
            f"along dim {dim} of this float32 tensor, the card needs fp32_dest_acc_en in compute_kernel_config"
        )
    of_rows = functools.partial(normalizing.softmax, ceiling=_ceiling(stable or is_general))
    kernel = functools.partial(normalizing.along, axis, of_rows, x.dtype)
    spec = placement.output_spec(x, memory_config or (None if x.volume else DRAM_MEMORY_CONFIG))
    program = program._replace(out=None if in_place else spec, axis=axis - rank, is_general=is_general)

    def card_kernel(runs: Sequence[Run], values: Held) -> Array:
        engine = card_softmax.engine_for(compute_config, x.dtype)
        if is_general:
            return card_softmax.along(engine, values, program.axis, x.dtype, tiles_held(runs))
        return card_softmax.of_rows(engine, values, x.dtype, stable, tiles_held(runs))

    return Plan(spec, kernel, program.steps, rounded=True, packed=True, card_kernel=card_kernel)


def softmax_golden(input_tensor: Array, dim: int = -1) -> Any:
    values = input_tensor.astype(np.float64)
    powers = np.exp(values - values.max(dim, keepdims=True, initial=-np.inf))
    return powers / powers.sum(dim, keepdims=True)


@register_operation("ttnn.softmax", golden=softmax_golden, pure=True, writes=())
def softmax(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`.

    Without `numeric_stable`, the card does not subtract the maximum along the last of up to four dimensions, so a row
    with an element above 88.7 overflows, and gives zeros. `compute_kernel_config` counts in card arithmetic.
    """
    plan = softmax_plan(input_tensor.spec, dim, numeric_stable, compute_kernel_config, memory_config)
    return launch_plan(plan, [input_tensor])


@register_operation("ttnn.softmax_in_place", golden=softmax_golden, pure=True, writes="input_tensor")
def softmax_in_place(
    input_tensor: Tensor,
    dim: int = -1,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """Overwrite a rank-4 tensor with its softmax along the last dimension. `program_config` is a speed hint."""
    plan = softmax_plan(input_tensor.spec, dim, numeric_stable, compute_kernel_config, None, program_config, True)
    return launch_plan(plan, [input_tensor], out=input_tensor)


@functools.lru_cache(maxsize=64)
def _mask_of_row(mask: Dims, dims: Dims, causal: bool) -> Array:
    """For each row of the input, the row of the mask that is added to it."""
    mask, dims = (1, *mask), (1, *dims)
    numbers = np.arange(math.prod(mask[:-1])).reshape(mask[-len(dims) : -1])
    chosen = numbers[..., np.arange(dims[-2]) % mask[-2] if causal else [0]]
    return np.broadcast_to(chosen, dims[:-1]).flatten()


def _batch(spec: TensorSpec) -> int:
    """The batch size, once the tensor is raised to rank 4."""
    return spec.dims[0] if len(spec.dims) > 3 else 1


def _check_mask(spec: TensorSpec, mask: TensorSpec, causal: bool, in_place: bool) -> None:
    shape, given = spec.dims, mask.dims
    described = f"the mask has shape {list(given)} for an input of {list(shape)}"
    if not given or not mask.volume:
        raise OpError(f"{described}, and must have at least one row")
    rows = (1, *given)[-2]
    is_cut = mask.layout is Layout.ROW_MAJOR and given[-1] == TILE_SIZE and rows * TILE_SIZE == spec.padded_shape[-1]
    leading = itertools.zip_longest(given[-3::-1], shape[-3::-1], fillvalue=1)
    is_as_wide = shape[-1] <= given[-1] <= spec.padded_shape[-1]
    if not (is_as_wide or is_cut) or any(size not in (1, full) for size, full in leading):
        raise OpError(f"{described}, to which it does not broadcast")
    if causal and not is_cut and rows < (1, *shape)[-2] and (1, *shape)[-2] % rows:
        raise OpError(f"{described}, whose rows its own do not divide")
    if in_place and mask.layout is Layout.ROW_MAJOR and not is_cut:
        card_limit(f"{described}; in ROW_MAJOR layout the card takes a row cut into rows of {TILE_SIZE}")
    if not in_place and (not is_as_wide or (mask.padded_shape[-2:][0] not in (1, TILE_SIZE) and len(given) > 1)):
        card_limit(f"{described}; unless in place, the card takes one row or one tile of rows, as wide as the input")
    if mask.memory_config.is_sharded():
        if mask.padded_shape != spec.padded_shape:
            card_limit(f"{described}; when it is sharded, the card takes equal shapes")
    elif math.prod(given[:-2]) != _batch(mask):
        card_limit(f"{described}; the card takes one mask for all heads")
    if not spec.memory_config.is_sharded() and _batch(mask) != _batch(spec):
        card_limit(f"the mask has shape {list(given)}; the card takes one for each of the batch of {_batch(spec)}")


def _check_cores(x: TensorSpec, config: SoftmaxShardedMultiCoreProgramConfig) -> None:
    """The card works out which mask a core needs from its place in the config's grid."""
    shards = math.prod(x.padded_shape) // max(config.block_h * config.block_w * x.tile.height * x.tile.width, 1)
    if shards != (cores := math.prod(config.compute_with_storage_grid_size)):
        card_warning(f"program_config has {cores} cores for {shards} shards; with a mask the card takes one for each")


@cached_rule
def masked_plan(
    x: TensorSpec,
    mask: TensorSpec | None,
    causal: bool,
    stable: bool,
    compute_config: DeviceComputeKernelConfig | None,
    memory_config: MemoryConfig | None,
    program_config: SoftmaxProgramConfig | None = None,
    in_place: bool = False,
    repeats_mask: bool = False,
) -> Plan:
    """`softmax(x * scale + mask)`. Its kernel takes the scale first."""
    program = _configured(x, stable, program_config, compute_config)
    checks.axis(-1, len(x.dims))
    x = _as_read(x, tilizes=not in_place)
    if mask and x.volume:
        _check_mask(x, mask, causal, in_place)
        if program.blocks and not mask.memory_config.is_sharded() and not repeats_mask:
            _check_cores(x, program.blocks)
        if in_place and not program.blocks and mask.layout is Layout.ROW_MAJOR:
            card_warning("the mask is ROW_MAJOR, which in place the card reads only with a sharded program_config")
    elif causal and x.volume:
        card_warning("the mask is said to be causal, and there is none")
    if mask and not causal and mask.layout is Layout.TILE and (1, 1, *mask.dims)[-2] not in (0, 1, TILE_SIZE):
        card_warning(
            f"the mask has shape {list(mask.dims)} and is not said to be causal, "
            "so the card adds its first row to every row of the input"
        )

    ceiling = _ceiling(stable)

    def uncut(added: Held) -> Held:
        """A row-major mask may be cut into rows of 32."""
        return added.reshape(*added.shape[:-2], 1, -1) if added.shape[-1] < x.dims[-1] else added

    def kernel(scale: float, values: Held, added: Held | None) -> Held:
        if added is None or not x.volume:
            return normalizing.softmax(x.dtype, values, scale, ceiling=ceiling)
        added = uncut(added)
        return normalizing.softmax(x.dtype, values, scale, added, _mask_of_row(added.shape, x.dims, causal), ceiling)

    def card_kernel(runs: Sequence[Run], scale: float, values: Held, added: Held | None) -> Array:
        engine = card_softmax.engine_for(compute_config, x.dtype)
        if added is not None:
            rows = np.asarray(uncut(added))[..., : x.dims[-1]]
            added = rows.reshape(-1, x.dims[-1])[_mask_of_row(rows.shape, x.dims, causal)].reshape(x.dims)
        elif scale != 1:  # as `attention_softmax` does it, in a program of its own
            values = card_elementwise.binary("multiply", values, x.dtype, scale)
        return card_softmax.of_rows(engine, values, x.dtype, stable, tiles_held(runs), scale, added)

    spec = placement.output_spec(x, memory_config)
    program = program._replace(out=None if in_place else spec, mask_rows=1 + (causal and not repeats_mask))
    return Plan(spec, kernel, program.steps, rounded=True, packed=True, card_kernel=card_kernel)


def _factor(scale: float | None, mask: Tensor | None) -> float:
    if scale is not None and mask is None:
        card_limit("there is a scale and no mask; the card scales only when it also masks")
    return 1.0 if scale is None else float(scale)


def masked_golden(x: Array, scale: float | None, mask: Array | None, is_causal_mask: bool = True) -> Any:
    scores = x.astype(np.float64) * (1 if scale is None else scale)
    if mask is not None:
        if mask.shape[-1] < x.shape[-1]:
            mask = mask.reshape(*mask.shape[:-2], 1, -1)
        mask = np.atleast_2d(mask)[..., : None if is_causal_mask else 1, : x.shape[-1]]
        scores = scores + mask.take(np.arange((1, *x.shape)[-2]) % mask.shape[-2], -2)
    return softmax_golden(scores).reshape(x.shape)


@register_operation("ttnn.scale_mask_softmax", golden=masked_golden, pure=True, writes=())
def scale_mask_softmax(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    is_causal_mask: bool = False,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = True,
) -> Tensor:
    """`softmax(input_tensor * scale + mask)` along the last dimension.

    Only the first row of the mask counts, unless `is_causal_mask`. `numeric_stable` is as in `ttnn.softmax`, and
    `compute_kernel_config` counts in card arithmetic.
    """
    x, factor = input_tensor, _factor(scale, mask)
    plan = masked_plan(x.spec, spec_of(mask), is_causal_mask, numeric_stable, compute_kernel_config, memory_config)
    return launch_plan(plan, [x, mask], args=[factor])


@register_operation("ttnn.scale_mask_softmax_in_place", golden=masked_golden, pure=True, writes="input_tensor")
def scale_mask_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    is_causal_mask: bool = False,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = False,
) -> Tensor:
    """`scale_mask_softmax` over the input. The mask may also be full height, or a row-major row cut into rows of 32.

    Unless told, it is not `numeric_stable`. `program_config` is a speed hint.
    """
    x, factor, configs = input_tensor, _factor(scale, mask), (compute_kernel_config, None, program_config)
    plan = masked_plan(x.spec, spec_of(mask), is_causal_mask, numeric_stable, *configs, in_place=True)
    return launch_plan(plan, [x, mask], out=x, args=[factor])


@register_operation(
    "ttnn.scale_causal_mask_hw_dims_softmax_in_place", golden=masked_golden, pure=True, writes="input_tensor"
)
def scale_causal_mask_hw_dims_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    program_config: SoftmaxProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    numeric_stable: bool = False,
) -> Tensor:
    """`scale_mask_softmax_in_place` with one mask of [1, 1, H, W], repeated down the rows of a sharded input.

    `program_config` is a speed hint.
    """
    x, factor, configs = input_tensor, _factor(scale, mask), (compute_kernel_config, None, program_config)
    if not x.is_sharded():
        card_limit("input_tensor is interleaved; the card takes it sharded")
    plan = masked_plan(x.spec, spec_of(mask), True, numeric_stable, *configs, True, True)
    return launch_plan(plan, [x, mask], out=x, args=[factor])
