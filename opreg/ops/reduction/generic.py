"""Reductions over any set of dimensions: sum, mean, max, min, var and std."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from opreg.api import Plan, cached_rule, launch_plan
from opreg.errors import OpError
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.checks import MATH_FLOATS
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.members import register_member
from opreg.ops.rules.statistics import Axes, Dim, average, deviation, listed, total, variance
from opreg.tensor import Array, CoreRangeSet, DataType, Dims, Layout, MemoryConfig, Tensor, TensorSpec


@attrs.frozen(eq=False)
class Reducer:
    """What tells one reduction from another."""

    reduce: Callable[..., Any]  # of the values and the axes; a spread's also takes the correction
    dtypes: tuple[DataType, ...] = (*MATH_FLOATS, DataType.UINT32)
    is_extreme: bool = False
    is_spread: bool = False


VARIANCE, DEVIATION = (Reducer(each, MATH_FLOATS, is_spread=True) for each in (variance, deviation))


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


def reduced_spec(
    reducer: Reducer, x: TensorSpec, axes: Axes, keepdim: bool, config: MemoryConfig | None, layout: Layout | None
) -> TensorSpec:
    """Check a reduction as the card does, and place its result."""
    checks.hint("output_layout", layout, Layout)
    shape = reduced_shape(x, axes, keepdim)
    if reducer.is_extreme:
        require_elements(x, axes)
    on_card = bool(x.volume and x.dims)  # TT-NN answers for the others without running a reduction
    if reducer.is_spread and x.volume and x.volume == math.prod(shape):  # its answer is a tile, whatever the dtype
        on_card = True
    elif on_card or x.dtype is DataType.BFLOAT4_B:
        checks.require_dtype("input_tensor", x, reducer.dtypes)
    dtype = widened_if_padded(x) if on_card and len(x.dims) > 3 and not reducer.is_spread else None
    layout = layout or (Layout.TILE if on_card else None)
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
    correction: bool = False,
) -> Plan:
    checks.hint("compute_kernel_config", config, DeviceComputeKernelConfig)
    checks.hint("sub_core_grids", grid, CoreRangeSet)
    axes, options = axes_of(dim, len(x.dims)), [bool(correction)] if reducer.is_spread else []
    output = reduced_spec(reducer, x, axes, keepdim, memory_config, layout)

    def kernel(scalar: float, values: Array) -> Array:
        scaled = values if scalar == 1 else values * np.float64(scalar)
        return np.asarray(reducer.reduce(scaled, axes, *options)).reshape(output.dims)

    return Plan(output, kernel, "reduce")


def _golden(reference: Callable[..., Any]) -> Callable[..., Any]:
    def golden(input_tensor: Array, dim: Dim, keepdim: bool, scalar: float, correction: bool | None) -> Any:
        axis = None if dim is None or not input_tensor.ndim else tuple(np.ravel(dim)) or None
        options = {"ddof": int(bool(correction))} if reference in (np.var, np.std) else {}
        result = reference(input_tensor.astype(np.float64) * scalar, axis, keepdims=keepdim, **options)
        return result if input_tensor.dtype.kind == "f" else result.astype(np.int64).astype(input_tensor.dtype)

    return golden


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

    It is in tile layout unless `output_layout` says. `compute_kernel_config`, `sub_core_grids` and
    `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """
    if correction is not None or fast_and_approximate_mode:
        checks.hint("correction", correction, bool)
        checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
    plan = reduction_plan(
        reducer, input_tensor.spec, dim, keepdim, memory_config, compute_kernel_config, sub_core_grids, output_layout
    )
    return launch_plan(plan, [input_tensor], args=[checks.number(scalar, "scalar")])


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

    `correction` divides by one less than the count. `compute_kernel_config`, `sub_core_grids` and `use_legacy` are
    speed hints.
    """
    checks.hint("use_legacy", use_legacy, bool)
    plan = reduction_plan(
        reducer, input_tensor.spec, dim, keepdim, memory_config, compute_kernel_config, sub_core_grids, None, correction
    )
    return launch_plan(plan, [input_tensor], args=[checks.number(scalar, "scalar")])


sum = register_member("ttnn.sum", _reduce, Reducer(total), _golden(np.sum), "sum")
mean = register_member("ttnn.mean", _reduce, Reducer(average), _golden(np.mean), "mean")
max = register_member("ttnn.max", _reduce, Reducer(np.maximum.reduce, is_extreme=True), _golden(np.max), "maximum")
min = register_member("ttnn.min", _reduce, Reducer(np.minimum.reduce, is_extreme=True), _golden(np.min), "minimum")
var = register_member("ttnn.var", _spread, VARIANCE, _golden(np.var), "variance")
std = register_member("ttnn.std", _spread, DEVIATION, _golden(np.std), "standard deviation")
