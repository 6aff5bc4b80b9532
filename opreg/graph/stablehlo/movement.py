"""Rules for ops that move elements to places that are known while importing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from opreg import ttir
from opreg.errors import OpError
from opreg.graph.stablehlo.sites import Rule, Site, choose, joined, reshaped, sliced, stretched, unpermuted
from opreg.tensor import Tensor

Edges = Sequence[Sequence[int]]  # for each axis, the padding before and after


def padded(site: Site, x: Tensor, value: Tensor | float, edges: Edges, gaps: Sequence[int]) -> Tensor:
    """`x` with `gaps` of `value` between its elements, and `edges` around them. A negative edge cuts elements off."""
    if not any(gaps) and not any(map(any, edges)):
        return x
    spread = [size + max(size - 1, 0) * gap for size, gap in zip(x.shape, gaps, strict=True)]
    kept = [slice(max(-low, 0), max(size + min(high, 0), 0)) for size, (low, high) in zip(spread, edges, strict=True)]
    if any(part.start >= part.stop for part in kept):
        dims = [size + sum(pair) for size, pair in zip(spread, edges, strict=True)]
        return stretched(value, dims) if isinstance(value, Tensor) else site.constant(value, x.dtype, dims)
    if isinstance(value, Tensor):  # the card pads only with a number
        inside = padded(site, site.constant(1, x.dtype, x.spec.dims), 0, edges, gaps)
        return choose(inside, padded(site, x, 0, edges, gaps), value)
    x = sliced(ttir.dilate(x, gaps, value) if spread != list(x.shape) else x, dict(enumerate(kept)))
    widths = [(max(low, 0), max(high, 0)) for low, high in edges]
    return ttir.pad(x, widths, value) if any(map(any, widths)) else x


def number_or(site: Site, place: int, operand: Tensor) -> Tensor | float:
    """A scalar operand, as a number if it is known."""
    number = site.op.operands[place].number
    return operand if number is None else float(number) if operand.dtype.is_float else int(number)


def _pad(site: Site, x: Tensor, value: Tensor) -> Tensor:
    edges = list(zip(site("edge_padding_low"), site("edge_padding_high"), strict=True))
    return padded(site, x, number_or(site, 1, value), edges, site("interior_padding"))


def reversed_along(site: Site, x: Tensor, axes: Iterable[int]) -> Tensor:
    for axis in axes:
        if x.shape[axis] > 1:
            x = ttir.take(x, site.indices(np.arange(x.shape[axis])[::-1]), axis)
    return x


def _broadcast_in_dim(site: Site, x: Tensor) -> Tensor:
    places, dims = site("broadcast_dimensions"), site.spec.dims
    sizes = dict(zip(places, x.shape, strict=True))
    return stretched(reshaped(unpermuted(x, places), [sizes.get(axis, 1) for axis in range(len(dims))]), dims)


def _unreadable(site: Site) -> Tensor:
    raise OpError("its values must be written out as dense<...>")


RULES: dict[str, Rule] = {
    "stablehlo.broadcast": lambda site, x: stretched(x, site.spec.dims),
    "stablehlo.broadcast_in_dim": _broadcast_in_dim,
    "stablehlo.concatenate": lambda site, *parts: joined(parts, site("dimension")),
    "stablehlo.constant": _unreadable,  # any other has been folded
    "stablehlo.pad": _pad,
    "stablehlo.reshape": lambda site, x: ttir.reshape(x, site.spec.dims),
    "stablehlo.reverse": lambda site, x: reversed_along(site, x, site("dimensions")),
    "stablehlo.slice": lambda site, x: ttir.slice(x, site("start_indices"), site("limit_indices"), site("strides")),
    "stablehlo.transpose": lambda site, x: ttir.permute(x, site("permutation")),
}
