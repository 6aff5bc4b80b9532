"""The values of every convolution: each window of the images as a row, times a weight matrix."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from opreg.ops.convolution.sliding import unfold
from opreg.ops.rules.arithmetic import Arithmetic
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.windows import Axis
from opreg.tensor import DataType, Held, Packed
from opreg.tensor.packed import packed, room


def correlation(
    axes: tuple[Axis, ...],
    repeats_edge: bool,
    groups: int,
    arithmetic: Arithmetic,
    activation: Activation,
    dtype: DataType,
) -> Callable[[Held, Held, Held | None], Held]:
    """A function of images, a weight and a bias, that gives the result's pixels in order.

    The weight's rows run over the taps, and then over the channels of a group.
    """
    phases = [tuple(zip(*each, strict=True)) for each in itertools.product(*(axis.phases() for axis in axes))]

    def whole(images: Held, weight: Held, bias: Held | None, axes: tuple[Axis, ...] = axes) -> Held:
        if groups == 1 and all(axis.is_pointwise for axis in axes):
            return arithmetic.linear(images, weight, bias, activation, dtype)
        rows = unfold(images, arithmetic.left, axes, repeats_edge, groups)
        return arithmetic.linear(rows, weight, bias, activation, dtype)

    def in_phases(images: Held, weight: Held, bias: Held | None) -> Held:
        width = weight.shape[1]
        out = room((len(images), *(axis.count for axis in axes), width), dtype)
        by_tap = weight.reshape(*(axis.kernel for axis in axes), -1, width)
        for windows, taps, own in phases:
            part = whole(images, by_tap[taps].reshape(-1, width), bias, own)
            if isinstance(out, Packed):
                stored = part if isinstance(part, Packed) and part.format is dtype else packed(part, dtype)
                target, values = out.codes[:, *windows], stored.codes
            else:
                target, values = out[:, *windows], np.asarray(part)
            target[...] = values.reshape(target.shape)
        return out

    return whole if len(phases) == 1 else in_phases
