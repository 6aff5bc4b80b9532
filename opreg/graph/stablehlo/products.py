"""Rules for matrix products and convolutions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from opreg import ttir
from opreg.graph.stablehlo.elementwise import converted
from opreg.graph.stablehlo.movement import Edges, padded, reversed_along
from opreg.graph.stablehlo.sites import Rule, Site, cast, joined, other_axes, permuted, reshaped, sliced, unpermuted
from opreg.graph.stablehlo.windows import Slide, edges_of
from opreg.tensor import DataType, Tensor

MOST_TERMS = 1 << 24  # that a product of integers holds at once
# The card holds a kernel's windows in L1. With more than a few taps, it gets only a small one that has many stops.
FEW_TAPS, LARGEST_KERNEL = 25, 11 * 11


def _operands(site: Site, *operands: Tensor) -> list[Tensor]:
    return [converted(x, var.kind.element, site.element) for x, var in zip(operands, site.op.operands, strict=True)]


def _matrices(x: Tensor, batch: Sequence[int], *groups: Sequence[int]) -> Tensor:
    """`x` with each group of axes made into one, after the batch if there is any."""
    groups = (batch, *groups) if batch else groups
    shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return reshaped(permuted(x, (axis for group in groups for axis in group)), shape)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """The card multiplies only matrices of floats, so integers are multiplied by element and summed, in parts."""
    if a.dtype.is_float:
        return ttir.matmul(a, b)
    *batch, rows, depth = a.shape
    step = max(MOST_TERMS // (math.prod(batch) * rows * b.shape[-1]), 1)
    a, b = reshaped(a, [*batch, rows, depth, 1]), reshaped(b, [*batch, 1, depth, b.shape[-1]])
    parts = ({len(batch) + 1: slice(first, first + step)} for first in range(0, depth, step))
    return functools.reduce(ttir.add, (ttir.sum(ttir.multiply(sliced(a, at), sliced(b, at)), -2) for at in parts))


def _dot_general(site: Site, a: Tensor, b: Tensor) -> Tensor:
    if not a.spec.volume:
        return site.constant(0)
    (a, b), axes = _operands(site, a, b), site("dot_dimension_numbers")
    batch, summed = axes.lhs_batching_dimensions, axes.lhs_contracting_dimensions
    a = _matrices(a, batch, other_axes(len(a.shape), batch, summed), summed)
    batch, summed = axes.rhs_batching_dimensions, axes.rhs_contracting_dimensions
    b = _matrices(b, batch, summed, other_axes(len(b.shape), batch, summed))
    return reshaped(_matmul(a, b), site.spec.dims)


def _dot(site: Site, a: Tensor, b: Tensor) -> Tensor:
    if not a.spec.volume:
        return site.constant(0)
    a, b = _operands(site, a, b)
    return reshaped(_matmul(reshaped(a, [-1, b.shape[0]]), reshaped(b, [b.shape[0], -1])), site.spec.dims)


class _Convolution(NamedTuple):
    """The operands, the axes of each as `[batch or outputs, *space, channels]`, and how the window moves."""

    site: Site
    x: Tensor
    weight: Tensor
    x_axes: list[int]
    weight_axes: list[int]
    slides: list[Slide]

    def images(self, order: Sequence[int], edges: Edges) -> Tensor:
        """The input, with the gaps that a transposed convolution puts between its pixels, and with `edges`."""
        gaps = [each - 1 for each in self.site("lhs_dilation", [1] * len(edges))]
        return padded(self.site, permuted(self.x, order), 0, [(0, 0), *edges, (0, 0)], [0, *gaps, 0])

    def by_conv2d(self, edges: Edges) -> Tensor:
        """`[N, *stops, O]`. A signal is taken as an image of one row."""
        x = self.images(self.x_axes, [[min(each, 0) for each in pair] for pair in edges])
        (outputs, *taps, inputs), (down, across) = self.weight_axes, [Slide(1, 1, 1, 1), *self.slides][-2:]
        weight = permuted(self.weight, [*taps, inputs, outputs])
        return ttir.conv2d(
            reshaped(x, [x.shape[0], *(1, *x.spec.dims[1:])[-3:]]),
            reshaped(weight, (1, *weight.shape)[-4:]),
            (down.stride, across.stride),
            [0, 0, *(max(each, 0) for pair in edges for each in pair)][-4:],
            (down.dilation, across.dilation),
            self.site("feature_group_count"),
        )

    def by_taps(self, edges: Edges) -> Tensor:
        """`[N, *stops, O]`, from a matrix with a row for each window, which takes a slice for each tap to make."""
        outputs, *taps, inputs = self.weight_axes
        x = _groups_first(self.images(self.x_axes, edges), self.site("feature_group_count"))
        return self._times_weight(self._unfolded(x, self.slides), [*taps, inputs, outputs])

    def by_stops(self, edges: Edges) -> Tensor:
        """`[*stops, N, O]`, with a slice for each stop. It suits a weight's gradient, whose kernel is a whole image."""
        (batch, *space, channels), (outputs, *taps, inputs) = self.x_axes, self.weight_axes
        x, slides = self.images([channels, *space, batch], edges), [slide.swapped for slide in self.slides]
        groups, order = self.site("batch_group_count"), [inputs, *taps, outputs]
        if not 1 < groups == x.shape[-1] == self.weight.shape[outputs]:
            return self._times_weight(permuted(self._unfolded(_groups_first(x, groups), slides), [0, 2, 1]), order)
        # Each matrix would be one column, padded to a tile.
        x, weight = (cast(y, DataType.FLOAT32) if y.dtype.is_float else y for y in (x, permuted(self.weight, order)))
        stops = itertools.product(*(map(slide.tap, range(slide.size)) for slide in slides))
        terms = (ttir.multiply(sliced(x, dict(enumerate(stop, 1))), weight) for stop in stops)
        return joined([reshaped(ttir.sum(y, list(range(len(slides) + 1))), [1, groups]) for y in terms], 0)

    @property
    def _groups(self) -> int:
        return int(self.site("feature_group_count") * self.site("batch_group_count"))

    def _unfolded(self, x: Tensor, slides: list[Slide]) -> Tensor:
        """A matrix for each group, with what the taps see side by side."""
        for axis, slide in reversed(list(enumerate(slides, 1))):
            x = joined([sliced(x, {axis: slide.tap(place)}) for place in range(slide.size)], -1)
        return reshaped(x, [self._groups, -1, x.shape[-1]])

    def _times_weight(self, x: Tensor, order: list[int]) -> Tensor:
        weight = _groups_first(reshaped(permuted(self.weight, order), [x.shape[-1], -1]), self._groups)
        y = _matmul(x, reshaped(weight, [self._groups, x.shape[-1], -1]))
        return permuted(y, [1, 0, 2]) if self._groups > 1 else y


def _groups_first(x: Tensor, groups: int) -> Tensor:
    """Split the last axis into groups, and lay them out along the first."""
    if groups == 1:
        return x
    first, *middle, last = x.shape
    axes = list(range(len(x.shape) + 1))
    x = permuted(reshaped(x, [first, *middle, groups, last // groups]), [axes.pop(-2), *axes])
    return reshaped(x, [groups * first, *middle, last // groups])


def _convolution(site: Site, x: Tensor, weight: Tensor) -> Tensor:
    if not (x.spec.volume and weight.spec.volume):
        return site.constant(0)
    (x, weight), axes = _operands(site, x, weight), site("dimension_numbers")
    taps, stops, dims = axes.kernel_spatial_dimensions, axes.output_spatial_dimensions, site.spec.dims
    weight = reversed_along(site, weight, itertools.compress(taps, site("window_reversal", ())))
    sizes, counts, ones = [weight.shape[axis] for axis in taps], [dims[axis] for axis in stops], [1] * len(taps)
    convolution = _Convolution(
        site,
        x,
        weight,
        [axes.input_batch_dimension, *axes.input_spatial_dimensions, axes.input_feature_dimension],
        [axes.kernel_output_feature_dimension, *taps, axes.kernel_input_feature_dimension],
        list(map(Slide, sizes, site("rhs_dilation", ones), counts, site("window_strides", ones))),
    )
    batch, features, edges = axes.output_batch_dimension, axes.output_feature_dimension, edges_of(site, len(taps))
    order, size, count = [batch, *stops, features], math.prod(sizes), math.prod(counts)
    is_images = site.element.is_float and len(taps) in (1, 2) and site("batch_group_count") == 1
    area = math.prod((slide.size - 1) * slide.dilation + 1 for slide in convolution.slides)
    is_transposed = any(each > 1 for each in site("lhs_dilation", ()))  # slices of it would be mostly gaps
    if is_images and (size <= FEW_TAPS or (area <= 4 * count and (area <= LARGEST_KERNEL or is_transposed))):
        y = convolution.by_conv2d(edges)
    elif size <= count:
        y = convolution.by_taps(edges)
    else:
        y, order = convolution.by_stops(edges), [*stops, batch, features]
    return unpermuted(reshaped(y, [dims[axis] for axis in order]), order)


def _any_if_boolean(rule: Callable[..., Tensor]) -> Rule:
    """A sum of booleans is their `or`."""
    return lambda site, a, b: ttir.ne(rule(site, a, b), 0) if site.is_boolean else rule(site, a, b)


RULES = {
    "stablehlo.convolution": _any_if_boolean(_convolution),
    "stablehlo.dot": _any_if_boolean(_dot),
    "stablehlo.dot_general": _any_if_boolean(_dot_general),
}
