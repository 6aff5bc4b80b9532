"""Joining a tensor to others, or to a constant. Empty inputs are settled here, so no kernel or graph meets one."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    cached_rule,
    card_limit,
    card_warning,
    device_of,
    launch_plan,
    register_operation,
    view,
)
from opreg.errors import ArgumentTypeError, OpError, type_name
from opreg.ops.host.anywhere import run_plan
from opreg.ops.host.filling import full
from opreg.ops.movement.copies import clone, to_memory_config
from opreg.ops.movement.layouts import to_layout
from opreg.ops.movement.moving import moving_plan, warn_of_unaligned_shards, with_pad_value
from opreg.ops.movement.reshaping import unsqueeze
from opreg.ops.programs import joins, slices
from opreg.ops.rules import checks, placement, shards
from opreg.ops.rules.checks import either, number
from opreg.ops.rules.dtypes import TILIZABLE, dtype_after_padding_fill, dtype_through_rows, row_major_dtype
from opreg.ops.rules.moves import joined, on_codes
from opreg.ops.rules.shapes import surrounded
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
    integers,
    quantize,
)


def _joint_form(specs: Sequence[TensorSpec], axis: int) -> tuple[DataType, Layout]:
    """The dtype and layout of a concat. The card can join padded tiles only as rows."""
    tiled = [spec for spec in specs if spec.layout is Layout.TILE]
    rows = [spec for spec in specs if spec.layout is not Layout.TILE]
    has_padding = any(len(spec.dims) == 1 or spec.padded_shape[axis] != spec.dims[axis] for spec in tiled)
    if has_padding and rows:
        card_limit("tensors with padding along dim must all be in TILE layout; ttnn.to_layout gives it")
    fit_tiles = not any(size % TILE_SIZE for spec in rows for size in (1, *spec.dims)[-2:])
    layout = specs[0].layout if fit_tiles else Layout.ROW_MAJOR
    as_rows = has_padding or layout is Layout.ROW_MAJOR
    if len({row_major_dtype(spec.dtype) if as_rows and spec.dtype in TILIZABLE else spec.dtype for spec in specs}) > 1:
        raise OpError(f"tensors must have one dtype, got {', '.join(spec.dtype.label for spec in specs)}")
    if has_padding:
        dtype_through_rows(tiled[0], "joining along a padded dim")
    return row_major_dtype(specs[0].dtype) if as_rows else specs[0].dtype, layout


def _check_shards(specs: Sequence[TensorSpec], axis: int, config: MemoryConfig) -> None:
    configs = [config, *(spec.memory_config for spec in specs)]
    if not any(each.is_sharded() for each in configs):
        return
    from_end = axis - len(specs[0].dims)
    kinds, joined = {each.memory_layout for each in configs}, {-1: shards.HEIGHT, -2: shards.WIDTH}.get(from_end)
    grids = {each.shard_spec.grid for each in configs if each.shard_spec}
    if kinds != {joined} or len(grids) > 1 or (from_end == -2 and len(specs) == 2):
        card_limit(
            "the card joins height shards along the last dim, and three or more width shards along the one before; "
            "all tensors and memory_config must be sharded in that way on one grid, or all interleaved"
        )


def _heeds_groups(specs: Sequence[TensorSpec]) -> bool:
    return len(specs) == 2 and specs[0].memory_config.is_sharded()


@cached_rule
def concat_plan(dim: int, memory_config: MemoryConfig | None, groups: int, has_cores: bool, *specs: TensorSpec) -> Plan:
    """There is no kernel if an input is empty."""
    checks.hint("memory_config", memory_config, MemoryConfig)
    if operator.index(groups) > 1 and not _heeds_groups(specs):
        card_warning(f"groups is {groups}, which the card ignores unless it joins two height-sharded tensors")
        groups = 1
    first, config = specs[0].dims, memory_config or DRAM_MEMORY_CONFIG
    axis = checks.axis(dim, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for place, spec in enumerate(specs):
        if len(spec.dims) != len(first) or (spec.dims[:axis], spec.dims[axis + 1 :]) != (before, after):
            raise OpError(
                f"tensors must have the same shape but for dim {dim}: "
                f"tensor 0 is {list(first)}, and tensor {place} is {list(spec.dims)}"
            )
    sizes = [spec.dims[axis] for spec in specs]
    if groups < 1 or any(size % groups for size in sizes):
        raise OpError(f"groups must be positive and divide each size along dim, {sizes}; got {groups}")
    dtype, layout = _joint_form(specs, axis)
    _check_shards(specs, axis, config)
    dims = (*before, sum(sizes), *after)
    result = placement.output_spec(specs[0], config, shape=dims, dtype=dtype, layout=layout)
    if not all(spec.volume for spec in specs):
        return Plan(result, None)

    def interleave(*parts: Array) -> Array:
        return np.concatenate([part.reshape(*before, groups, -1, *after) for part in parts], axis + 1).reshape(dims)

    def steps(card: Card, *parts: CardTensor) -> CardTensor:
        return joins.concat(card, parts, axis, result, as_they_are=has_cores and not config.is_sharded())

    if groups > 1:
        return on_codes(Plan(result, interleave, steps, rounded=True), *specs)
    return Plan(result, lambda *parts: joined(parts, axis, dims, dtype), steps, rounded=True, packed=True)


def _concat_of_the_rest(tensors: Sequence[Tensor], result: TensorSpec, axis: int) -> Tensor:
    """The checked `result` of joining `tensors`, of which some are empty, by a call that has none of those."""
    config, device = result.memory_config, device_of(tensors)
    if 0 in result.dims[:axis] + result.dims[axis + 1 :]:
        return full(result.dims, 0, result.dtype, result.layout, device, config)
    kept = [tensor for tensor in tensors if tensor.spec.volume] or [tensors[0]]
    kept = [tensor if tensor.layout is result.layout else to_layout(tensor, result.layout) for tensor in kept]
    if len(kept) == 1:
        return clone(kept[0], dtype=result.dtype, memory_config=config)
    return concat(kept, axis, memory_config=config)


def _concat_golden(tensors: Sequence[Array], dim: int, groups: int) -> Array:
    pieces = zip(*(np.split(tensor, groups, dim) for tensor in tensors), strict=True)
    return np.concatenate([piece for group in pieces for piece in group], dim)


def _listed_specs(name: str, tensors: Sequence[Tensor]) -> list[TensorSpec]:
    if not isinstance(tensors, list | tuple):
        raise ArgumentTypeError(f"{name} must be a list of tensors, got {type_name(tensors)}")
    if not tensors:
        raise OpError(f"{name} must hold at least one tensor, got none")
    specs = [each.spec for each in tensors if isinstance(each, Tensor)]
    if len(specs) < len(tensors):
        raise ArgumentTypeError(f"each of {name} must be a ttnn.Tensor, got {', '.join(map(type_name, tensors))}")
    return specs


@register_operation("ttnn.concat", golden=_concat_golden, pure=True, writes="output_tensor")
def concat(
    tensors: Sequence[Tensor],
    dim: int = 0,
    *,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
    groups: int = 1,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Join tensors along `dim`, in DRAM unless told. One tensor that is there already gives a view.

    With `groups`, each of two height-sharded tensors is cut into that many parts along `dim`, and the result has both
    first parts, then both second, and so on. As on a card, other tensors are joined plainly. bfloat8_b with padding
    along `dim` gives bfloat16. `sub_core_grids` is a speed hint.
    """
    specs = _listed_specs("tensors", tensors)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    if output_tensor is not None:
        card_limit("output_tensor must be None")
    elif len(tensors) == 1:
        device_of(tensors)
        checks.axis(dim, tensors[0].shape.rank)
        config = memory_config or DRAM_MEMORY_CONFIG
        return view(tensors[0]) if tensors[0].memory_config() == config else to_memory_config(tensors[0], config)
    plan = concat_plan(dim, memory_config, groups, sub_core_grids is not None, *specs)
    if plan.kernel is not None:
        return launch_plan(plan, tensors, out=output_tensor)
    joined = _concat_of_the_rest(tensors, plan.specs, dim % len(plan.specs.dims))
    return joined if output_tensor is None else to_memory_config(joined, plan.specs.memory_config, None, output_tensor)


def _concat_received(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The golden sees no shards, so it must be told when the card ignores `groups`."""
    tensors = args[0] if args else kwargs.get("tensors")
    specs = [each.spec for each in tensors if isinstance(each, Tensor)] if isinstance(tensors, list | tuple) else []
    return args, kwargs if _heeds_groups(specs) else kwargs | {"groups": 1}


vars(concat)["received"] = _concat_received


@register_operation("ttnn.stack", golden=lambda tensors, dim: np.stack(tensors, dim), pure=True, writes=())
def stack(input_tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Join tensors of one shape along a new dimension, in DRAM."""
    if len(shapes := {spec.dims: None for spec in _listed_specs("input_tensors", input_tensors)}) > 1:
        raise OpError(f"input_tensors must have one shape, got {' and '.join(str(list(each)) for each in shapes)}")
    return concat([unsqueeze(tensor, dim) for tensor in input_tensors], dim)


def _widths(dims: Dims, padding: Any, start: Any) -> tuple[Dims, ...]:
    """How much goes before and after each dimension, from either of the forms that `pad` takes."""
    if start is not None:
        shape, start = integers(padding, "output_padded_shape"), integers(start, "input_tensor_start")
        if not len(shape) == len(start) == len(dims):
            raise OpError(f"output_padded_shape and input_tensor_start must have the input's rank, {len(dims)}")
        padding = [(at, total - at - size) for at, total, size in zip(start, shape, dims, strict=True)]
    if not isinstance(padding, Sequence):
        raise ArgumentTypeError(f"padding must be a list of (before, after) pairs, got {padding!r}")
    widths = tuple(integers(pair, "each entry of padding") for pair in padding)
    if len(widths) > len(dims) or any(len(pair) != 2 or min(pair) < 0 for pair in widths):
        raise OpError(f"padding must be at most {len(dims)} (before, after) pairs, none negative; got {list(widths)}")
    return ((0, 0),) * (len(dims) - len(widths)) + widths


@cached_rule
def pad_plan(
    spec: TensorSpec, padding: Any, start: Any, config: MemoryConfig | None, on_host: bool, multicore: bool
) -> Plan:
    widths = _widths(spec.dims, padding, start)
    if not any(map(any, widths)):
        return Plan(spec, None)
    dims = tuple(before + size + after for size, (before, after) in zip(spec.dims, widths, strict=True))
    inside = tuple(slice(at, at + size) for (at, _), size in zip(widths, spec.dims, strict=True))

    def kernel(fill: float, values: Held) -> Held:
        return surrounded(values, dims, inside, quantize(fill, row_major_dtype(spec.dtype)))

    if on_host:
        return moving_plan(spec, placement.output_spec(spec, DRAM_MEMORY_CONFIG, shape=dims), kernel)
    if len(dims) > 4 and dims[:-3] != spec.dims[:-3]:
        card_limit(f"above rank 4 the card pads only the last three dimensions, got padding {list(widths)}")
    if spec.layout is Layout.TILE and any(before for before, _ in widths):
        card_limit(f"in TILE layout the card pads only at the end of a dimension, got padding {list(widths)}")
    dtype = dtype_after_padding_fill("input_tensor", spec)
    if spec.layout is not Layout.TILE or any(map(operator.gt, dims[::-1], spec.padded_shape[::-1])):
        checks.require_dtype("input_tensor", spec, TILIZABLE)
        if spec.layout is Layout.TILE and len(dims) == 1:
            card_limit(f"the card pads a tiled vector only within its last tile, to {spec.padded_shape[-1]} here")
    config, plain = shards.ignored_if_inherited(config, spec), spec.replace(shape=dims, memory_config=MemoryConfig())
    if config is not None and not shards.can_hold(config, plain):
        config = shards.ignored_if_same_kind(config, spec)
    result = placement.output_spec(spec, config, shape=dims, dtype=dtype, shard_rule=shards.after_pad)
    warn_of_unaligned_shards(input_tensor=spec, result=result)
    steps = partial(slices.pad, before=[before for before, _ in widths], out=result, multicore=multicore)
    return moving_plan(spec, result, kernel, steps)


def _pad_golden(
    input_tensor: Array, padding: Any, input_tensor_start: Any, value: Any, output_padded_shape: Any
) -> Array:
    if isinstance(input_tensor_start, Sequence):
        room = np.subtract(tuple(padding or output_padded_shape), input_tensor.shape)
        padding = list(zip(input_tensor_start, room - input_tensor_start, strict=True))
    widths = [(0, 0)] * (input_tensor.ndim - len(padding)) + list(padding)
    return np.pad(input_tensor, widths, constant_values=input_tensor_start if value is None else value)


@register_operation("ttnn.pad", golden=_pad_golden, pure=True, writes=())
def pad(
    input_tensor: Tensor,
    padding: Sequence[Sequence[int]] | Sequence[int] | None = None,
    input_tensor_start: Sequence[int] | float | None = None,
    value: float | None = None,
    *,
    output_padded_shape: Sequence[int] | None = None,
    use_multicore: bool | None = None,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """Surround a tensor with `value`. Padding by nothing gives a view, whatever `memory_config` is.

    `pad(x, padding, value)` takes a `(before, after)` pair for each of the last dimensions.
    `pad(x, output_padded_shape, input_tensor_start, value)` places `x` in a larger shape.
    Above rank 3, bfloat8_b with tile padding gives bfloat16. `use_multicore`, which by default is true only in the
    first form, and `sub_core_grids` are speed hints.
    """
    checks.hint("use_multicore", use_multicore, bool)
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    fill, start = (input_tensor_start, None) if value is None else (value, input_tensor_start)
    multicore = start is None if use_multicore is None else use_multicore
    fill, device = number(fill, "value"), input_tensor.device()
    plan = pad_plan(
        input_tensor.spec,
        either("padding", padding, output_padded_shape),
        start,
        memory_config,
        device is None,
        multicore,
    )
    if plan.kernel is None or input_tensor.spec.volume:
        return with_pad_value(plan, run_plan(plan, input_tensor, args=[fill]), fill)
    result = plan.specs
    return full(
        result.dims, fill, result.dtype, result.layout, device and device_of([input_tensor]), result.memory_config
    )
