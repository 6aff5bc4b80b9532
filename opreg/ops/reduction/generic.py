"""Reductions over any set of dimensions: sum, mean, max, min, var and std."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np

from opreg.api import cached_rule, launch_op, register_operation
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.checks import MATH_FLOATS
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.statistics import Axes, average, deviation, total, variance
from opreg.tensor import (
    Array,
    CoreRangeSet,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
)
from opreg.tensor.shape import integers

Dim: TypeAlias = int | Sequence[int] | None
Reduce: TypeAlias = Callable[[Array, Axes], Any]

_SUMMABLE = (*MATH_FLOATS, DataType.UINT32)


def listed(dim: Dim) -> Axes:
    """`dim` as a tuple, which is empty for every dimension."""
    if dim is None:
        return ()
    return (dim,) if type(dim) is int else integers(dim if isinstance(dim, Sequence) else [dim], "dim")


def axes_of(dims: Axes, rank: int) -> Axes:
    """The dimensions that `dims` names, from the front. As in PyTorch, a scalar takes 0 and -1."""
    axes = sorted(checks.axis(dim, rank or 1) for dim in dims)
    if len(set(axes)) < len(axes):
        raise OpError(f"dim is {list(dims)}, which names a dimension twice")
    return tuple(axes if dims and rank else range(rank))


def reduced_shape(spec: TensorSpec, axes: Axes, keepdim: bool) -> Axes:
    return tuple(1 if axis in axes else size for axis, size in enumerate(spec.dims) if keepdim or axis not in axes)


def require_elements(spec: TensorSpec, axes: Axes) -> None:
    for axis in axes:
        if not spec.dims[axis]:
            raise OpError(f"dimension {axis} of shape {list(spec.dims)} is empty, so it has no extreme")


def refilled_dtype(spec: TensorSpec) -> DataType:
    """TT-NN widens bfloat8_b in order to overwrite its padding, and some ops leave their result so."""
    is_padded = spec.volume != math.prod(spec.padded_shape)
    return DataType.BFLOAT16 if spec.dtype is DataType.BFLOAT8_B and is_padded else spec.dtype


_EXTREMES = _max, _min = np.maximum.reduce, np.minimum.reduce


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


@cached_rule
def plan(
    reduce: Reduce,
    dtypes: tuple[DataType, ...],
    spec: TensorSpec,
    dims: Axes,
    keepdim: bool,
    memory_config: MemoryConfig | None,
    scalar: float = 1.0,
    layout: Layout | None = None,
) -> tuple[Kernel, TensorSpec]:
    """The kernel and the output spec of a reduction."""
    axes = axes_of(dims, len(spec.dims))
    shape, scalar = reduced_shape(spec, axes, keepdim), operator.mul(scalar, 1.0)
    if reduce in _EXTREMES:
        require_elements(spec, axes)
    on_card = bool(spec.volume and spec.dims)  # TT-NN answers for the others without running a reduction
    is_dispersion = getattr(reduce, "func", reduce) in (variance, deviation)
    if is_dispersion and spec.volume and spec.volume == math.prod(shape):  # and for the spread of one element
        on_card = True
    elif on_card or spec.dtype is DataType.BFLOAT4_B:
        checks.require_dtype("input_tensor", spec, dtypes)
    dtype = refilled_dtype(spec) if on_card and len(spec.dims) > 3 and not is_dispersion else None

    def kernel(values: Array) -> Array:
        return np.asarray(reduce(values if scalar == 1 else values * np.float64(scalar), axes)).reshape(shape)

    checks.hint("output_layout", layout, Layout)
    layout = layout or (Layout.TILE if on_card else None)
    result = spec.replace(shape=shape, dtype=dtype, layout=layout, memory_config=MemoryConfig())
    return kernel, _placed(spec, axes, result, memory_config)


def _golden(reference: Callable[..., Any]) -> Callable[..., Any]:
    def golden(input_tensor: Array, dim: Dim, keepdim: bool, scalar: float, correction: bool | None) -> Any:
        axis = None if dim is None or not input_tensor.ndim else tuple(np.ravel(dim)) or None
        options = {"ddof": int(bool(correction))} if reference in (np.var, np.std) else {}
        result = reference(input_tensor.astype(np.float64) * scalar, axis, keepdims=keepdim, **options)
        return result if input_tensor.dtype.kind == "f" else result.astype(np.int64).astype(input_tensor.dtype)

    return golden


class Reduction(Protocol):
    def __call__(
        self, input_tensor: Tensor, dim: Dim = None, keepdim: bool = False, *,
        memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
        scalar: float = 1.0, correction: bool | None = None, sub_core_grids: CoreRangeSet | None = None,
        fast_and_approximate_mode: bool = False, output_layout: Layout | None = None,
    ) -> Tensor: ...  # fmt: skip


class Dispersion(Protocol):
    def __call__(
        self, input_tensor: Tensor, dim: Dim = None, keepdim: bool = False, *,
        memory_config: MemoryConfig | None = None, compute_kernel_config: DeviceComputeKernelConfig | None = None,
        scalar: float = 1.0, correction: bool = True, sub_core_grids: CoreRangeSet | None = None,
        use_legacy: bool = False,
    ) -> Tensor: ...  # fmt: skip


def _reduction(name: str, noun: str, reduce: Reduce, reference: Callable[..., Any]) -> Reduction:
    def body(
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
        checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
        if correction is not None or sub_core_grids is not None or fast_and_approximate_mode:
            checks.hint("correction", correction, bool)
            checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
            checks.hint("fast_and_approximate_mode", fast_and_approximate_mode, bool)
        given = input_tensor.spec
        kernel, spec = plan(reduce, _SUMMABLE, given, listed(dim), keepdim, memory_config, scalar, output_layout)
        return launch_op(kernel, [input_tensor], spec)

    body.__doc__ = f"""The {noun} of `input_tensor * scalar` over `dim`, or over every dimension.

    It is in tile layout unless `output_layout` says. `compute_kernel_config`, `sub_core_grids` and
    `fast_and_approximate_mode` are speed hints. `correction` has no effect, as in TT-NN.
    """
    return register_operation(f"ttnn.{name}", golden=_golden(reference), pure=True)(body)


def _dispersion(name: str, noun: str, reduce: Callable[..., Any], reference: Callable[..., Any]) -> Dispersion:
    corrected = partial(reduce, correction=True)

    def body(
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
        checks.hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
        checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
        checks.hint("use_legacy", use_legacy, bool)
        chosen = corrected if correction else reduce
        kernel, spec = plan(chosen, MATH_FLOATS, input_tensor.spec, listed(dim), keepdim, memory_config, scalar)
        return launch_op(kernel, [input_tensor], spec)

    body.__doc__ = f"""The {noun} of `input_tensor * scalar` over `dim`, or over every dimension, in tile layout.

    `correction` divides by one less than the count. `compute_kernel_config`, `sub_core_grids` and `use_legacy` are
    speed hints.
    """
    return register_operation(f"ttnn.{name}", golden=_golden(reference), pure=True)(body)


sum = _reduction("sum", "sum", total, np.sum)
mean = _reduction("mean", "mean", average, np.mean)
max = _reduction("max", "maximum", _max, np.max)
min = _reduction("min", "minimum", _min, np.min)
var = _dispersion("var", "variance", variance, np.var)
std = _dispersion("std", "standard deviation", deviation, np.std)
