"""Another shape for the same elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, card_warning, device_of, register_operation
from opreg.device.steps import Steps
from opreg.errors import ArgumentTypeError, OpError
from opreg.ops.host.anywhere import run_plan
from opreg.ops.movement.moving import moving_plan, warn_of_unaligned_shards, with_pad_value
from opreg.ops.programs import shapes
from opreg.ops.programs.shapes import keeps_pages
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.checks import either
from opreg.ops.rules.moves import on_codes
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import interleaved
from opreg.tensor import (
    Array,
    CoreRangeSet,
    DataType,
    Dims,
    Enum,
    Layout,
    MemoryConfig,
    Shape,
    StorageType,
    Tensor,
    TensorSpec,
    integers,
    padding_of,
)
from opreg.tensor.packed import BLOCK

RESHAPED = (DataType.BFLOAT16, DataType.FLOAT32, DataType.BFLOAT8_B, DataType.INT32, DataType.UINT32)


class TileReshapeMapMode(Enum):
    """Whether a card keeps the page map of a tiled reshape between calls."""

    CACHE = 0
    RECREATE = 1


def _resolved(spec: TensorSpec, sizes: Sequence[int]) -> Dims:
    """The shape `sizes` with its -1 worked out, if it holds as many elements as `spec`."""
    shape = integers(sizes, "shape")
    known = math.prod(size for size in shape if size != -1)
    if shape.count(-1) > 1 or min(shape, default=0) < -1 or (-1 in shape and not known):
        raise OpError(f"shape is {list(shape)}; one size may be -1 if none is 0, and no other may be negative")
    dims = tuple(spec.volume // known if size == -1 else size for size in shape)
    if math.prod(dims) != spec.volume:
        raise OpError(f"shape {list(shape)} cannot hold the {spec.volume} elements of shape {list(spec.dims)}")
    return dims


@cached_rule
def reshape_plan(spec: TensorSpec, memory_config: MemoryConfig | None, storage: StorageType, *shape: int) -> Plan:
    checks.hint("memory_config", memory_config, MemoryConfig)
    dims, on_host = _resolved(spec, shape), storage is StorageType.HOST
    if dims == spec.dims and (memory_config is None or dims == spec.padded_shape):
        return Plan(spec, None)
    old, new = spec.memory_config, memory_config or spec.memory_config
    stays = (new.is_sharded(), new.buffer_type) == (old.is_sharded(), old.buffer_type)
    if keeps_pages(spec, dims) and (on_host or (stays and not checks.is_nd_sharded(spec))):
        padded = (*dims[:-2], *spec.padded_shape[-2:]) if spec.dims[-2:] == dims[-2:] and len(dims) > 1 else None
        return Plan(shards.with_2d_shards(spec).replace(shape=dims, padded_shape=padded), None)
    if not spec.volume:
        return Plan(placement.output_spec(spec, shape=dims), None)
    if not on_host:
        checks.require_dtype("a tensor whose pages change", spec, RESHAPED)
    plain = spec.replace(shape=dims, memory_config=MemoryConfig())
    config = shards.resized_to_hold(shards.ignored_if_inherited(memory_config, spec), plain)
    grid = old.shard_spec and old.shard_spec.grid
    if config is None and grid and grid.num_cores() != len(grid.bounding_box().cores()):
        # The card finds new shards only on a rectangle of cores.
        warn_of_unaligned_shards(input_tensor=spec)
        loose = plain.replace(memory_config=interleaved(old))
        return _copying_plan(spec, loose, lambda card, x: shapes.reshape(card, shapes.unsharded(card, x), loose))
    result = placement.output_spec(spec, config, shape=dims, shard_rule=shards.after_reshape)
    if spec.layout is Layout.TILE or len(dims) == 1:
        result = shards.lone_shard_as_width(result)
    warn_of_unaligned_shards(input_tensor=spec, result=result)
    return _copying_plan(spec, result, partial(shapes.reshape, out=result))


def _copying_plan(spec: TensorSpec, result: TensorSpec, steps: Steps | None = None) -> Plan:
    """With no `steps`, the copy stands in for a view that the card makes."""
    plan = moving_plan(result, result, lambda values: values.reshape(result.dims), steps or shapes.viewing(result))
    widths = {(1, *each.dims)[-1] for each in (spec, result)}
    cuts_blocks = spec.dtype.is_block_float and len(widths) > 1 and any(width % BLOCK for width in widths)
    return on_codes(plan, spec) if cuts_blocks else plan


@cached_rule
def padded_reshape_plan(
    spec: TensorSpec, dims: Dims, padded: Dims, memory_config: MemoryConfig | None, storage: StorageType, fill: float
) -> Plan:
    stored = tuple(spec.padded_shape)
    if math.prod(dims) == spec.volume:
        plan = reshape_plan(spec, memory_config, storage, *dims)
        result = plan.specs.replace(padded_shape=padded)
        grows = math.prod(result.padded_shape) > math.prod(stored)
        if plan.kernel:
            return _copying_plan(spec, result, partial(shapes.reshape, out=result))
        return _copying_plan(spec, result) if grows else Plan(result, None)
    result = spec.replace(shape=dims, padded_shape=padded)
    whole = tuple(result.padded_shape)
    if whole[-1] != stored[-1] or math.prod(whole) > math.prod(stored):
        raise OpError(
            f"to change the number of elements, padded_shape must have the rows of the input's, {list(stored)}, "
            f"and no more of them; got {list(padded)}"
        )
    if dims[-1:] != spec.dims[-1:]:
        checks.require_layout("a tensor whose rows are cut", spec, Layout.TILE)

    def kernel(values: Array) -> Array:
        return resized(resized(values, stored, fill).ravel()[: math.prod(whole)].reshape(whole), dims)

    plan = Plan(result, kernel, shapes.viewing(result), rounded=not fill)
    return plan if fill else on_codes(plan, spec)


def _only_changes_rows(spec: TensorSpec, dims: Dims) -> bool:
    """Whether `dims` has more or fewer rows than `spec`, all of them within its memory."""
    volume = math.prod(dims)
    return volume != spec.volume and dims[-1:] == spec.dims[-1:] and 0 < volume <= math.prod(spec.padded_shape)


def _reshape_golden(input_tensor: Array, shape: Any, padded_shape: Any, logical_shape: Any) -> Array:
    shape = tuple(logical_shape if shape is None else shape)
    if padded_shape is None or math.prod(shape) == input_tensor.size:
        return input_tensor.reshape(shape)
    matrix = np.atleast_2d(input_tensor)
    ends = [0] * (matrix.ndim - 2) + [-size % 32 for size in matrix.shape[-2:]]
    return np.resize(np.pad(matrix, [(0, end) for end in ends]), tuple(padded_shape))[tuple(map(slice, shape))]


@register_operation("ttnn.reshape", golden=_reshape_golden, pure=True, writes=())
def reshape(
    input_tensor: Tensor,
    shape: Sequence[int] | None = None,
    padded_shape: Sequence[int] | None = None,
    *,
    logical_shape: Sequence[int] | None = None,
    memory_config: MemoryConfig | None = None,
    pad_value: float | None = None,
    reshape_tile_mode: TileReshapeMapMode | None = None,
    recreate_mapping_tensor: TileReshapeMapMode | None = None,
    sub_core_grids: CoreRangeSet | None = None,
    skip_padding_fill: bool = False,
) -> Tensor:
    """The same elements in `shape`, where one size may be -1. It is a view if no page changes, and otherwise a copy.

    With `padded_shape`, `shape` may leave elements out, or take in padding. As in TT-NN, an unpadded tensor's own shape
    gives a view whatever `memory_config` is. A copy has `pad_value` in its padding, unless `skip_padding_fill`. The
    keywords between those two are speed hints.
    """
    if logical_shape is not None or pad_value or reshape_tile_mode or recreate_mapping_tensor or sub_core_grids:
        pad_value = None if skip_padding_fill else pad_value
        shape = either("shape", shape, logical_shape)
        checks.hint("pad_value", pad_value, Real)
        checks.hint("reshape_tile_mode", reshape_tile_mode or recreate_mapping_tensor, TileReshapeMapMode)
        checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    if shape is None:
        raise ArgumentTypeError("shape is missing")
    spec, dims, storage = input_tensor.spec, integers(shape, "shape"), input_tensor.storage_type()
    if type(shape) is Shape and padded_shape is None and _only_changes_rows(spec, dims):
        card_warning(
            f"shape {list(dims)} does not hold the elements of {list(spec.dims)}; the card does not check a Shape"
        )
        padded_shape = spec.replace(shape=dims, memory_config=MemoryConfig()).padded_shape
    if padded_shape is None:
        plan = reshape_plan(spec, memory_config, storage, *dims)
    else:
        padded = integers(padded_shape, "padded_shape")
        plan = padded_reshape_plan(spec, dims, padded, memory_config, storage, padding_of(input_tensor))
    return with_pad_value(plan, run_plan(plan, input_tensor), pad_value)


@cached_rule
def view_plan(spec: TensorSpec, shape: Sequence[int]) -> Plan:
    dims = _resolved(spec, shape)
    if not keeps_pages(spec, dims):
        raise OpError(
            f"shape {list(dims)} is not a view of {spec}: the last dimension must stay, and in tile layout the one "
            "before it must stay or be whole tiles on both sides; ttnn.reshape copies"
        )
    return Plan(shards.with_2d_shards(spec).replace(shape=dims), None)


@register_operation("ttnn.view", golden=lambda x, shape: x.reshape(tuple(shape)), pure=True, writes=())
def view(input_tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """A reshape that is refused unless it can share the input's memory."""
    return run_plan(view_plan(input_tensor.spec, shape), input_tensor)


@cached_rule
def experimental_view_plans(spec: TensorSpec, shape: Any) -> tuple[Plan, Plan]:
    """The view, and the copy that stands in for it if it does not fit a device's memory as the input does."""
    result = placement.output_spec(spec, shape=_resolved(spec, shape), shard_rule=shards.after_view)
    if math.prod(result.padded_shape) > math.prod(spec.padded_shape):
        raise OpError(f"{result} needs more memory than {spec}, which it would share; ttnn.reshape copies")
    copy, regroups_exponents = (
        _copying_plan(spec, result),
        spec.dtype.is_block_float and result.dims[-1:] != spec.dims[-1:],
    )
    return copy if regroups_exponents else Plan(result, None), copy


def _experimental_view_golden(input_tensor: Array, N: Any, C: Any, H: Any, W: Any, shape: Any) -> Array:
    return input_tensor.reshape((N, C, H, W) if W is not None else tuple(N if shape is None else shape))


@register_operation("ttnn.experimental.view", golden=_experimental_view_golden, pure=True, writes=())
def experimental_view(
    input_tensor: Tensor,
    N: Sequence[int] | int | None = None,
    C: int | None = None,
    H: int | None = None,
    W: int | None = None,
    *,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """The input's memory under another shape, given as one sequence or as four sizes. The last dimension may change."""
    spec, device = input_tensor.spec, input_tensor.device()
    plan, copy = experimental_view_plans(spec, (N, C, H, W) if isinstance(N, int) else either("shape", N, shape))
    fits = device is None or device.memory.footprint(plan.specs)[1] <= device.memory.footprint(spec)[1]
    return run_plan(plan if fits else copy, input_tensor)


@cached_rule
def reshape_on_device_plan(spec: TensorSpec, memory_config: MemoryConfig | None, *shape: int) -> Plan:
    if not keeps_pages(spec, _resolved(spec, shape)):
        checks.require_dtype("a tensor whose pages change", spec, (DataType.BFLOAT16, DataType.FLOAT32))
    plan = reshape_plan(spec, memory_config, StorageType.DEVICE, *shape)
    steps = partial(shapes.reshape_on_device, out=plan.specs)
    return plan if plan.kernel is None else _copying_plan(spec, plan.specs, steps)


@register_operation("ttnn.reshape_on_device", golden=lambda x, W, Z, Y, X: x.reshape(W, Z, Y, X), pure=True, writes=())
def reshape_on_device(
    input_tensor: Tensor, W: int, Z: int, Y: int, X: int, *, memory_config: MemoryConfig | None = None
) -> Tensor:
    """`reshape` of a device tensor to `[W, Z, Y, X]`."""
    device_of([input_tensor])
    shape = integers((W, Z, Y, X), "shape")
    return run_plan(reshape_on_device_plan(input_tensor.spec, memory_config, *shape), input_tensor)


def _squeeze_golden(input_tensor: Array, dim: Any) -> Array:
    if dim is None or not input_tensor.ndim:
        return input_tensor.squeeze()
    return input_tensor.squeeze(tuple(axis for axis in np.ravel(dim) if input_tensor.shape[axis] == 1))


@register_operation("ttnn.squeeze", golden=_squeeze_golden, pure=True, writes=())
def squeeze(input_tensor: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Drop those of the dimensions `dim`, or of all, that have size 1. It is a view where `reshape` gives one."""
    dims = input_tensor.spec.dims
    named = range(len(dims)) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    axes = {checks.axis(each, max(len(dims), 1)) for each in integers(named, "dim")}
    if len(axes) < len(named):
        raise OpError(f"dim is {list(named)}, and no dimension may be named twice")
    return reshape(input_tensor, tuple(size for axis, size in enumerate(dims) if size != 1 or axis not in axes))


@register_operation("ttnn.unsqueeze", golden=lambda x, dim: np.expand_dims(x, dim), pure=True, writes=())
def unsqueeze(input_tensor: Tensor, dim: int) -> Tensor:
    """Add a dimension of size 1 at `dim`. It is a view where `reshape` gives one."""
    dims = input_tensor.spec.dims
    if not -len(dims) - 1 <= operator.index(dim) <= len(dims):
        raise OpError(f"dim is {dim}, and a rank-{len(dims)} tensor takes from {-len(dims) - 1} to {len(dims)}")
    axis = dim % (len(dims) + 1)
    return reshape(input_tensor, (*dims[:axis], 1, *dims[axis:]))


@register_operation("ttnn.unsqueeze_to_4D", golden=lambda tensor: np.array(tensor, ndmin=4), pure=True, writes=())
def unsqueeze_to_4D(tensor: Tensor) -> Tensor:
    """A view with leading dimensions of size 1, up to rank 4."""
    if tensor.shape.rank > 4:
        card_limit(f"tensor has rank {tensor.shape.rank}; the card takes at most 4")
    return reshape(tensor, tensor.shape.to_rank(4))
