"""The norms of diffusion transformers, under `ttnn.experimental`.

Their `compute_kernel_config` changes values only under card arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.normalization import on_card
from opreg.ops.normalization.configs import LayerNormProgramConfig, overwritten
from opreg.ops.normalization.distributed import Options, check_statistics, statistics_spec
from opreg.ops.normalization.engine import Engine, tile_of, tiles_across
from opreg.ops.normalization.layer import check_affine, norm_golden, norm_plan
from opreg.ops.normalization.statistics import Form, normalized_golden, summary_golden
from opreg.ops.rules import checks, placement
from opreg.ops.rules.activation_goldens import activated
from opreg.ops.rules.activations import ActivationLike, fused_activation
from opreg.ops.rules.buffers import BFLOAT16_TILE, FLOAT32_TILE
from opreg.ops.rules.card_norms import pieces
from opreg.ops.rules.card_reductions import sum_rows
from opreg.ops.rules.checks import MATH_FLOATS, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.tensor import TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec, round_up

__all__ = [
    "dit_layernorm_post_allgather",
    "dit_layernorm_pre_allgather",
    "dit_rms_norm_unary_fused",
    "wan_fused_rmsnorm_post_allgather",
    "wan_fused_rmsnorm_pre_allgather",
]


def _check_input(x: TensorSpec, options: Options) -> Engine:
    checks.hint("compute_kernel_config", options.compute_kernel_config, DeviceComputeKernelConfig)
    checks.axis(-1, len(x.dims))
    checks.require_tiled("input_tensor", x, MATH_FLOATS if options.norm == "layer" else [DataType.BFLOAT16])
    checks.require_interleaved("input_tensor", x)
    return Engine.of(options.compute_kernel_config, float32=options.norm == "rms")


def _unary_golden(
    input_tensor: Array,
    epsilon: float,
    weight: Array | None,
    bias: Array | None,
    residual_input_tensor: Array | None,
    *,
    activation: ActivationLike,
) -> Array:
    scaled = norm_golden(
        input_tensor, epsilon=epsilon, weight=weight, bias=bias, residual_input_tensor=residual_input_tensor
    )
    return activated(scaled, activation)


@register_operation(
    "ttnn.experimental.dit_rms_norm_unary_fused", golden=_unary_golden, pure=True, writes="input_tensor"
)
def dit_rms_norm_unary_fused(
    input_tensor: Tensor,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    *,
    memory_config: MemoryConfig | None = None,
    program_config: LayerNormProgramConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    activation: ActivationLike = None,
) -> Tensor:
    """`activation` of `ttnn.rms_norm`, with the same speed hints. The input may be row-major."""
    checks.axis(-1, len(input_tensor.shape))
    x, residual, configs = input_tensor, residual_input_tensor, (memory_config, program_config, compute_kernel_config)
    plan = norm_plan(
        "rms", x.spec, spec_of(weight), spec_of(bias), spec_of(residual), *configs, fused_activation(activation)
    )
    return launch_plan(plan, [x, weight, bias, residual], out=overwritten(x, program_config), args=[float(epsilon)])


@cached_rule
def summary_plan(x: TensorSpec, options: Options) -> Plan:
    """The first half of either norm."""
    engine = _check_input(x, options)
    held = 2 * engine.registers
    if options.norm == "rms":
        form, name = Form.SQUARES, "FusedRMSNormPreAllGatherDeviceOperation"
        spec = x.replace(shape=(*x.dims[:-1], TILE_SIZE), dtype=options.dtype)
        buffers = {"scaler": BFLOAT16_TILE, "sum of squares": FLOAT32_TILE, "output": 2 * tile_of(spec)}
    else:
        form, name = Form.WELFORD, "PreAllGatherDeviceOperation"
        spec = statistics_spec(form, x, options.dtype, options.memory_config)
        buffers = {"mean and variance": held * engine.tile, "output": 4 * tile_of(spec)}

    def card_kernel(_: Sequence[Run], values: Array) -> Array:
        core = on_card.normalizer(options.compute_kernel_config, float32=options.norm == "rms")
        if form is Form.WELFORD:
            return pack(on_card.summarize(core, form, None, values), spec.dtype)
        squares = pieces(core.times(values, values)).sum(-2)  # the packer adds the tiles up in float32
        return pack(pieces(sum_rows(core.engine, squares))[..., 0, :], spec.dtype)

    run = Run("reduce", name, {"input": held * tile_of(x), **buffers}, config=engine)
    return Plan(spec, form.summarize, run, card_kernel=card_kernel)


@register_operation(
    "ttnn.experimental.dit_layernorm_pre_allgather", golden=partial(summary_golden, Form.WELFORD), pure=True, writes=()
)
def dit_layernorm_pre_allgather(
    input_tensor: Tensor,
    recip_tensor: Tensor | None = None,
    *,
    dtype: DataType = DataType.BFLOAT16,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Each row's mean in column 0, and its variance in column 32, of 64.

    `recip_tensor`, which older releases do not ask for, is a speed hint.
    """
    device_of([input_tensor, recip_tensor])
    options = Options("layer", dtype, memory_config, None, compute_kernel_config)
    return launch_plan(summary_plan(input_tensor.spec, options), [input_tensor])


def _rows(width: int, given: Array) -> Array:
    """The first row of each matrix, unless it is one row cut into rows of 32."""
    return np.atleast_2d(given)[..., :1, :] if given.shape[-1] == width else given.ravel()[:width]


def _modulated_golden(x: Array, stats: Array, *, epsilon: float, weight: Array | None, bias: Array | None) -> Any:
    scaled, rows = normalized_golden(Form.WELFORD, x, stats, epsilon), partial(_rows, x.shape[-1])
    return scaled * (1 if weight is None else rows(weight)) + (0 if bias is None else rows(bias))


@cached_rule
def modulation_plan(
    x: TensorSpec, stats: TensorSpec, weight: TensorSpec | None, bias: TensorSpec | None, options: Options
) -> Plan:
    engine = _check_input(x, options)
    check_statistics(Form.WELFORD, x, stats)
    check_affine(x, weight, bias, alike=False)
    checks.require_rank_4("input_tensor", x)
    if (weight is None) != (bias is None):
        card_limit("only one of weight and bias was given; the card takes both or neither")
    batch = x.dims[-3:-2]
    for name, dims in (("weight", weight and weight.dims), ("bias", bias and bias.dims)):
        if dims and (len(dims) > len(x.dims) or set(dims[:-3]) - {1} or dims[-3:-2] not in ((), (1,), batch)):
            raise OpError(f"{name} has shape {list(dims)}, and must have a row for all or each of {batch}")

    def kernel(epsilon: float, values: Array, gathered: Array, weight: Array | None, bias: Array | None) -> Any:
        scaled = Form.WELFORD.normalize(values, gathered, epsilon)
        scaled = scaled if weight is None else scaled * _rows(x.dims[-1], weight)
        return scaled if bias is None else scaled + _rows(x.dims[-1], bias)

    def card_kernel(_: Sequence[Run], epsilon: float, values: Array, gathered: Array, *given: Array | None) -> Array:
        core = on_card.normalizer(options.compute_kernel_config)
        rows = (None if each is None else _rows(x.dims[-1], each) for each in given)
        return pack(
            core.scaled(*on_card.standardize_part(core, Form.WELFORD, values, gathered, epsilon), *rows), spec.dtype
        )

    spec, block = placement.output_spec(x, options.memory_config, dtype=options.dtype), engine.registers
    buffers = {
        "input": 2 * block * tile_of(x),
        "statistics": 2 * tiles_across(stats) * tile_of(stats),
        "weight": round_up(tiles_across(x), block) * tile_of(weight),
        "bias": round_up(tiles_across(x), block) * tile_of(bias),
        "epsilon": BFLOAT16_TILE,
        "mean and variance": 3 * engine.tile,
        "normalized input": block * engine.tile,
        "output": 2 * block * tile_of(spec),
    }
    return Plan(
        spec, kernel, Run("map", "PostAllGatherDeviceOperation", buffers, config=engine), card_kernel=card_kernel
    )


@register_operation("ttnn.experimental.dit_layernorm_post_allgather", golden=_modulated_golden, pure=True, writes=())
def dit_layernorm_post_allgather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of a layer norm, given every device's `dit_layernorm_pre_allgather` side by side in `stats`.

    For an input of `[1, batch, rows, width]`, the weight and bias may be `[batch, 1, width]`.
    """
    options = Options("layer", dtype, memory_config, None, compute_kernel_config)
    plan = modulation_plan(input_tensor.spec, stats.spec, spec_of(weight), spec_of(bias), options)
    return launch_plan(plan, [input_tensor, stats, weight, bias], args=[checks.number(epsilon, "epsilon")])


@register_operation(
    "ttnn.experimental.wan_fused_rmsnorm_pre_allgather",
    golden=partial(summary_golden, Form.SQUARES),
    pure=True,
    writes=(),
)
def wan_fused_rmsnorm_pre_allgather(
    input_tensor: Tensor,
    *,
    dtype: DataType = DataType.BFLOAT16,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Each row's sum of squares in column 0 of 32.

    As in TT-NN, it lies where the input does, whatever `memory_config` says.
    """
    checks.hint("memory_config", memory_config, MemoryConfig)
    options = Options("rms", dtype, memory_config, None, compute_kernel_config)
    return launch_plan(summary_plan(input_tensor.spec, options), [input_tensor])


def _rotated_heads_golden(
    input_tensor: Array,
    stats: Array,
    epsilon: float,
    num_heads_per_device: int,
    weight: Array | None,
    transformation_mat: Array | None,
    rope_cos: Any,
    rope_sin: Any,
) -> Any:
    scaled = normalized_golden(Form.SQUARES, input_tensor, stats, epsilon) * (1 if weight is None else weight)
    heads = np.concatenate(np.split(scaled, num_heads_per_device, -1), 1)
    if transformation_mat is None:
        return heads
    turned = [tile @ transformation_mat for tile in np.split(heads, heads.shape[-1] // TILE_SIZE, -1)]
    return rope_cos * heads + rope_sin * np.concatenate(turned, -1)


def _as_heads(scaled: Array, count: int, transformation_mat: Array | None, rope_cos: Any, rope_sin: Any) -> Any:
    heads = scaled.reshape(1, scaled.shape[2], count, -1).swapaxes(1, 2).copy()
    if transformation_mat is None:
        return heads
    turned = heads.reshape(-1, TILE_SIZE) @ transformation_mat[0, 0]
    return heads * rope_cos + turned.reshape(heads.shape) * rope_sin


@cached_rule
def rotated_heads_plan(
    x: TensorSpec, stats: TensorSpec, optional: tuple[TensorSpec | None, ...], heads: int, options: Options
) -> Plan:
    """`optional` has the weight, the transformation and the two rotary tables."""
    engine = _check_input(x, options)
    if len(x.dims) != 4 or x.dims[:2] != (1, 1) or heads < 1 or x.dims[3] % (heads * TILE_SIZE):
        raise OpError(f"input_tensor has shape {list(x.dims)}, and must be [1, 1, rows, {heads} heads of whole tiles]")
    check_statistics(Form.SQUARES, x, stats)
    if stats.dtype.is_block_float:
        card_warning(f"stats has dtype {stats.dtype.label}; the card takes bfloat16 or float32")
    rows, width = x.dims[2:]
    table = 1, 1, rows, width // heads
    shapes = {"weight": (1, width), "transformation_mat": (1, 1, 32, 32), "rope_cos": table, "rope_sin": table}
    for (name, shape), each in zip(shapes.items(), optional, strict=True):
        if each:
            checks.require_layout(name, each, Layout.TILE)
            checks.require_shape(name, each, *shape)
    spec = placement.output_spec(x, options.memory_config, shape=(1, heads, *table[2:]), dtype=options.dtype)
    (weight, turn, cos, sin), block, head = optional, engine.registers, width // heads // TILE_SIZE
    buffers = {
        "input": 2 * block * tile_of(x),
        "statistics": 2 * tiles_across(stats) * tile_of(stats),
        "scaler and epsilon": 2 * BFLOAT16_TILE,
        "reciprocal deviation": engine.tile,
        "output": 2 * block * tile_of(spec),
        "weight": round_up(tiles_across(x), block) * tile_of(weight),
        "normalized input": bool(weight or turn) * block * engine.tile,
        "rotation": bool(turn) * (tile_of(turn) + head * (tile_of(cos) + tile_of(sin)) + block * tile_of(x)),
    }
    run = Run("map", "FusedRMSNormPostAllGatherDeviceOperation", buffers, config=engine)

    def kernel(epsilon: float, values: Array, gathered: Array, weight: Array | None, *rope: Any) -> Any:
        scaled = Form.SQUARES.normalize(values, gathered, epsilon)
        return _as_heads(scaled if weight is None else scaled * weight, heads, *rope)

    def card_kernel(_: Sequence[Run], epsilon: float, values: Array, gathered: Array, *rest: Any) -> Array:
        core = on_card.normalizer(options.compute_kernel_config, float32=True)
        scaled = core.scaled(*on_card.standardize_part(core, Form.SQUARES, values, gathered, epsilon), rest[0])
        return pack(_as_heads(scaled, heads, *rest[1:]), spec.dtype)

    return Plan(spec, kernel, run, card_kernel=card_kernel)


@register_operation(
    "ttnn.experimental.wan_fused_rmsnorm_post_allgather", golden=_rotated_heads_golden, pure=True, writes=()
)
def wan_fused_rmsnorm_post_allgather(
    input_tensor: Tensor,
    stats: Tensor,
    *,
    epsilon: float = 1e-5,
    num_heads_per_device: int = 1,
    weight: Tensor | None = None,
    transformation_mat: Tensor | None = None,
    rope_cos: Tensor | None = None,
    rope_sin: Tensor | None = None,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    """This device's part of an RMS norm of `[1, 1, rows, width]`, split into `[1, heads, rows, width / heads]`.

    `stats` holds every device's `wan_fused_rmsnorm_pre_allgather`. With `transformation_mat`, the heads are then turned
    as in `rotary_embedding_llama`.
    """
    if transformation_mat is not None and (rope_cos is None or rope_sin is None):
        raise OpError("transformation_mat needs both rope_cos and rope_sin")
    optional = weight, transformation_mat, rope_cos, rope_sin
    options = Options("rms", dtype, memory_config, None, compute_kernel_config)
    plan = rotated_heads_plan(input_tensor.spec, stats.spec, checks.specs_of(optional), num_heads_per_device, options)
    return launch_plan(plan, [input_tensor, stats, *optional], args=[checks.number(epsilon, "epsilon")])
