"""Finite differences on flat arrays: whether a vjp is the transpose of a function's derivative.

The input takes small steps in a random direction. Five points give each output element's slope, and a bound on that
slope's error which is large beside a kink or a pole. For any cotangent, the vjp's product with the direction must equal
the cotangent's product with the slopes. Cotangents are chosen so that this sum has no terms that cancel, and so that
each element counts as much as its slope can be trusted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from opreg.tensor import Array

# How far an element of each size steps. No one rule suits every function, so they are tried in turn.
STEPS: tuple[Callable[[Array], Array], ...] = (
    lambda size: size * 2**-8,
    lambda size: np.minimum(size, 1) * 2**-10,
    lambda size: size * 2**-5,
    lambda size: np.full_like(size, 2**-6),
    lambda size: size * 2**-13,
)
RTOL = 0.005
SHARP = 0.02  # a try that would have seen an error of this size, and saw none, is enough


class Differentiable(Protocol):
    def at(self, point: Array) -> Array:
        """The elements of every output."""

    def linearized(self, point: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """The same, the output that each belongs to, and the vjp."""


class _Try(NamedTuple):
    """`error` is relative to the slopes: what was found if there is a `fault`, or else the most that could hide."""

    error: float
    fault: str | None = None


def vjp_fault(function: Differentiable, given: Array, may_be_at_a_pole: bool) -> str | None:
    """How the vjp is wrong near the point `given`. Two sizes of step must show it, and no other rule it out."""
    random, faults, hidden = np.random.default_rng(0), list[_Try](), math.inf
    is_blurred = False
    for step in STEPS:
        try:
            found = _try(function, given, step, random, may_be_at_a_pole, uphill=is_blurred)
        except Exception:  # an op need not take values that it was not given
            continue
        if found.fault:
            faults.append(found)
        else:
            hidden, is_blurred = min(hidden, found.error), True
        if hidden <= SHARP:
            return None
    faults = [each for each in faults if each.error < 3 * hidden]
    return faults[0].fault if faults[1:] else None


def _try(
    function: Differentiable,
    given: Array,
    step: Callable[[Array], Array],
    random: np.random.Generator,
    may_be_at_a_pole: bool,
    uphill: bool,
) -> _Try:
    """Steps that all go `uphill` add up in a sum such as a loss, which random ones move too little to be seen."""
    shift = random.uniform(2**-8, 2**-4, given.size)  # off the ties and the round numbers, which is where kinks are
    point = np.where(given, given * (1 - shift), 8 * shift * _typical(given, 1)).astype(np.float32)
    centre, slots, gradient = function.linearized(point)
    direction = random.choice([-1, 1], point.size) * random.uniform(0.5, 1, point.size)
    may_be_at_a_pole |= not (np.abs(centre) < 2**60).all()
    if uphill or may_be_at_a_pole:
        rise = gradient(np.ones_like(centre))
        direction = np.where(uphill & (rise != 0), np.copysign(direction, rise), direction)
        direction *= np.isfinite(rise) | (not may_be_at_a_pole)
    delta = (point + direction * step(np.abs(point))).astype(np.float32) - point

    slope, doubt, ulps = _slopes(function, point, delta, centre)
    is_finite = np.isfinite(doubt)
    slope, doubt = np.where(is_finite, slope, 0), np.where(is_finite, doubt, 0)
    is_on_a_stair = (slope == 0) & (doubt > 2**11 * ulps)
    if np.count_nonzero(is_on_a_stair) > np.count_nonzero(slope) and not gradient(random.random(slope.size)).any():
        return _Try(0)  # a vjp may follow the treads of the stairs, as well as their rise
    floor, noise = np.empty_like(slope), np.empty_like(slope)
    for own in (slots == slot for slot in range(slots[-1] + 1)):
        floor[own] = 0.2 * _typical(slope[own], _typical(delta, 1))
        noise[own] = np.sort(doubt[own])[np.count_nonzero(own) * 3 // 5]  # which can look smooth by chance
    scale, doubt = np.abs(slope) + floor, np.maximum(doubt, noise)
    is_trusted = is_finite & ((doubt < scale / 2) | (doubt < 16 * ulps))
    if not is_trusted.any():
        return _Try(math.inf)
    weights = is_trusted / (scale + 100 * doubt)
    weights *= np.where(slope, np.sign(slope), random.choice([-1, 1], slope.size)) * 2.5 / _typical(weights, 1)

    is_flat = not slope.any()
    for group in _groups(np.flatnonzero(is_trusted), scale / floor, slots):
        cotangent = np.zeros_like(weights)
        cotangent[group] = weights[group].astype(np.float32)
        terms = np.where(delta, gradient(cotangent) * delta, 0)
        got, expected, is_flat = terms.sum(), cotangent @ slope, is_flat and not terms.any()
        allowed = np.abs(cotangent) @ (doubt + RTOL * scale) + 1e-5 * np.abs(terms).sum()
        if not abs(got - expected) <= allowed < math.inf:
            ratio = f" ({got / expected:.3g} times)" if expected and got else ""
            said = f"along one direction the vjp gives {got:.5g}{ratio} where small steps give {expected:.5g}"
            return _Try(np.fmin(abs(got - expected) / (np.abs(cotangent) @ scale), 1), said)
    return _Try(0 if is_flat else np.abs(weights) @ doubt / (weights @ slope) if slope @ weights else math.inf)


def _slopes(function: Differentiable, point: Array, delta: Array, centre: Array) -> tuple[Array, Array, Array]:
    """Each element's change for a step of `delta`, the most that this is off, and the part of that from rounding."""
    far_left, left, right, far_right = (function.at(point + count * delta) for count in (-2, -1, 1, 2))
    near, far = (right - left) / 2, (far_right - far_left) / 4
    bend = far_left - 4 * left + 6 * centre - 4 * right + far_right
    # A kernel that rounds for itself makes stairs. A tread is no proof of a zero slope, unless it is a wide one.
    if (is_level := far_left == far_right).any():
        bend += np.where(is_level, function.at(point * (1 - 2**-4 * (delta != 0))) - centre, 0)
    is_bfloat16 = not (np.array([left, centre, right], np.float32).view(np.uint32) & 0xFFFF).any()
    ulps = np.abs(centre) * (2**-7 if is_bfloat16 else 2**-22)
    return (4 * near - far) / 3, np.abs(near - far) + np.abs(bend) + ulps, ulps


def _typical(values: Array, default: float) -> float:
    sizes = np.sort(np.abs(values[values != 0]))
    return float(sizes[sizes.size * 2 // 3]) if sizes.size else default


def _groups(places: Array, steepness: Array, slots: Array) -> Iterator[Array]:
    """Sets of output elements whose error could hide among the rest."""
    yield from filter(len, np.array_split(places[np.argsort(steepness[places])], 3))
    if places.size > 3:
        yield places[-1:]
    if slots[-1]:
        yield from filter(len, (places[slots[places] == slot] for slot in range(slots[-1] + 1)))
