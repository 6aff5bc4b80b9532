"""Reductions over any set of dimensions: sum, mean, max, min, var, std and prod, and their special cases."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final, Literal

import attrs
import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.programs import reduced_values, reductions
from opreg.ops.reduction import generic_steps, on_card
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.buffers import BFLOAT16_TILE, tile_bytes
from opreg.ops.rules.card_reductions import sum_across
from opreg.ops.rules.checks import MATH_FLOATS
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig, MathFidelity
from opreg.ops.rules.cores import largest_divisor
from opreg.ops.rules.engine import engine_of, pack
from opreg.ops.rules.members import register_member
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.statistics import Axes, Dim, average, extreme, listed, moments, reduced, total
from opreg.tensor import (
    DRAM_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    CoreRangeSet,
    DataType,
    Dims,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
)
from opreg.tensor.packed import widened


@attrs.frozen(eq=False)
class Reducer:
    """What tells one reduction from another."""

    reduce: Callable[..., Any]  # of the values, the axes, a scale, and the result's dtype or a spread's correction
    dtypes: tuple[DataType, ...] = (*MATH_FLOATS, DataType.UINT32)
    kind: reductions.Kind = "sum"
    is_spread: bool = False  # a variance or a standard deviation


def _variance(values: Held, axes: Axes, scale: float, correction: bool) -> Any:
    return moments(values, axes, correction)[1] * (scale * scale)


def _deviation(values: Held, axes: Axes, scale: float, correction: bool) -> Any:
    return np.sqrt(_variance(values, axes, scale, correction))


_VARIANCE, _DEVIATION = (Reducer(each, MATH_FLOATS, is_spread=True) for each in (_variance, _deviation))
_MAXIMUM, _MINIMUM = Reducer(partial(extreme, True), kind="max"), Reducer(partial(extreme, False), kind="min")


def axes_of(dim: Dim, rank: int) -> Axes:
    """The dimensions that `dim` names, from the front. As in PyTorch, a scalar takes 0 and -1."""
    axes = sorted(checks.axis(each, rank or 1) for each in listed(dim))
    if len(set(axes)) < len(axes):
        raise OpError(f"dim is {list(listed(dim))}, which names a dimension twice")
    return tuple(axes if axes and rank else range(rank))


def reduced_shape(spec: TensorSpec, axes: Axes, keepdim: bool) -> Dims:
    return tuple(1 if axis in axes else size for axis, size in enumerate(spec.dims) if keepdim or axis not in axes)


def require_elements(spec: TensorSpec, axes: Axes) -> None:
    for axis in axes:
        if not spec.dims[axis]:
            raise OpError(f"dimension {axis} of shape {list(spec.dims)} is empty, so it has no extreme")


def widened_if_padded(spec: TensorSpec) -> DataType:
    """TT-NN widens bfloat8_b in order to overwrite its padding, and some ops leave their result so."""
    is_padded = spec.volume != math.prod(spec.padded_shape)
    return DataType.BFLOAT16 if spec.dtype is DataType.BFLOAT8_B and is_padded else spec.dtype


def _placed(spec: TensorSpec, axes: Axes, result: TensorSpec, memory_config: MemoryConfig | None) -> TensorSpec:
    """The interleaved `result` of reducing `spec`, where the card puts it. Shards shrink with what they hold."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    config, rank = memory_config or spec.memory_config, len(spec.dims)
    if checks.is_nd_sharded(config) and (given := config.nd_shard_spec) and result.layout is Layout.TILE:
        sizes = [
            1 if axis in axes and axis >= rank - 2 else size
            for axis, size in enumerate(given.shard_shape, rank - len(given.shard_shape))
        ]
        shrunk = placement.nd_shards_like(attrs.evolve(given, shard_shape=sizes), result)
        return result.replace(memory_config=MemoryConfig(config.buffer_type, shrunk))
    asked = shards.resized_to_hold(shards.ignored_if_inherited(memory_config, spec), result)
    placed = placement.output_spec(spec, asked, shape=result.dims, dtype=result.dtype, layout=result.layout)
    return shards.lone_shard_as_width(placed)


def _reduced_spec(
    reducer: Reducer, x: TensorSpec, axes: Axes, keepdim: bool, config: MemoryConfig | None, layout: Layout | None
) -> TensorSpec:
    """Check a reduction as the card does, and place its result."""
    checks.hint("output_layout", layout, Layout)
    shape = reduced_shape(x, axes, keepdim)
    if reducer.kind in ("max", "min"):
        require_elements(x, axes)
    is_run = bool(x.volume and x.dims)  # TT-NN answers for the others without running a reduction
    if reducer.is_spread and x.volume and x.volume == math.prod(shape):  # one element each: any dtype, in tiles
        is_run = True
    elif is_run or x.dtype is DataType.BFLOAT4_B:
        checks.require_dtype("input_tensor", x, reducer.dtypes)
    dtype = widened_if_padded(x) if is_run and len(x.dims) > 3 and not reducer.is_spread else None
    layout = layout or (Layout.TILE if is_run else None)
    return _placed(x, axes, x.replace(shape=shape, dtype=dtype, layout=layout, memory_config=MemoryConfig()), config)


@cached_rule
def reduction_plan(
    reducer: Reducer,
    x: TensorSpec,
    dim: Dim,
    keepdim: bool,
    memory_config: MemoryConfig | None,
    config: DeviceComputeKernelConfig | None = None,
    grid: CoreRangeSet | None = None,
    layout: Layout | None = None,
    scale: int = 1,
    correction: bool = False,
    method: Literal["welford", "moments", "images"] = "welford",
) -> Plan:
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    checks.hint("sub_core_grids", grid, CoreRangeSet)
    axes = axes_of(dim, len(x.dims))
    output = _reduced_spec(reducer, x, axes, keepdim, memory_config, layout)
    option = bool(correction) if reducer.is_spread else output.dtype

    def kernel(scalar: float, values: Held) -> Any:
        return reducer.reduce(values, axes, scalar, option).reshape(output.dims)

    def steps(card: Card, x: CardTensor) -> CardTensor:
        if not reducer.is_spread:
            return reductions.reduce(card, x, axes, output, reducer.kind, scalar=scale, compute=config, cores=grid)
        if method == "welford" or x.spec.volume in (0, output.volume):
            return generic_steps.welford(card, x, axes, output, scale != 1, config)
        older = generic_steps.moments if method == "moments" else generic_steps.image_spread
        return older(card, x, axes, output, reducer is _DEVIATION)

    def card_kernel(runs: Sequence[Run], scalar: float, values: Held) -> Any:
        stages, is_root = reduced_values.stages_of(runs), reducer is _DEVIATION
        engine = engine_of(config, MathFidelity.HiFi3 if stages else MathFidelity.HiFi4, fp32_dest_acc_en=True)
        if not reducer.is_spread:
            y = reduced_values.reduce(stages, engine, values, reducer.kind, scalar)
        elif method == "welford":
            y = on_card.spread(engine, values, x.dtype, axes, scalar, correction, is_root)
        else:
            y = on_card.older_spread(stages, engine, values, scalar, correction, method == "images", is_root)
        return pack(y.reshape(output.dims), output.dtype, is_precise=True)  # a new shape has new blocks

    is_plain = x.dtype not in MATH_FLOATS or not x.dims or (reducer.is_spread and x.volume == output.volume)
    return Plan(output, kernel, steps, packed=True, card_kernel=None if is_plain else card_kernel)


def _scale(scalar: float) -> int:
    """One number for all the scalars that the card treats alike, so that they share a plan."""
    return 1 if scalar == 1 else -1 if scalar < 0 else 2


def _golden(reference: Any, x: Array, dim: Dim, keepdim: bool, scalar: float, correction: bool | None) -> Any:
    axis = None if dim is None or not x.ndim else tuple(np.ravel(dim)) or None
    options = {"ddof": int(bool(correction))} if reference in (np.var, np.std) else {}
    result = reference(x.astype(np.float64) * scalar, axis, keepdims=keepdim, **options)
    return result if x.dtype.kind == "f" else result.astype(np.int64).astype(x.dtype)


def _reduce(
    reducer: Reducer,
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    fast_and_approximate_mode: bool = False,
    output_layout: Layout | None = None,
) -> Tensor:
    """The {} of `input_tensor * scalar` over `dim`, or over every dimension.

    It is in tile layout unless `output_layout` says. `compute_kernel_config` counts in card arithmetic.
    `sub_core_grids` and `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """
    if correction is not None or fast_and_approximate_mode:
        checks.hint("correction", correction, bool)
        checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    scalar, config = checks.number(scalar, "scalar"), compute_kernel_config
    plan = reduction_plan(
        reducer, input_tensor.spec, dim, keepdim, memory_config, config, sub_core_grids, output_layout, _scale(scalar)
    )
    return launch_plan(plan, [input_tensor], args=[scalar])


def _spread(
    reducer: Reducer,
    input_tensor: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    scalar: float = 1.0,
    correction: bool = True,
    sub_core_grids: CoreRangeSet | None = None,
    use_legacy: bool = False,
) -> Tensor:
    """The {} of `input_tensor * scalar` over `dim`, or over every dimension, in tile layout.

    `correction` divides by one less than the count. `compute_kernel_config` and `use_legacy` count in card
    arithmetic, and `sub_core_grids` is a speed hint.
    """
    checks.hint("use_legacy", use_legacy, bool)
    scalar, placed = checks.number(scalar, "scalar"), (memory_config, compute_kernel_config, sub_core_grids, None)
    method: Final = "moments" if use_legacy else "welford"
    plan = reduction_plan(reducer, input_tensor.spec, dim, keepdim, *placed, _scale(scalar), correction, method)
    return launch_plan(plan, [input_tensor], args=[scalar])


sum = register_member("ttnn.sum", _reduce, Reducer(total), partial(_golden, np.sum), "sum")
mean = register_member("ttnn.mean", _reduce, Reducer(average, kind="mean"), partial(_golden, np.mean), "mean")
max = register_member("ttnn.max", _reduce, _MAXIMUM, partial(_golden, np.max), "maximum")
min = register_member("ttnn.min", _reduce, _MINIMUM, partial(_golden, np.min), "minimum")
var = register_member("ttnn.var", _spread, _VARIANCE, partial(_golden, np.var), "variance")
std = register_member("ttnn.std", _spread, _DEVIATION, partial(_golden, np.std), "standard deviation")


@cached_rule
def prod_plan(
    x: TensorSpec, dim: int | None, keepdim: bool, dims: Sequence[int] | None, memory_config: MemoryConfig | None
) -> Plan:
    if dims and dim is not None:
        raise OpError(f"dims is {list(dims)} and dim is {dim}; give one of them")
    if dims and not set(dims) <= {0, 1}:
        card_limit(f"dims is {list(dims)}; the card takes 0 and 1")
    checks.require_interleaved("input_tensor", x)
    is_widened = len(x.dims) > 3 and widened_if_padded(x) is DataType.BFLOAT16
    reducer = Reducer(partial(reduced, np.multiply), (x.dtype if is_widened else DataType.BFLOAT16,))
    axes = axes_of(dims or dim, len(x.dims))
    output = _reduced_spec(reducer, x, axes, keepdim or bool(dims), memory_config, None)
    named = axes if (dims or dim is not None) and len(x.dims) > 1 else None
    steps = partial(generic_steps.product, axes=named, out=output)

    def kernel(values: Held) -> Any:
        return reducer.reduce(values, axes, 1, output.dtype).reshape(output.dims)

    def card_kernel(_: Sequence[Run], values: Held) -> Any:
        return pack(on_card.product(widened(values), named).reshape(output.dims), output.dtype)

    return Plan(output, kernel, steps, packed=True, card_kernel=card_kernel)


def _prod_golden(input_tensor: Array, dim: Any, keepdim: bool, dims: Sequence[int] | None) -> Any:
    axis = tuple(dims) if dims else dim if input_tensor.ndim else None
    return np.prod(input_tensor.astype(np.float64), axis, keepdims=keepdim or bool(dims))


@register_operation("ttnn.prod", golden=_prod_golden, pure=True, writes=("dim", "output_tensor"))
def prod(
    input_tensor: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    dims: Sequence[int] | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The product over `dim`, or over every dimension.

    In its second form, `prod(x, output_tensor, dims=[0, 1])`, it keeps the dimensions and writes into `output_tensor`.
    Empty `dims` give a new scalar.
    """
    if isinstance(dim, Tensor):
        dim, output_tensor = None, dim
    plan = prod_plan(input_tensor.spec, dim, keepdim, dims, memory_config)
    return launch_plan(plan, [input_tensor], out=output_tensor if dims or dims is None else None)


def _of_each_image(reducer: Reducer, input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """The {} of each image in [N, C, H, W], with no correction, as [N, C, 1, 1]."""
    plan = reduction_plan(reducer, input_tensor.spec, (2, 3), True, memory_config, method="images")
    return launch_plan(plan, [input_tensor], args=[1.0])


var_hw = register_member(
    "ttnn.var_hw", _of_each_image, _VARIANCE, lambda x: x.var((2, 3), np.float64, keepdims=True), "variance"
)
std_hw = register_member(
    "ttnn.std_hw", _of_each_image, _DEVIATION, lambda x: x.std((2, 3), np.float64, keepdims=True), "standard deviation"
)


@cached_rule
def fast_reduce_plan(
    x: TensorSpec,
    dims: Sequence[int],
    is_new: bool,
    memory_config: MemoryConfig | None,
    config: DeviceComputeKernelConfig | None,
) -> Plan:
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    if not dims:
        raise OpError("dims is empty, and must name at least one dimension")
    if any(dim < 0 for dim in dims):
        card_limit(f"dims is {list(dims)}; the card takes {list(axes_of(dims, len(x.dims)))}, from the front")
    checks.require_layout("input", x, Layout.TILE)
    summed = x.replace(shape=x.padded_shape[-len(x.dims) :]) if is_new else x
    axes, reducer = axes_of(dims, len(summed.dims)), Reducer(total, MATH_FLOATS)
    output = _reduced_spec(reducer, summed, axes, True, memory_config or DRAM_MEMORY_CONFIG, None)
    steps = partial(reductions.add_tiles, axes=axes, config=output.memory_config, compute=config)

    def kernel(values: Held) -> Any:
        return total(values if x.dims == summed.dims else resized(widened(values), summed.dims), axes, 1, x.dtype)

    def card_kernel(runs: Sequence[Run], values: Held) -> Any:
        return reduced_values.reduce(
            reduced_values.stages_of(runs), engine_of(config), resized(widened(values), summed.dims)
        )

    return Plan(output.replace(dtype=x.dtype), kernel, steps, packed=True, card_kernel=card_kernel)


def _fast_reduce_golden(input: Array, dims: Sequence[int], output: Array | None) -> Any:
    padding = [
        (0, -size % TILE_SIZE * (axis >= -2 and output is None)) for axis, size in enumerate(input.shape, -input.ndim)
    ]
    return np.sum(np.pad(input, padding), tuple(dims), np.float64, keepdims=True)


@register_operation("ttnn.experimental.fast_reduce_nc", golden=_fast_reduce_golden, pure=True, writes="output")
def fast_reduce_nc(
    input: Tensor,
    *,
    dims: Sequence[int] = (),
    output: Tensor | None = None,
    memory_config: MemoryConfig | None = DRAM_MEMORY_CONFIG,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The sum over `dims`, which are kept. As on a card, a new result has the input's tile padding in its shape.

    `compute_kernel_config` counts in card arithmetic, and `sub_core_grids` is a speed hint.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    plan = fast_reduce_plan(input.spec, dims, output is None, memory_config, compute_kernel_config)
    return launch_plan(plan, [input], out=output)


@cached_rule
def split_sum_plan(
    x: TensorSpec, dim: int, split_size: int, config: MemoryConfig | None, compute: DeviceComputeKernelConfig | None
) -> Plan[list[TensorSpec]]:
    checks.hint("compute_kernel_config", compute, DeviceComputeKernelConfig)
    axis = checks.axis(dim, len(x.dims))
    if axis == len(x.dims) - 1 or not 0 < split_size <= x.dims[-1] or x.dims[-1] % split_size:
        raise OpError(
            f"split_size is {split_size} and dim {dim}; the one must divide the last dimension of {list(x.dims)}, "
            "and the other be before it"
        )
    if axis == len(x.dims) - 2 or split_size % TILE_SIZE:
        card_limit(f"dim is {dim} and split_size {split_size}; the card adds and splits whole tiles")
    checks.require_tiled("input_tensor", x, MATH_FLOATS)
    dims, count = (*x.dims[:axis], 1, *x.dims[axis + 1 : -1], split_size), x.dims[-1] // split_size
    part = placement.output_spec(x, config or DRAM_MEMORY_CONFIG, shape=dims)
    tile, at_once = tile_bytes(x), largest_divisor(x.dims[axis], 8)
    buffers = {"input": 2 * at_once * tile, "zeros": BFLOAT16_TILE, "output": 2 * tile}
    run = Run("reduce", "DeepseekMoEFastReduceNCDeviceOperation", buffers)

    def card_kernel(_: Sequence[Run], values: Held) -> Any:
        sums = sum_across(engine_of(compute, fp32_dest_acc_en=True), values, axis)
        return np.split(pack(sums, x.dtype), count, -1)

    return Plan(
        [part] * count,
        lambda values: np.split(total(values, (axis,)), count, -1),
        run,
        packed=True,
        card_kernel=card_kernel,
    )


def _split_sum_golden(input_tensor: Array, dim: int, split_size: int) -> Any:
    return np.split(input_tensor.sum(dim, np.float64, keepdims=True), input_tensor.shape[-1] // split_size, -1)


@register_operation("ttnn.experimental.deepseek_moe_fast_reduce_nc", golden=_split_sum_golden, pure=True, writes=())
def deepseek_moe_fast_reduce_nc(
    input_tensor: Tensor,
    dim: int,
    *,
    split_size: int,
    output_memory_config: MemoryConfig | None = DRAM_MEMORY_CONFIG,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> list[Tensor]:
    """The sum over `dim`, which is kept, in parts of `split_size` columns."""
    plan = split_sum_plan(input_tensor.spec, dim, split_size, output_memory_config, compute_kernel_config)
    return launch_plan(plan, [input_tensor])
