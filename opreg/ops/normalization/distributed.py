"""Norms of rows that are divided among devices: each sums up its part, these are gathered, and each normalizes.

`compute_kernel_config` and the legacy flags of `program_config` change values only under card arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, TypedDict, Unpack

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
    LayerNormShardedMultiCoreProgramConfig,
    Norm,
    check_configs,
    overwritten,
    require_reciprocals,
)
from opreg.ops.normalization.engine import Engine
from opreg.ops.normalization.layer import affine, check_affine, check_rows
from opreg.ops.normalization.layer_programs import RowNorm
from opreg.ops.normalization.statistics import Form, normalized_golden, summary_golden
from opreg.ops.rules import checks, placement
from opreg.ops.rules.checks import spec_of
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.engine import pack
from opreg.ops.rules.members import Default, spelled_out_first
from opreg.tensor import (
    TILE_SIZE,
    Array,
    CoreRange,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    ShardSpec,
    Tensor,
    TensorSpec,
)

_NARROW = (DataType.BFLOAT16, DataType.BFLOAT8_B)


class Options(NamedTuple):
    """The keywords that both halves of a norm take."""

    norm: Norm
    dtype: DataType | None
    memory_config: MemoryConfig | None
    program_config: LayerNormProgramConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    splits_rows: bool = False  # `use_2d_core_grid`

    def program(self, form: Form, x: TensorSpec, out: TensorSpec, **operands: TensorSpec | None) -> RowNorm:
        engine = Engine.of(self.compute_kernel_config)
        return RowNorm(x, out, engine, self.norm == "layer", form is Form.WELFORD, **operands)


def _options(norm: Norm, given: PreKeywords | PostKeywords, splits_rows: bool | None) -> Options:
    configs = given["memory_config"], given["program_config"], given["compute_kernel_config"]
    return Options(norm, given["dtype"], *configs, bool(splits_rows))


def _form(x: TensorSpec, residual: TensorSpec | None, options: Options) -> Form:
    """The form of the statistics for this input, once it has passed the checks that both halves make."""
    norm, _, memory_config, program_config, compute_kernel_config, _ = options
    checks.hint("memory_config", memory_config, MemoryConfig)
    checks.axis(-1, len(x.dims))
    checks.require_layout("input_tensor", x, Layout.TILE)
    check_rows(x, residual)
    sharded = x.memory_config.is_sharded()
    for_shards = isinstance(program_config, LayerNormShardedMultiCoreProgramConfig)
    if sharded and not for_shards:
        card_limit("input_tensor is sharded, for which the card needs a LayerNormShardedMultiCoreProgramConfig")
    program_config = program_config if sharded or not for_shards else None  # the card pays it no heed
    check_configs(norm, x, program_config, compute_kernel_config)
    welford = program_config is not None and program_config.use_welford
    if sharded and welford:
        card_warning("program_config has use_welford, which the card's distributed norms take only when interleaved")
    if sharded and x.padded_shape[-2] != TILE_SIZE:
        card_warning(f"input_tensor has shape {list(x.dims)}; when it is sharded, the card takes one tile of rows")
    if sharded and memory_config is not None and not memory_config.is_sharded():
        card_warning("memory_config is interleaved; for a sharded input_tensor the card takes a sharded one")
    return Form.of(norm, sharded, welford)


def statistics_spec(form: Form, x: TensorSpec, dtype: DataType | None, config: MemoryConfig | None) -> TensorSpec:
    """What the first half of a norm gives. That of a sharded input is on its first core."""
    checks.require_rank_4("input_tensor", x)
    shard = x.memory_config.shard_spec
    if shard is not None and (config is None or config.is_sharded()):
        corner = shard.grid.bounding_box().start
        shard = ShardSpec(CoreRangeSet([CoreRange(corner, corner)]), [shard.height, form.columns], shard.orientation)
        config, dtype = x.memory_config.with_shard_spec(shard), DataType.BFLOAT16
    return placement.output_spec(x, config, shape=(*x.dims[:-1], form.columns), dtype=dtype)


@cached_rule
def pre_gather_plan(
    x: TensorSpec, residual: TensorSpec | None, reciprocals: TensorSpec | None, options: Options
) -> Plan[tuple[TensorSpec, TensorSpec | None]]:
    """Its outputs are the statistics and, if the card writes it over the input, the sum with the residual."""
    form = _form(x, residual, options)
    if form is Form.WELFORD:
        require_reciprocals(reciprocals)
    spec = statistics_spec(form, x, options.dtype, options.memory_config if x.memory_config.is_sharded() else None)
    shard, program = x.memory_config.shard_spec, options.program(form, x, spec, residual=residual)
    keeps_sum = residual is not None and shard is not None

    def steps(card: Card, x: CardTensor, added: CardTensor | None) -> tuple[CardTensor, CardTensor | None]:
        run = program.sharded(card, shard, "first") if shard else program.first_half(card, options.splits_rows)
        return card.run(run, [x, added], spec), x if keeps_sum else None

    def kernel(values: Array, added: Array | None) -> tuple[Array, Array | None]:
        total = values if added is None else values + added
        return form.summarize(total), total if keeps_sum else None

    def card_kernel(runs: Sequence[Run], values: Array, added: Array | None) -> tuple[Array, Array | None]:
        core = on_card.normalizer(options.compute_kernel_config)
        core = core if shard or form is Form.WELFORD else core._replace(dtype=DataType.BFLOAT16)
        total = (core._replace(dtype=x.dtype) if shard else core).plus(values, added)
        stats = on_card.summarize(core, form, on_card.cut_of(runs) if shard else None, total)
        return pack(stats, spec.dtype), total if keeps_sum else None

    return Plan((spec, x if keeps_sum else None), kernel, steps, card_kernel=card_kernel)


class PreKeywords(TypedDict, total=False):
    dtype: Annotated[DataType, Default(DataType.BFLOAT16)]
    residual_input_tensor: Tensor | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    program_config: LayerNormProgramConfig | None
    memory_config: MemoryConfig | None
    fast_and_approximate_mode: Annotated[bool, Default(False)]


def _pre_gather(
    norm: Norm, x: Tensor, reciprocals: Tensor | None, given: PreKeywords, splits_rows: bool | None = None
) -> Tensor:
    checks.hint("fast_and_approximate_mode", given["fast_and_approximate_mode"], bool)
    residual = given["residual_input_tensor"]
    plan = pre_gather_plan(x.spec, spec_of(residual), spec_of(reciprocals), _options(norm, given, splits_rows))
    return launch_plan(plan, [x, residual], out=[None, x])[0]


def _golden_form(norm: Norm, config: LayerNormProgramConfig | None) -> Form:
    sharded = isinstance(config, LayerNormShardedMultiCoreProgramConfig)
    return Form.of(norm, sharded, config is not None and config.use_welford)


def _pre_golden(
    input_tensor: Array,
    *,
    residual_input_tensor: Array | None,
    program_config: LayerNormProgramConfig | None,
    norm: Norm = "rms",
) -> Array:
    x = input_tensor.astype(np.float64) + (0 if residual_input_tensor is None else residual_input_tensor)
    return summary_golden(_golden_form(norm, program_config), x)


@register_operation(
    "ttnn.layer_norm_pre_all_gather", golden=partial(_pre_golden, norm="layer"), pure=True, writes="input_tensor"
)
@spelled_out_first
def layer_norm_pre_all_gather(
    input_tensor: Tensor, *, recip_tensor: Tensor | None = None, **keywords: Unpack[PreKeywords]
) -> Tensor:
    """Two figures for each row of the input plus residual, in columns 0 and 32 of 64.

    They are the sum of squares and the sum; with `use_welford`, the mean and the variance; and for a sharded input,
    the mean and the mean square. As on the card, a sharded input is overwritten by its sum with the residual, and its
    statistics are bfloat16, while those of an interleaved input lie where it does. `recip_tensor` and
    `fast_and_approximate_mode` are speed hints.
    """
    return _pre_gather("layer", input_tensor, recip_tensor, keywords)


@register_operation("ttnn.rms_norm_pre_all_gather", golden=_pre_golden, pure=True, writes="input_tensor")
@spelled_out_first
def rms_norm_pre_all_gather(
    input_tensor: Tensor, *, use_2d_core_grid: bool | None = None, **keywords: Unpack[PreKeywords]
) -> Tensor:
    """Each row's sum of squares, or its mean square if the input is sharded, in column 0 of 32.

    The residual and the result are treated as in `layer_norm_pre_all_gather`. `use_2d_core_grid` and
    `fast_and_approximate_mode` are speed hints.
    """
    checks.hint("use_2d_core_grid", use_2d_core_grid, bool)
    return _pre_gather("rms", input_tensor, None, keywords, use_2d_core_grid)


def check_statistics(form: Form, x: TensorSpec, stats: TensorSpec) -> None:
    rank = len(x.dims)
    if rank < 2 or len(stats.dims) != rank or stats.dims[:-2] != x.dims[:-2] or stats.dims[-2] < x.dims[-2]:
        wanted = ", ".join(map(str, x.dims[:-1]))
        raise OpError(f"stats has shape {list(stats.dims)}, and must be [{wanted}, {form.columns} × devices]")
    if not stats.dims[-1] or stats.dims[-1] % form.columns:
        raise OpError(f"stats has {stats.dims[-1]} columns, and must have {form.columns} for each device")
    checks.require_layout("stats", stats, Layout.TILE)


@cached_rule
def post_gather_plan(
    x: TensorSpec, stats: TensorSpec, weight: TensorSpec | None, bias: TensorSpec | None, options: Options
) -> Plan:
    form, sharded, shard = _form(x, None, options), x.memory_config.is_sharded(), stats.memory_config.shard_spec
    check_affine(x, weight, bias, alike=sharded)
    check_statistics(form, x, stats)
    if not sharded:
        checks.require_dtype("input_tensor", x, _NARROW)
        if len(x.dims) != 4 and stats.dims != x.dims:
            card_limit(f"input_tensor has shape {list(x.dims)}; the card takes rank 4")
        if stats.dtype not in _NARROW:
            card_warning(f"stats has dtype {stats.dtype.label}; the card takes bfloat16 or bfloat8_b")
        for name, each in (("weight", weight), ("bias", bias)):
            if each and each.layout is Layout.ROW_MAJOR and each.dtype is not DataType.BFLOAT16:
                card_warning(f"{name} is ROW_MAJOR {each.dtype.label}; in that layout the card takes bfloat16")
    elif shard is None or shard.num_cores() != 1 or stats.dtype is not DataType.BFLOAT16:
        card_warning(f"stats is {stats}; beside a sharded input the card takes bfloat16, sharded onto one core")

    def kernel(epsilon: float, values: Array, gathered: Array, weight: Array | None, bias: Array | None) -> Array:
        return np.asarray(affine(form.normalize(values, gathered, epsilon), weight, bias))

    in_place = sharded and getattr(options.program_config, "inplace", False)
    spec = x if in_place else placement.output_spec(x, options.memory_config, dtype=options.dtype)
    program, own = options.program(form, x, spec, weight=weight, bias=bias), x.memory_config.shard_spec

    def steps(card: Card, x: CardTensor, *others: CardTensor | None) -> CardTensor:
        run = program.sharded(card, own, "second") if own else program.second_half(card, stats, options.splits_rows)
        return card.run(run, [x, *others], x if in_place else spec)

    def card_kernel(_: Sequence[Run], epsilon: float, values: Array, gathered: Array, *given: Array | None) -> Array:
        core = on_card.normalizer(options.compute_kernel_config, options.program_config)
        centred, factor = on_card.standardize_part(core, form, values, gathered, epsilon)
        return pack(core.scaled(centred, factor, *on_card.rows_of(x.dims[-1], *given)), spec.dtype)

    return Plan(spec, kernel, steps, card_kernel=card_kernel)


class PostKeywords(TypedDict, total=False):
    epsilon: Annotated[float, Default(1e-12)]
    weight: Tensor | None
    bias: Tensor | None
    memory_config: MemoryConfig | None
    compute_kernel_config: DeviceComputeKernelConfig | None
    program_config: LayerNormProgramConfig | None
    dtype: DataType | None


def _post_gather(norm: Norm, x: Tensor, stats: Tensor, given: PostKeywords, splits_rows: bool | None = None) -> Tensor:
    weight, bias = given["weight"], given["bias"]
    plan = post_gather_plan(x.spec, stats.spec, spec_of(weight), spec_of(bias), _options(norm, given, splits_rows))
    out = overwritten(x, given["program_config"]) if x.is_sharded() else None
    return launch_plan(plan, [x, stats, weight, bias], out=out, args=[checks.number(given["epsilon"], "epsilon")])


def _post_golden(
    input_tensor: Array,
    stats: Array,
    *,
    epsilon: float,
    weight: Array | None,
    bias: Array | None,
    program_config: LayerNormProgramConfig | None,
    norm: Norm = "rms",
) -> Any:
    scaled = normalized_golden(_golden_form(norm, program_config), input_tensor, stats, epsilon)
    width = scaled.shape[-1]
    scaled = scaled if weight is None else scaled * np.resize(weight, width)
    return scaled if bias is None else scaled + np.resize(bias, width)


@register_operation(
    "ttnn.layer_norm_post_all_gather", golden=partial(_post_golden, norm="layer"), pure=True, writes="input_tensor"
)
@spelled_out_first
def layer_norm_post_all_gather(input_tensor: Tensor, stats: Tensor, **keywords: Unpack[PostKeywords]) -> Tensor:
    """This device's part of a layer norm, given every device's `layer_norm_pre_all_gather` side by side in `stats`.

    Both halves must agree on `use_welford` and on whether the input is sharded. The blocks of `program_config` are
    speed hints.
    """
    return _post_gather("layer", input_tensor, stats, keywords)


@register_operation("ttnn.rms_norm_post_all_gather", golden=_post_golden, pure=True, writes="input_tensor")
@spelled_out_first
def rms_norm_post_all_gather(
    input_tensor: Tensor, stats: Tensor, *, use_2d_core_grid: bool | None = None, **keywords: Unpack[PostKeywords]
) -> Tensor:
    """This device's part of an RMS norm, given every device's `rms_norm_pre_all_gather` side by side in `stats`.

    The blocks of `program_config` and `use_2d_core_grid` are speed hints.
    """
    checks.hint("use_2d_core_grid", use_2d_core_grid, bool)
    return _post_gather("rms", input_tensor, stats, keywords, use_2d_core_grid)
