"""Reductions and running totals. Elements that tie for an extreme share its cotangent equally."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from opreg.gradients.declaring import Function, derivative, derivatives, equivalent, flat
from opreg.gradients.tensors import in_corner, part, placed, scaled, shaped, stretched, ttnn, wide
from opreg.ops.reduction.generic import axes_of, reduced_shape
from opreg.ops.rules.statistics import Dim
from opreg.tensor import Tensor

flat(ttnn.argmax)


def _kept(reduced: Tensor, x: Tensor, dim: Dim) -> Tensor:
    """A reduction of `x` in the shape that broadcasts to it."""
    return shaped(reduced, reduced_shape(x.spec, axes_of(dim, len(x.shape)), keepdim=True))


def _count(x: Tensor, dim: Dim) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(dim, len(x.shape)))


@derivative(ttnn.sum, ttnn.moreh_sum, ignores=["keepdim", "correction"], as_given=True)
def _sum(g: Tensor, x: Tensor, *, dim: Dim, scalar: float = 1) -> Tensor:
    return stretched(_kept(scaled(g, scalar), x, dim), x.spec.dims)


@derivative(ttnn.experimental.fast_reduce_nc, ignores=["dims"], as_given=True)
def _padded_sum(g: Tensor, x: Tensor) -> Tensor:
    return stretched(in_corner(g, tuple(map(min, g.shape, x.shape))), x.spec.dims)


@derivative(ttnn.mean, ttnn.moreh_mean, ignores=["keepdim", "correction"], as_given=True)
def _mean(g: Tensor, x: Tensor, *, dim: Dim, scalar: float = 1, divisor: int | None = None) -> Tensor:
    return _sum(g, x, dim=dim, scalar=scalar / (divisor or _count(x, dim) or 1))


def _extreme(same: Function, opposite: Function, g: Tensor, x: Tensor, *, dim: Dim, scalar: float) -> Tensor:
    ties = x == (same if scalar >= 0 else opposite)(x, dim, keepdim=True)
    return ttnn.multiply(ties, _kept(scaled(wide(g), scalar), x, dim) / ttnn.sum(wide(ties), dim, keepdim=True))


derivatives(ttnn.max, functools.partial(_extreme, ttnn.max, ttnn.min), ignores=["keepdim", "correction"])
derivatives(ttnn.min, functools.partial(_extreme, ttnn.min, ttnn.max), ignores=["keepdim", "correction"])


@derivative(ttnn.var, ttnn.var_hw, ignores=["keepdim"])
def _var(g: Tensor, x: Tensor, *, dim: Dim = (2, 3), scalar: float = 1, correction: bool = False) -> Tensor:
    factor = _kept(wide(g) * (2 * scalar**2) / (_count(x, dim) - bool(correction)), x, dim)
    return (wide(x) - ttnn.mean(wide(x), dim, keepdim=True)) * factor


@derivative(ttnn.std, ttnn.std_hw, ignores=["keepdim"])
def _std(g: Tensor, x: Tensor, *, result: Tensor, **rest: Any) -> Tensor:
    return _var(ttnn.div_no_nan(wide(g), wide(result) * 2), x, **rest)


@derivative(ttnn.moreh_norm, ignores=["keepdim"])
def _norm(g: Tensor, x: Tensor, p: float, *, dim: Dim, result: Tensor) -> Tensor | None:
    if math.isinf(p):
        return _extreme(ttnn.max if p > 0 else ttnn.min, ttnn.min, g, abs(x), dim=dim, scalar=1) * ttnn.sign(x)
    ratio = ttnn.div_no_nan(wide(x), wide(_kept(result, x, dim)))
    slope = ratio if p == 2 else ttnn.sign(ratio) * ttnn.pow(ttnn.where(ratio, abs(ratio), 1), p - 1)
    return slope * _kept(g, x, dim) if p else None


equivalent(ttnn.moreh_abs_pow)(lambda x, p: ttnn.pow(abs(x), p))


def _shifted(x: Tensor, dim: int, places: int, fill: float) -> Tensor:
    return placed(x, dim, places, x.shape[dim], fill)


def _product_before(x: Tensor, dim: int, reverse: bool) -> Tensor:
    return ttnn.cumprod(_shifted(x, dim, -1 if reverse else 1, 1), dim, reverse_order=reverse)


@derivative(ttnn.prod, ignores=["keepdim"])
def _prod(g: Tensor, x: Tensor, *, dim: int | None, dims: Sequence[int] | None) -> Tensor:
    """The product of all the other elements, with no division, since some may be zero."""
    others, reduced = wide(x), dims or (None if isinstance(dim, Tensor) else dim)
    total = _kept(wide(g), x, reduced)
    for axis in axes_of(reduced, len(x.shape)):
        beside = _product_before(others, axis, False) * _product_before(others, axis, True)
        total, others = total * beside, part(ttnn.cumprod(others, axis), axis, -1, None)
    return total


@derivative(ttnn.cumsum, ttnn.moreh_cumsum, ignores=["disable_compensated_sum"])
def _cumsum(g: Tensor, x: Tensor, dim: int, *, reverse_order: bool = False) -> Tensor:
    return ttnn.cumsum(shaped(g, x.spec.dims), dim, reverse_order=not reverse_order)


@derivative(ttnn.cumprod)
def _cumprod(g: Tensor, x: Tensor, dim: int, *, reverse_order: bool) -> Tensor:
    """`total[i] = g[i] + x[i + 1] * total[i + 1]`, in steps that double, and so with no division."""
    if not x.spec.dims:
        return g
    step = 1 if reverse_order else -1
    total, factors = wide(g), _shifted(wide(x), dim, step, 0)
    while abs(step) < x.shape[dim]:
        total, factors = total + factors * _shifted(total, dim, step, 0), factors * _shifted(factors, dim, step, 0)
        step *= 2
    return total * _product_before(wide(x), dim, reverse_order)
