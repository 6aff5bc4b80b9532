"""Reading and writing the elements that an index tensor names. An index out of range is an error of the worker."""

from __future__ import annotations

from functools import partial

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.movement import gather_steps
from opreg.ops.movement.reshaping import RESHAPED
from opreg.ops.rules import checks, placement
from opreg.ops.rules.buffers import element_bytes
from opreg.ops.rules.dtypes import dtype_after_padding_fill, dtype_through_rows
from opreg.ops.rules.moves import on_codes
from opreg.ops.rules.shapes import resized
from opreg.tensor import Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec, round_up

LONGEST_INTEGER_ROW = 256  # that the card can scatter in a tiled tensor of 32-bit integers
REDUCTIONS = {"add": np.add, "multiply": np.multiply}


def _positions(index: Array, size: int) -> Array:
    positions = index.astype(np.intp)
    if positions.size and not 0 <= positions.min() <= positions.max() < size:
        raise IndexError(f"indices must be from 0 to {size - 1}, got {positions.min()} to {positions.max()}")
    return positions


def _addresses(index: Array, axis: int, size: int) -> tuple[Array, ...]:
    """Each element's own coordinates, with the one along `axis` replaced by its value."""
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], _positions(index, size), *grid[axis + 1 :])


def _require_integers(name: str, index: TensorSpec) -> None:
    if index.dtype.is_float:
        raise OpError(f"{name} must have an integer dtype, got {index.dtype.label}")


def _require_within(index: TensorSpec, name: str, spec: TensorSpec, but: int | None = None) -> None:
    if len(index.dims) != len(spec.dims) or any(
        size > room for axis, (size, room) in enumerate(zip(index.dims, spec.dims, strict=True)) if axis != but
    ):
        raise OpError(
            f"index must have the rank of {name} and be no larger{'' if but is None else ', but along dim'}: "
            f"got {list(index.dims)} and {list(spec.dims)}"
        )


def _check_gather(source: TensorSpec, index: TensorSpec) -> None:
    _require_integers("index", index)
    checks.require_tiled("index", index, (DataType.UINT32, DataType.UINT16))
    checks.require_layout("input", source, Layout.TILE)


@cached_rule
def gather_plan(spec: TensorSpec, dim: int, index: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    axis = checks.axis(dim, len(spec.dims))
    _require_within(index, "input", spec, but=axis)
    _check_gather(spec, index)
    if len(spec.dims) == 1 and spec.volume > 1:
        card_limit("the card does not gather from a tensor of rank 1")
    # The card gathers along rows, so it swaps `dim` with the last dimension, and back.
    like, swapped = spec if axis == len(spec.dims) - 1 else index, list(spec.dims)
    swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
    dtype = dtype_after_padding_fill("input", TensorSpec(swapped, spec.dtype, spec.layout))
    result = placement.output_spec(like, memory_config, shape=index.dims, dtype=dtype, layout=spec.layout)
    if (memory_config or spec.memory_config).is_sharded():
        card_warning("the result would be sharded, and the card gathers only into an interleaved memory_config")
    steps = partial(gather_steps.gather, axis=axis, config=memory_config)
    plan = Plan(result, lambda values, named: values[_addresses(named, axis, spec.dims[axis])], steps, rounded=True)
    return on_codes(plan, spec)


def _gather_golden(input: Array, dim: int, index: Array) -> Array:
    corner = [slice(size) for size in index.shape]
    corner[dim] = slice(None)
    return np.take_along_axis(input[tuple(corner)], index.astype(int), dim)


@register_operation("ttnn.gather", golden=_gather_golden, pure=True, writes="out")
def gather(
    input: Tensor,
    dim: int,
    index: Tensor,
    *,
    sparse_grad: bool = False,
    memory_config: MemoryConfig | None = None,
    out: Tensor | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """The elements along `dim` that `index` names, in the shape of `index`. `sub_core_grids` is a speed hint."""
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    if sparse_grad:
        card_limit("sparse_grad must be False")
    return launch_plan(gather_plan(input.spec, dim, index.spec, memory_config), [input, index], out=out)


def _scattered_spec(target: TensorSpec, source: TensorSpec, memory_config: MemoryConfig | None) -> TensorSpec:
    dtype = dtype_through_rows(target, "a scatter")
    if dtype_through_rows(source, "a scatter") is not dtype:
        raise OpError(f"input and src must have one dtype, got {target.dtype.label} and {source.dtype.label}")
    return placement.output_spec(target, memory_config, dtype=dtype)


@cached_rule
def scatter_plan(
    target: TensorSpec, dim: int, index: TensorSpec, src: TensorSpec, config: MemoryConfig | None, reduce: str | None
) -> Plan:
    if reduce is not None and reduce not in REDUCTIONS:
        raise OpError(f"reduce must be 'add', 'multiply' or None, got {reduce!r}")
    axis = checks.axis(dim, len(target.dims))
    _require_integers("index", index)
    _require_within(index, "input", target, but=axis)
    _require_within(index, "src", src)
    for name, spec in (("input", target), ("index", index), ("src", src)):
        checks.require_interleaved(name, spec)
        too_long = spec.dtype in checks.INDICES and spec.dims[axis] > LONGEST_INTEGER_ROW
        if spec.layout is Layout.TILE and (spec.dtype is DataType.FLOAT32 or too_long):
            card_limit(
                f"{name} is {spec}; the card takes float32, and more than {LONGEST_INTEGER_ROW} 32-bit integers "
                "along dim, in ROW_MAJOR layout only"
            )

    def kernel(values: Array, named: Array, source: Array) -> Array:
        result, places = values.copy(), _addresses(named, axis, values.shape[axis])
        written = source[tuple(map(slice, named.shape))]
        if reduce is None:
            result[places] = written
        else:
            REDUCTIONS[reduce].at(result, places, written)
        return result

    result = _scattered_spec(target, src, config)
    steps = partial(gather_steps.scatter, axis=axis, config=result.memory_config, reduce=reduce)
    return Plan(result, kernel, steps, rounded=reduce is None)


def _scatter_golden(input: Array, dim: int, index: Array, src: Array, reduce: str | None = None) -> Array:
    result = input.astype(np.float64)
    for place in np.ndindex(index.shape):
        target = list(place)
        target[dim] = index[place]
        old, new = result[tuple(target)], src[place]
        result[tuple(target)] = {None: new, "add": old + new, "multiply": old * new}[reduce]
    return result


@register_operation("ttnn.scatter", golden=_scatter_golden, pure=True, writes=())
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    reduce: str | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """A copy of `input` with each element of `src` put where `index` says along `dim`. The last write to a place wins.

    `reduce` is "add" or "multiply" to combine with what is there instead. `sub_core_grids` is a speed hint.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    return launch_plan(scatter_plan(input.spec, dim, index.spec, src.spec, memory_config, reduce), [input, index, src])


@register_operation("ttnn.scatter_add", golden=partial(_scatter_golden, reduce="add"), pure=True, writes=())
def scatter_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: CoreRangeSet | None = None,
) -> Tensor:
    """`scatter` that adds each element of `src` to what is there. `sub_core_grids` is a speed hint."""
    return scatter(input, dim, index, src, memory_config=memory_config, reduce="add", sub_core_grids=sub_core_grids)


def _tosa_rows(source: TensorSpec, index: TensorSpec) -> tuple[int, int, int]:
    """The shape of the rows that `index` names."""
    if len(source.dims) != 3 or len(index.dims) != 2 or source.dims[0] != index.dims[0]:
        raise OpError(f"input must be [N, K, C] and index [N, W], got {list(source.dims)} and {list(index.dims)}")
    checks.require_dtype("index", index, RESHAPED)
    return index.dims[0], index.dims[1], source.dims[2]


def _row_addresses(index: Array, rows: int) -> tuple[Array, Array]:
    return np.arange(len(index))[:, None], _positions(index, rows)


@cached_rule
def tosa_gather_plan(source: TensorSpec, index: TensorSpec, memory_config: MemoryConfig | None) -> Plan:
    dims = _tosa_rows(source, index)
    _check_gather(source, index)
    result = placement.output_spec(index, memory_config, shape=dims, dtype=source.dtype)
    steps = partial(gather_steps.tosa_gather, config=memory_config)
    plan = Plan(result, lambda values, named: values[_row_addresses(named, values.shape[1])], steps, rounded=True)
    return on_codes(plan, source)


def _tosa_gather_golden(input: Array, index: Array) -> Array:
    return np.take_along_axis(input, index[..., None], 1)


@register_operation("ttnn.tosa_gather", golden=_tosa_gather_golden, pure=True, writes=())
def tosa_gather(input: Tensor, index: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """`result[n, w] = input[n, index[n, w]]`, for `input` of shape `[N, K, C]`."""
    return launch_plan(tosa_gather_plan(input.spec, index.spec, memory_config), [input, index])


@cached_rule
def tosa_scatter_plan(target: TensorSpec, index: TensorSpec, src: TensorSpec, config: MemoryConfig | None) -> Plan:
    checks.require_shape("src", src, *_tosa_rows(target, index))

    def kernel(values: Array, named: Array, source: Array) -> Array:
        result = values.copy()
        result[_row_addresses(named, values.shape[1])] = source
        return result

    result = _scattered_spec(target, src, config)
    return Plan(result, kernel, partial(gather_steps.tosa_scatter, config=result.memory_config), rounded=True)


def _tosa_scatter_golden(input: Array, index: Array, src: Array) -> Array:
    return _scatter_golden(input, 1, np.broadcast_to(index[..., None].astype(int), src.shape), src)


@register_operation("ttnn.tosa_scatter", golden=_tosa_scatter_golden, pure=True, writes=())
def tosa_scatter(input: Tensor, index: Tensor, src: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    """A copy of `input`, of shape `[N, K, C]`, with `result[n, index[n, w]] = src[n, w]`."""
    return launch_plan(tosa_scatter_plan(input.spec, index.spec, src.spec, memory_config), [input, index, src])


@cached_rule
def indexed_fill_plan(
    ids: TensorSpec, target: TensorSpec, source: TensorSpec, memory_config: MemoryConfig | None, dim: int
) -> Plan:
    axis = checks.axis(dim, len(target.dims))
    _require_integers("batch_id", ids)
    checks.require_dtype("batch_id", ids, checks.INDICES)
    if ids.padded_shape[-1] != ids.volume:
        card_limit(f"batch_id must be one row with no padding, got {ids}")
    dims = (*target.dims[:axis], ids.volume, *target.dims[axis + 1 :])
    if (source.dims, source.dtype) != (dims, target.dtype):
        raise OpError(f"input_tensor_b must be {list(dims)} {target.dtype.label}, got {source}")
    checks.require_layout("input_tensor_b", source, target.layout)

    def kernel(named: Array, values: Array, new: Array) -> Array:
        result = values.copy()
        result.swapaxes(0, axis)[_positions(named.ravel(), values.shape[axis])] = new.swapaxes(0, axis)
        return result

    out = placement.output_spec(target, memory_config)
    return Plan(out, kernel, partial(gather_steps.indexed_fill, axis=axis, out=out), rounded=True)


def _indexed_fill_golden(batch_id: Array, input_tensor_a: Array, input_tensor_b: Array, dim: int) -> Array:
    slices = list(np.moveaxis(input_tensor_a, dim, 0))
    for place, new in zip(batch_id.ravel(), np.moveaxis(input_tensor_b, dim, 0), strict=True):
        slices[place] = new
    return np.stack(slices, dim)


@register_operation("ttnn.indexed_fill", golden=_indexed_fill_golden, pure=True, writes=())
def indexed_fill(
    batch_id: Tensor,
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    memory_config: MemoryConfig | None = None,
    dim: int = 0,
) -> Tensor:
    """A copy of `input_tensor_a` in which slice `batch_id[i]` along `dim` is slice `i` of `input_tensor_b`."""
    plan = indexed_fill_plan(batch_id.spec, input_tensor_a.spec, input_tensor_b.spec, memory_config, dim)
    return launch_plan(plan, [batch_id, input_tensor_a, input_tensor_b])


@cached_rule
def isin_plan(elements: TensorSpec, test_elements: TensorSpec, invert: bool) -> Plan:
    if elements.dtype is not test_elements.dtype:
        raise OpError(f"elements is {elements.dtype.label}, so test_elements must be; got {test_elements.dtype.label}")
    for name, spec in (("elements", elements), ("test_elements", test_elements)):
        checks.require_interleaved(name, spec)
        if len(spec.dims) > 1:
            checks.require_dtype(f"{name}, which is flattened,", spec, RESHAPED)

    def kernel(values: Array, wanted: Array) -> Array:
        return np.where(np.isin(values, wanted, invert=invert), np.uint32(2**32 - 1), np.uint32(0))

    return Plan(elements.replace(dtype=DataType.UINT32), kernel, gather_steps.isin)


def _isin_golden(elements: Array, test_elements: Array, invert: bool) -> Array:
    found = (elements[..., None] == test_elements.ravel()).any(-1)
    return np.where(found != invert, 2**32 - 1, 0)


@register_operation("ttnn.experimental.isin", golden=_isin_golden, pure=True, writes="out")
def isin(
    elements: Tensor,
    test_elements: Tensor,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """A uint32 with every bit set for each of `elements` that is among `test_elements`, and 0 for the others.

    `invert` swaps the two. `assume_unique` is a speed hint.
    """
    checks.hint("assume_unique", assume_unique, bool)
    return launch_plan(isin_plan(elements.spec, test_elements.spec, invert), [elements, test_elements], out=out)


@cached_rule
def nonzero_plan(spec: TensorSpec, memory_config: MemoryConfig | None) -> Plan[list[TensorSpec]]:
    if spec.padded_shape[:-1] != (1, 1, 1):
        card_limit(f"input_tensor must be [1, 1, 1, X] in ROW_MAJOR layout, got {spec}")
    count, places = (
        placement.output_spec(spec, memory_config, shape=shape, dtype=DataType.UINT32, layout=Layout.ROW_MAJOR)
        for shape in [(1, 1, 1, 8), (1, 1, 1, spec.volume)]
    )

    def kernel(values: Array) -> list[Array]:
        found = np.flatnonzero(values)
        return [resized(np.array([found.size]), count.dims), resized(found, places.dims)]

    rows = {"input": spec.volume * element_bytes(spec), "count": count.page_bytes, "indices": places.page_bytes}
    buffers = {name: 2 * round_up(size, 32) for name, size in rows.items()}
    run = Run("reduce", "NonZeroIndicesDeviceOperation", buffers, advice="They hold the whole input and result, twice.")
    return Plan([count, places], kernel, run)


def _nonzero_golden(input_tensor: Array) -> list[Array]:
    found = [place for place, value in enumerate(input_tensor.flat) if value]
    rest = [0] * (input_tensor.size - len(found))
    return [np.array([len(found)] + [0] * 7, ndmin=4), np.array(found + rest, ndmin=4)]


@register_operation("ttnn.nonzero", golden=_nonzero_golden, pure=True, writes=())
def nonzero(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> list[Tensor]:
    """How many elements of a `[1, 1, 1, X]` tensor are not zero, and where they are.

    The shapes do not depend on values: the count is the first of 8 elements, and the indices are the first of `X`.
    """
    return launch_plan(nonzero_plan(input_tensor.spec, memory_config), [input_tensor])
