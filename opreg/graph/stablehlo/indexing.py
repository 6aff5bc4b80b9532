"""Rules for ops that read or write at places that a tensor gives.

Each puts its operand's axes in the order `[*batch, *rows, *rest]` of `ttir.take`, and works out one index for the rows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from opreg import ttir
from opreg.errors import OpError
from opreg.graph.stablehlo.movement import padded
from opreg.graph.stablehlo.sites import (
    Combine,
    Rule,
    Site,
    all_of,
    cast,
    choose,
    joined,
    other_axes,
    permuted,
    reshaped,
    sliced,
    unpermuted,
)
from opreg.limits import MAX_ITERATIONS
from opreg.tensor import DataType, Dims, Tensor


@attrs.frozen
class Windows:
    """Boxes within an operand: `[*batch, n]` of them, each of `sizes`.

    Attributes:
        starts: Where each begins along some axes, as int32 `[*batch, n]`. Along the others it begins at 0.
    """

    dims: Dims
    sizes: Sequence[int]
    batch: Sequence[int]
    starts: Mapping[int, Tensor]
    count: int

    @property
    def rows(self) -> list[int]:
        """The axes of which a window covers only a part. There is at least one, if the operand has any."""
        axes = other_axes(len(self.dims), self.batch)
        return [axis for axis in axes if self.sizes[axis] < self.dims[axis]] or axes[:1]

    @property
    def order(self) -> list[int]:
        return [*self.batch, *self.rows, *other_axes(len(self.dims), self.batch, self.rows)]

    def index(self, site: Site, *, drops: bool = False) -> Tensor:
        """The rows of every window in turn. One that sticks out is moved inside, or has negative rows if it `drops`."""
        lead, rows = [*(self.dims[axis] for axis in self.batch), self.count], self.rows
        strides = {axis: math.prod(self.dims[each] for each in rows[place + 1 :]) for place, axis in enumerate(rows)}
        starts = {axis: _clamped(x, self.dims[axis] - self.sizes[axis]) for axis, x in self.starts.items()}
        terms = [x if strides[at] == 1 else ttir.multiply(x, strides[at]) for at, x in starts.items() if at in rows]
        first = functools.reduce(ttir.add, terms) if terms else site.constant(0, DataType.INT32, lead)
        if drops and starts:
            first = choose(all_of(ttir.eq(x, self.starts[axis]) for axis, x in starts.items()), first, -(2**31))
        offsets = functools.reduce(np.add.outer, (np.arange(self.sizes[at]) * strides[at] for at in rows), np.array(0))
        if offsets.size == 1:
            return first
        index = ttir.add(reshaped(first, [*lead, 1]), site.indices(offsets.ravel()))
        return reshaped(index, [*lead[:-1], self.count * offsets.size])

    def arranged(self, x: Tensor) -> Tensor:
        x = permuted(x, self.order)
        return x if self.rows else reshaped(x, [*x.shape, 1])

    def restored(self, x: Tensor) -> Tensor:
        return unpermuted(reshaped(x, [self.dims[axis] for axis in self.order]), self.order)

    @property
    def place(self) -> tuple[int, int]:
        """The `dim` and `span` of `ttir.take`."""
        return len(self.batch), len(self.rows) or 1


def _clamped(start: Tensor, last: int) -> Tensor:
    return ttir.minimum(ttir.maximum(start, 0), last)


def _signed(index: Tensor) -> Tensor:
    return cast(ttir.minimum(index, 2**31 - 1), DataType.INT32) if index.dtype is DataType.UINT32 else index


def _starts(indices: Tensor, vector: int, batch: list[int], axes: list[int]) -> tuple[dict[int, Tensor], int]:
    """The start along each of `axes` as `[*batch, n]`, from index vectors that lie along `vector`; and `n`."""
    others = other_axes(len(indices.shape), [vector], batch)
    count = math.prod(indices.shape[axis] for axis in others)
    dims, starts = [*(indices.shape[axis] for axis in batch), count], {}
    order = [*batch, *others, *[vector][: len(indices.shape) - vector]]
    for place, axis in enumerate(axes):
        starts[axis] = _signed(reshaped(permuted(sliced(indices, {vector: slice(place, place + 1)}), order), dims))
    return starts, count


def _listing_order(
    windows: Windows, rank: int, inside: list[int], dropped: list[int], vector: int, batch: list[int]
) -> list[int]:
    """The axes of a gather's result or a scatter's updates, in the order in which `windows` lists their elements.

    The axes `inside` run within a window, along the operand's that are not `dropped`. The others are the indices'.
    """
    outside = other_axes(rank, inside)
    leading = [outside[axis - (axis > vector)] for axis in batch]
    within = dict(zip(other_axes(len(windows.dims), dropped, windows.batch), inside, strict=True))
    return [*leading, *other_axes(rank, inside, leading), *(within[at] for at in windows.order if at in within)]


def _gather(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    axes, dims = site("dimension_numbers"), site.spec.dims
    along = axes.index_vector_dim, axes.start_indices_batching_dims
    starts = _starts(indices, *along, axes.start_index_map)
    windows = Windows(x.spec.dims, [size or 1 for size in site("slice_sizes")], axes.operand_batching_dims, *starts)
    order = _listing_order(windows, len(dims), axes.offset_dims, axes.collapsed_slice_dims, *along)
    taken = ttir.take(windows.arranged(x), windows.index(site), *windows.place)
    return unpermuted(reshaped(taken, [dims[axis] for axis in order]), order)


def _scatter(site: Site, *operands: Tensor) -> list[Tensor]:
    """As in XLA, a window that is partly out of range is dropped whole."""
    count, axes = len(operands) // 2, site("scatter_dimension_numbers")
    targets = [cast(x, var.kind.element.dtype) for x, var in zip(operands, site.op.results, strict=False)]
    indices, updates = operands[count], operands[count + 1 :]
    if not updates[0].spec.volume:
        return targets
    dims, along = targets[0].spec.dims, (axes.index_vector_dim, axes.scatter_indices_batching_dims)
    inside, dropped, batch = axes.update_window_dims, axes.inserted_window_dims, axes.input_batching_dims
    sizes = dict(zip(other_axes(len(dims), dropped, batch), (updates[0].shape[axis] for axis in inside), strict=True))
    starts = _starts(indices, *along, axes.scattered_dims_to_operand_dims)
    windows = Windows(dims, [sizes.get(axis, 1) for axis in range(len(dims))], batch, *starts)
    order = _listing_order(windows, len(updates[0].shape), inside, dropped, *along)
    targets, index = list(map(windows.arranged, targets)), windows.index(site, drops=True)
    listed = [*index.shape, *targets[0].spec.dims[sum(windows.place) :]]
    sources = [cast(reshaped(permuted(x, order), listed), like.dtype) for x, like in zip(updates, targets, strict=True)]
    return list(map(windows.restored, scattered(site, 0, targets, index, sources, *windows.place)))


def scattered(
    site: Site, region: int, targets: list[Tensor], index: Tensor, sources: list[Tensor], dim: int, span: int
) -> list[Tensor]:
    """`ttir.put`, with a region to say how old and new values combine. A negative index is skipped."""
    name, dims, count = site.combiner(region), targets[0].spec.dims, index.shape[-1]
    upright = [*index.shape, *[1] * (len(dims) - dim - span)]
    if name in ("add", "subtract", "multiply"):  # which the card does itself
        source = ttir.neg(sources[0]) if name == "subtract" else sources[0]
        source = choose(reshaped(ttir.ge(index, 0), upright), source, int(name == "multiply"))
        index = ttir.maximum(index, 0)
        return [ttir.put(targets[0], index, source, dim, span, "multiply" if name == "multiply" else "add")]
    # Skipped updates go to a spare row.
    edges, gaps = [(0, int(axis == dim)) for axis in range(len(dims))], [0] * len(dims)
    targets = [padded(site, x, 0, edges, gaps) for x in targets]
    index = choose(ttir.ge(index, 0), index, math.prod(dims[dim : dim + span]))
    block, combine, rounds = site.op.regions[region], site.combine(region), [slice(None)]
    replaces = list(block.results) == list(block.arguments[len(targets) :])
    may_collide = not (replaces or site("unique_indices"))
    if may_collide and name in ("maximum", "minimum", "and", "or", "xor"):
        index, sources = _merged(site, combine, index, sources[0], upright)
    elif may_collide and count > MAX_ITERATIONS:
        raise OpError(f"its region has to be applied to {count:,} updates in turn, and the limit is {MAX_ITERATIONS:,}")
    elif may_collide:
        rounds = [slice(place, place + 1) for place in range(count)]
    for part in rounds:
        places, *new = (sliced(x, {dim: part}) for x in (index, *sources))
        new = new if replaces else combine([ttir.take(x, places, dim, span) for x in targets], new)
        targets = [ttir.put(x, places, y, dim, span) for x, y in zip(targets, new, strict=True)]
    return [sliced(x, {dim: slice(dims[dim])}) for x in targets]


def _merged(site: Site, combine: Combine, index: Tensor, x: Tensor, upright: list[int]) -> tuple[Tensor, list[Tensor]]:
    """Sort the updates by place, and make the last of those for each place the combination of them all."""
    dim, order = len(index.shape) - 1, ttir.argsort(index)
    index, x = ttir.take(index, order, dim), ttir.take(x, order, dim)
    for power in range((index.shape[dim] - 1).bit_length()):
        first, later, earlier = ({dim: part} for part in (slice(2**power), slice(2**power, None), slice(-(2**power))))
        is_same = ttir.eq(sliced(index, earlier), sliced(index, later))
        is_same, own = reshaped(is_same, [*is_same.shape, *upright[dim + 1 :]]), sliced(x, later)
        x = joined([sliced(x, first), choose(is_same, combine([sliced(x, earlier)], [own])[0], own)], dim)
    return index, [x]


def _box(site: Site, x: Tensor, sizes: Sequence[int], starts: Sequence[Tensor]) -> list[range | Tensor]:
    """The places that a dynamic slice covers along each axis: a range if they are known, and otherwise an index."""
    box: list[range | Tensor] = []
    for room, size, start, var in zip(x.shape, sizes, starts, site.op.operands[-len(starts) :], strict=False):
        if var.number is not None or size == room:
            first = min(max(var.number or 0, 0), room - size)
            box.append(range(first, first + size))
        else:
            box.append(ttir.add(_clamped(_signed(start), room - size), site.indices(range(size))))
    return box


def _cut(x: Tensor, axis: int, places: range | Tensor) -> Tensor:
    if isinstance(places, range):
        return sliced(x, {axis: slice(places.start, places.stop)})
    return ttir.take(x, places, axis)


def _dynamic_slice(site: Site, x: Tensor, *starts: Tensor) -> Tensor:
    for axis, places in enumerate(_box(site, x, site("slice_sizes"), starts)):
        x = _cut(x, axis, places)
    return x


def _dynamic_update_slice(site: Site, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    """Narrow `x` to the update one axis at a time, and rebuild it around the update in the other order."""
    if not update.spec.volume:
        return x
    box, around = list(enumerate(_box(site, x, update.spec.dims, starts))), [x]
    for axis, places in box[:-1]:
        around.append(_cut(around[-1], axis, places))
    for (axis, places), x in zip(reversed(box), reversed(around), strict=False):
        if isinstance(places, range):
            before, after = range(places.start), range(places.stop, x.shape[axis])
            update = joined([_cut(x, axis, before), update, _cut(x, axis, after)], axis)
        else:
            update = ttir.put(x, places, update, axis)
    return update


RULES: dict[str, Rule] = {
    "stablehlo.dynamic_slice": _dynamic_slice,
    "stablehlo.dynamic_update_slice": _dynamic_update_slice,
    "stablehlo.gather": _gather,
    "stablehlo.scatter": _scatter,
}
