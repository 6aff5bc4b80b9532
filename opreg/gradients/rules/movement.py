"""Ops that copy, convert or rearrange elements. Those that only call these, such as `stack`, need no rule."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from opreg.errors import OpError
from opreg.gradients.declaring import derivative, derivatives, flat
from opreg.gradients.tensors import filled, in_corner, part, placed, resized, shaped, spaced, ttnn
from opreg.tensor import Tensor

flat(ttnn.empty_like, ttnn.full_like, ttnn.moreh_full_like, ttnn.ones_like, ttnn.zeros_like)

# Whatever these are told, each element stays what it was, or is repeated along dimensions of size 1.
derivatives(
    [
        ttnn.clone, ttnn.copy, ttnn.experimental.broadcast_to, ttnn.experimental.typecast,
        ttnn.fill_implicit_tile_padding, ttnn.interleaved_to_sharded, ttnn.move, ttnn.reallocate, ttnn.reshard,
        ttnn.sharded_to_interleaved, ttnn.tilize, ttnn.tilize_with_val_padding,
        ttnn.tilize_with_zero_padding, ttnn.to_layout, ttnn.to_memory_config, ttnn.typecast, ttnn.untilize,
    ],
    lambda g, x, **_: g,
    as_given=True,
)  # fmt: skip
derivatives(ttnn.assign, lambda g: g)
derivatives(ttnn.permute, lambda g, x, dims: ttnn.permute(g, _inverse(dims)), ignores=["pad_value"], as_given=True)
derivatives(ttnn.transpose, lambda g, x, a, b: ttnn.transpose(g, a, b), ignores=["pad_value"], as_given=True)
derivatives(ttnn.tril, lambda g, *, diagonal: ttnn.tril(g, diagonal=diagonal))
derivatives(ttnn.triu, lambda g, *, diagonal: ttnn.triu(g, diagonal=diagonal))
derivatives(ttnn.narrow, lambda g, x, dim, start, _: placed(g, dim, start % x.shape[dim], x.shape[dim]), as_given=True)
derivatives(ttnn.untilize_with_unpadding, lambda g, x, **_: in_corner(g, x.spec.dims), as_given=True)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=lambda place: order[place] % len(order))


@derivative(ttnn.reshape, ttnn.view, ttnn.experimental.view, ttnn.reshape_on_device, as_given=True)
def _reshape(g: Tensor, x: Tensor, *, padded_shape: Any = None, **_: Any) -> Tensor:
    if g.spec.volume != x.spec.volume or padded_shape not in (None, x.padded_shape, g.padded_shape, g.shape):
        raise OpError("there is no gradient with a shape or padded_shape that drops elements or takes in padding")
    return g


@derivative(ttnn.concat, as_given=True)
def _concat(g: Tensor, tensors: Sequence[Tensor], dim: int) -> list[Tensor]:
    cuts = itertools.accumulate((each.shape[dim] for each in tensors), initial=0)
    return [part(g, dim, start, stop) for start, stop in itertools.pairwise(cuts)]


derivatives(ttnn.split, lambda g, x, _, dim: ttnn.concat(g, dim), as_given=True)


@derivative(ttnn.slice, ignores=["pad_value"], as_given=True)
def _slice(g: Tensor, x: Tensor, first: Any, last: Any, strides: Any, *, starts: Any, ends: Any, steps: Any) -> Tensor:
    starts = starts if first is None else first
    if isinstance(starts, Tensor):
        raise OpError("there is no gradient if slice_start is a tensor; give it as a list")
    steps = next(each for each in (strides, steps, [1] * len(starts)) if each is not None)
    for axis, (size, start, step) in enumerate(zip(x.shape, starts, steps, strict=True)):
        g = placed(spaced(g, axis, step), axis, max(start + size, 0) if start < 0 else start, size)
    return g


@derivative(ttnn.pad, ignores=["output_padded_shape"], as_given=True)
def _pad(g: Tensor, x: Tensor, padding: Any, start: Any, value: float | None) -> Tensor:
    if start is None or value is None:
        start = [0] * (len(x.shape) - len(padding)) + [before for before, _ in padding]
    return ttnn.slice(g, start, [first + size for first, size in zip(start, x.shape, strict=True)])


def _summed_copies(g: Tensor, axis: int, sizes: tuple[int, int], which: int) -> Tensor:
    """See `axis` as two of these `sizes`, and sum over one."""
    if sizes[which] == 1:
        return g
    if sizes[1 - which] == 1:
        return ttnn.sum(g, axis, keepdim=True)
    total = ttnn.sum(shaped(g, resized(g.spec.dims, axis, *sizes)), axis + which, keepdim=True)
    return shaped(total, resized(g.spec.dims, axis, sizes[1 - which]))


@derivative(ttnn.repeat, as_given=True)
def _repeat(g: Tensor, x: Tensor, _: Any) -> Tensor:
    if not g.spec.volume:
        return filled(g, x.spec.dims, 0)
    for axis, size in enumerate(x.shape.to_rank(len(g.shape))):
        g = _summed_copies(g, axis, (g.shape[axis] // size, size), 0)
    return g


@derivative(ttnn.repeat_interleave, as_given=True)
def _repeat_interleave(g: Tensor, x: Tensor, repeats: int, dim: int) -> Tensor:
    return _summed_copies(g, dim % len(x.shape), (x.shape[dim], repeats), 1)
