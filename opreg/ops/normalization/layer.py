"""Layer norm and RMS norm."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, TypedDict, Unpack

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
from opreg.ops.normalization.configs import (
    LayerNormProgramConfig,
    Norm,
    check_configs,
    check_output_shards,
    overwritten,
    require_reciprocals,
)
from opreg.ops.normalization.engine import tile_of
from opreg.ops.normalization.layer_programs import RowNorm
from opreg.ops.programs import elementwise, memory
from opreg.ops.rules import checks, normalizing, placement
from opreg.ops.rules.checks import MATH_FLOATS, spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.members import Default, spelled_out_first
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreGrid,
    DataType,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    ceil_div,
    round_up,
)


class NormKeywords(TypedDict, total=False):
    epsilon: Annotated[float, Default(1e-12)]
    weight: Tensor | None
    bias: Tensor | None
    residual_input_tensor: Tensor | None
    memory_config: MemoryConfig | None
    program_config: LayerNormProgramConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None


def check_affine(spec: TensorSpec, weight: TensorSpec | None, bias: TensorSpec | None, alike: bool = True) -> None:
    """A weight or bias is one row of tiles, or row-major and cut into rows of 32; if `alike`, both the same."""
    width = spec.dims[-1] if spec.dims else 1
    for name, each in (("weight", weight), ("bias", bias)):
        if each is None:
            continue
        shape, last = list(each.dims), each.padded_shape[-1]
        if each.layout is Layout.TILE:
            if (shape or [1])[-1] != width or not each.volume:
                raise OpError(f"{name} has shape {shape}, and its last dimension must be the input's, {width}")
            if each.padded_shape[-2] != each.tile.height:
                card_limit(f"{name} has shape {shape}; the card takes one row of tiles")
        else:
            if not width <= each.volume <= round_up(width, TILE_SIZE):
                raise OpError(
                    f"{name} has shape {shape}, and needs one element for each of the input's {width} columns"
                )
            if last != TILE_SIZE:
                card_limit(
                    f"{name} is ROW_MAJOR with shape {shape}; the card takes [{ceil_div(width, 32)}, 32], or tiles"
                )
            checks.require_dtype(name, each, (DataType.BFLOAT16, DataType.FLOAT32))
    if weight and bias and alike:
        checks.require_layout("beside this weight, bias", bias, weight.layout)


def check_rows(spec: TensorSpec, residual: TensorSpec | None) -> None:
    """What every norm over the last dimension asks of its input and residual."""
    checks.require_dtype("input_tensor", spec, MATH_FLOATS)
    if spec.memory_config.memory_layout is TensorMemoryLayout.HEIGHT_SHARDED:
        card_limit("input_tensor is HEIGHT_SHARDED; the card takes it interleaved, or sharded by width or block")
    if residual is not None:
        checks.require_shape("residual_input_tensor", residual, *spec.dims)
        checks.require_layout("residual_input_tensor", residual, Layout.TILE)
        if residual.padded_shape != spec.padded_shape:
            card_limit(
                f"residual_input_tensor is padded to {residual.padded_shape}, and the input to {spec.padded_shape}"
            )
        if spec.memory_config.is_sharded() and residual.memory_config != spec.memory_config:
            card_limit(f"residual_input_tensor is {residual}; the card takes it sharded as the input is, {spec}")
        if spec.memory_config.is_sharded() and tile_of(residual) < tile_of(spec):
            card_warning(
                f"residual_input_tensor is {residual.dtype.label}; the card reads shards as {spec.dtype.label}"
            )


def _sign(card: Card, x: CardTensor, weight: CardTensor | None, bias: CardTensor | None, out: TensorSpec) -> CardTensor:
    """The card's RMS norm of a scalar."""
    x = elementwise.binary(card, x, elementwise.unary(card, x, out, config="abs"), out, config="divide")
    for name, operand in (("multiply", weight), ("add", bias)):
        x = elementwise.binary(card, x, operand, out, config=name) if operand else x
    return x


@cached_rule
def norm_plan(
    norm: Norm,
    x: TensorSpec,
    weight: TensorSpec | None,
    bias: TensorSpec | None,
    residual: TensorSpec | None,
    memory_config: MemoryConfig | None,
    program_config: LayerNormProgramConfig | None,
    compute_kernel_config: DeviceComputeKernelConfig | None,
    activation: Activation | None = None,
) -> Plan:
    centre = norm == "layer"
    float32 = centre or (activation is not None and x.dtype is DataType.FLOAT32)
    engine = check_configs(norm, x, program_config, compute_kernel_config, float32)
    if centre and not x.dims:
        raise OpError("input_tensor is a scalar, and needs a dimension to normalize over")
    width, output = x.dims[-1] if x.dims else 1, placement.output_spec(x, memory_config)
    sharded = x.memory_config.is_sharded()
    # Except in `rms_norm`, the card also takes rows that are interleaved and as wide as whole tiles.
    needs_tiles = (not centre and activation is None) or (x.volume and (width % TILE_SIZE or sharded))
    if x.dims and needs_tiles:
        checks.require_layout("input_tensor", x, Layout.TILE)
    if not x.volume:
        return Plan(output, lambda epsilon, values, *_: values, lambda card, x, *_: memory.clone(card, x, output))
    if x.dims and sharded and output.memory_config.memory_layout is not x.memory_config.memory_layout:
        card_limit(f"the output is {output}; the card shards it in the same way as the input, {x}")
    check_rows(x, residual)
    check_affine(x, weight, bias)
    in_place, welford = (getattr(program_config, name, False) for name in ("inplace", "use_welford"))
    check_output_shards(x, x if in_place else output)
    if x.dims and x.layout is Layout.ROW_MAJOR and x.dtype is DataType.FLOAT32 and not engine.is_float32:
        card_warning("input_tensor is ROW_MAJOR float32, for which the card needs fp32_dest_acc_en")
    shard = x.memory_config.shard_spec
    program = RowNorm(x, output, engine, centre, welford, weight, bias, residual)

    def steps(card: Card, x: CardTensor, *others: CardTensor | None) -> CardTensor:
        if not x.spec.dims:
            return _sign(card, x, others[0], others[1], output)
        run = program.sharded(card, shard) if shard else program.interleaved(card)
        return card.run(run, [x, *others], x if in_place else output)

    read_as = DataType.BFLOAT16 if activation and x.dtype.is_block_float else x.dtype

    def kernel(epsilon: float, values: Held, weight: Held | None, bias: Held | None, added: Held | None) -> Held:
        result = normalizing.normalize(read_as, values, added, weight, bias, width, epsilon, centre)
        return activation.packed(result, x.dtype) if activation else result

    def card_kernel(runs: Sequence[Run], epsilon: float, values: Held, *others: Held | None) -> Array:
        core, cut = on_card.normalizer(compute_kernel_config, program_config, float32), on_card.cut_of(runs)
        centred, factor = on_card.standardize_rows(core, cut, np.asarray(values), others[2], epsilon)
        result = core.scaled(centred, factor, *on_card.rows_of(width, *others[:2]))
        return pack(core.engine.apply(activation, result) if activation else result, x.dtype)

    is_modelled = x.dims and x.dtype in MATH_FLOATS
    return Plan(output, kernel, steps, rounded=True, packed=True, card_kernel=card_kernel if is_modelled else None)


def _normalize(norm: Norm, x: Tensor, epsilon: float, given: NormKeywords) -> Tensor:
    weight, bias, residual = given["weight"], given["bias"], given["residual_input_tensor"]
    configs = given["memory_config"], given["program_config"], given["compute_kernel_config"]
    plan = norm_plan(norm, x.spec, spec_of(weight), spec_of(bias), spec_of(residual), *configs)
    return launch_plan(plan, [x, weight, bias, residual], out=overwritten(x, configs[1]), args=[float(epsilon)])


def affine(values: Array, weight: Array | None, bias: Array | None) -> Any:
    width = values.shape[-1]
    return values * (1 if weight is None else weight.flat[:width]) + (0 if bias is None else bias.flat[:width])


def norm_golden(
    input_tensor: Array, *, epsilon: float, weight: Array | None, bias: Array | None,
    residual_input_tensor: Array | None, eps: float | None = None, centre: bool = False,
) -> Any:  # fmt: skip
    x = np.atleast_1d(input_tensor).astype(np.float64) + (0 if residual_input_tensor is None else residual_input_tensor)
    x -= x.mean(-1, keepdims=True) if centre else 0
    scaled = x / np.sqrt((x * x).mean(-1, keepdims=True) + (epsilon if eps is None else eps))
    return affine(scaled, weight, bias).reshape(input_tensor.shape)


@register_operation("ttnn.layer_norm", golden=partial(norm_golden, centre=True), pure=True, writes="input_tensor")
@spelled_out_first
def layer_norm(
    input_tensor: Tensor,
    *,
    recip_tensor: Tensor | None = None,
    core_grid: CoreGrid | None = None,
    **keywords: Unpack[NormKeywords],
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias` along the last dimension of `x`, the input plus residual.

    `recip_tensor` and `core_grid` are speed hints. So are `program_config` (but for its `inplace`) and
    `compute_kernel_config`, except under card arithmetic.
    """
    checks.hint("recip_tensor", recip_tensor, Tensor)
    checks.hint("core_grid", core_grid, CoreGrid)
    if getattr(keywords["program_config"], "use_welford", False):
        require_reciprocals(spec_of(recip_tensor))
    return _normalize("layer", input_tensor, keywords["epsilon"], keywords)


@register_operation("ttnn.rms_norm", golden=norm_golden, pure=True, writes="input_tensor")
@spelled_out_first
def rms_norm(input_tensor: Tensor, *, eps: float | None = None, **keywords: Unpack[NormKeywords]) -> Tensor:
    """`x / sqrt(mean(x²) + epsilon) * weight + bias` along the last dimension of `x`, the input plus residual.

    `eps` is an older name for `epsilon`. `program_config` (but for its `inplace`) and `compute_kernel_config` are speed
    hints, except under card arithmetic.
    """
    return _normalize("rms", input_tensor, keywords["epsilon"] if eps is None else eps, keywords)
