"""Rules for windows that slide: pools, their gradients, and running totals."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from opreg import ttir
from opreg.graph.stablehlo.indexing import scattered
from opreg.graph.stablehlo.movement import Edges, number_or, padded
from opreg.graph.stablehlo.reductions import identity, promoted, reduced, started
from opreg.graph.stablehlo.sites import (
    Rule,
    Site,
    cast,
    choose,
    joined,
    other_axes,
    permuted,
    reshaped,
    sliced,
    stretched,
    unpermuted,
)
from opreg.tensor import DataType, Tensor


@attrs.frozen
class Slide:
    """How a window moves along one axis: it has `size` taps, `dilation` apart, and stops `count` times."""

    size: int
    dilation: int
    count: int
    stride: int

    def tap(self, place: int) -> slice:
        """What one tap sees as the window moves."""
        return slice(first := place * self.dilation, first + (self.count - 1) * self.stride + 1, self.stride)

    @property
    def swapped(self) -> Slide:
        """With the roles of taps and stops exchanged, which reads the same elements."""
        return Slide(self.count, self.stride, self.size, self.dilation)

    def unfold(self, x: Tensor, axis: int) -> Tensor:
        """What each tap sees along `axis`, stacked on a new first axis."""
        taps = [sliced(x, {axis: self.tap(place)}) for place in range(self.size)]
        return reshaped(joined(taps, 0), [self.size, *taps[0].shape])


def edges_of(site: Site, rank: int) -> list[list[int]]:
    edges: list[list[int]] = np.broadcast_to(site("padding", 0), (rank, 2)).tolist()
    return edges


def _slides(site: Site, counts: Sequence[int]) -> list[Slide]:
    ones = [1] * len(counts)
    return list(
        map(Slide, site("window_dimensions"), site("window_dilations", ones), counts, site("window_strides", ones))
    )


def _moving(slides: list[Slide], edges: Edges) -> list[int]:
    """The axes along which the window is more than the element itself."""
    return [axis for axis, slide in enumerate(slides) if slide.size > 1 or slide.stride > 1 or any(edges[axis])]


def _running(site: Site, xs: list[Tensor], axis: int, reverse: bool) -> list[Tensor]:
    if scan := {"add": ttir.cumsum, "multiply": ttir.cumprod}.get(site.combiner() or ""):
        return [scan(xs[0], axis, reverse)]
    for reach in (2**power for power in range((xs[0].shape[axis] - 1).bit_length())):
        sides = ([sliced(x, {axis: part}) for x in xs] for part in (slice(-reach), slice(reach, None)))
        ends = [sliced(x, {axis: slice(-reach, None) if reverse else slice(reach)}) for x in xs]
        xs = [joined(pair[:: -1 if reverse else 1], axis) for pair in zip(ends, site.combine()(*sides), strict=True)]
    return xs


def _max_pool(x: Tensor, slides: list[Slide], edges: Edges) -> Tensor | None:
    """The card's own pool, which takes only bfloat16 images and little padding."""
    moving = _moving(slides, edges)
    fits = all(
        slide.dilation == 1 and 0 <= min(pair) <= max(pair) <= slide.size // 2
        for slide, pair in zip(slides, edges, strict=True)
    )
    if x.dtype is not DataType.BFLOAT16 or len(slides) != 4 or len(moving) != 2 or not fits:
        return None
    (batch, channels), (down, across) = other_axes(4, moving), (slides[axis] for axis in moving)
    order, padding = [batch, *moving, channels], [*edges[moving[0]], *edges[moving[1]]]
    pooled = ttir.max_pool2d(permuted(x, order), (down.size, across.size), (down.stride, across.stride), padding)
    return unpermuted(pooled, order)


def _reduce_window(site: Site, *operands: Tensor) -> list[Tensor]:
    (xs, starts), dims = promoted(site, operands), site.spec.dims
    slides, edges = _slides(site, dims), edges_of(site, len(dims))
    gaps = [each - 1 for each in site("base_dilations", [1] * len(dims))]
    moving = _moving(slides, edges)
    if len(moving) == 1 and not any(gaps) and xs[0].spec.dims == dims:
        size, (low, high) = dims[moving[0]], edges[moving[0]]
        if slides[moving[0]] == Slide(size, 1, size, 1) and {low, high} == {0, size - 1}:
            return started(site, starts, _running(site, xs, moving[0], reverse=not low))
    if site.combiner() == "maximum" and not any(gaps) and (pooled := _max_pool(xs[0], slides, edges)) is not None:
        return started(site, starts, [pooled])
    fills = [number_or(site, place, start) for place, start in enumerate(starts, len(xs))]
    if (neutral := identity(site)) is not None:
        fills = [neutral]
    xs = [padded(site, x, fill, edges, gaps) for x, fill in zip(xs, fills, strict=True)]
    for axis, slide in reversed(list(enumerate(slides))):
        if slide.size == 1:
            xs = [sliced(x, {axis: slide.tap(0)}) for x in xs]
        elif slide.size <= slide.count:
            xs = reduced(site, [slide.unfold(x, axis) for x in xs], [0])
        else:  # it takes fewer slices to cut out each window
            xs = reduced(site, [slide.swapped.unfold(x, axis) for x in xs], [axis + 1])
            xs = [unpermuted(x, [axis, *other_axes(len(dims), [axis])]) for x in xs]
    return started(site, starts, xs)


def _select_and_scatter(site: Site, x: Tensor, source: Tensor, start: Tensor) -> Tensor:
    """Find the place that each window selects, one tap at a time, and scatter `source` there."""
    if not source.spec.volume:
        return stretched(start, x.spec.dims)
    dims, gaps = x.spec.dims, [0] * len(x.shape)
    slides, edges = _slides(site, source.spec.dims), edges_of(site, len(dims))
    rows = _moving(slides, edges)
    order = [*(batch := other_axes(len(dims), rows)), *rows]
    shape = [size if axis in rows else 1 for axis, size in enumerate(dims)]
    places = padded(site, site.indices(np.arange(math.prod(shape)).reshape(shape)), -1, edges, gaps)
    x, has_padding = padded(site, x, 0, edges, gaps), any(map(any, edges))

    def seen(tap: Sequence[int]) -> list[Tensor]:
        return [sliced(y, {axis: slides[axis].tap(tap[axis]) for axis in rows}) for y in (x, places)]

    def selected(best: list[Tensor], other: list[Tensor]) -> list[Tensor]:
        keeps = cast(site.apply(0, best[0], other[0])[0], DataType.INT32)
        if has_padding:
            keeps = ttir.maximum(ttir.minimum(keeps, ttir.ge(best[1], 0)), ttir.lt(other[1], 0))
        return [choose(keeps, a, b) for a, b in zip(best, other, strict=True)]

    _, chosen = functools.reduce(selected, map(seen, itertools.product(*(range(slide.size) for slide in slides))))
    lead, dtype = [dims[axis] for axis in batch], site.spec.dtype
    index, source = (reshaped(permuted(stretched(y, source.shape), order), [*lead, -1]) for y in (chosen, source))
    target = stretched(cast(start, dtype), [*lead, math.prod(shape)])
    (result,) = scattered(site, 1, [target], index, [cast(source, dtype)], len(batch), 1)
    return unpermuted(reshaped(result, [dims[axis] for axis in order]), order)


RULES: dict[str, Rule] = {
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.select_and_scatter": _select_and_scatter,
}
