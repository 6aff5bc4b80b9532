"""The values of every convolution: each window of the images as a row, times a weight matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opreg import tuned
from opreg.ops.convolution.sliding import path_of, unfold
from opreg.ops.rules.arithmetic import Arithmetic, finished, mask_of
from opreg.ops.rules.mapping import Activation
from opreg.ops.rules.multiplying import Masks
from opreg.ops.rules.windows import Axis
from opreg.tensor import Array, DataType, Held
from opreg.tensor.packed import dense, rows_of, widened

_BFLOAT16, _FLOAT32 = DataType.BFLOAT16, DataType.FLOAT32
_NO_BIAS = np.empty(0, np.float32)


class Correlation(NamedTuple):
    axes: tuple[Axis, ...]
    repeats_edge: bool
    groups: int
    arithmetic: Arithmetic
    activation: Activation
    dtype: DataType

    def of(self, images: Held, weight: Held, bias: Held | None) -> Held:
        """The result's pixels in order. The weight's rows run over the taps, and then the channels of a group."""
        axes, repeats_edge, groups, arithmetic, activation, dtype = self
        if groups == images.shape[-1] == weight.shape[1] > 1:
            return self._depthwise(images, weight, bias)
        if groups == 1 and all(axis.is_pointwise for axis in axes):
            return arithmetic.linear(images, weight, bias, activation, dtype)
        rows = unfold(images, arithmetic.left, axes, repeats_edge, groups)
        if groups == 1:
            return arithmetic.linear(rows, weight, bias, activation, dtype)
        columns = np.asarray(weight).reshape(len(weight), groups, -1).swapaxes(0, 1)
        sums = arithmetic.multiply(rows, columns).swapaxes(0, 1).reshape(-1, weight.shape[1])
        return finished(sums, widened(bias), activation, dtype)

    def _depthwise(self, images: Held, weight: Held, bias: Held | None) -> Held:
        """Each group's product has one column, so all of them are made side by side."""
        axes, repeats_edge, _, arithmetic, activation, dtype = self
        path = path_of(len(images), axes, repeats_edge)
        dims = len(path.lines) * len(path.columns), weight.shape[1]

        def product(images: Held, masks: Masks, bias: Held | None = None, dtype: DataType = _FLOAT32) -> Held:
            taps, row = (
                np.asarray(weight).view(np.int32) & np.int32(masks[1]),
                _NO_BIAS if bias is None else dense(bias),
            )
            return path.follow(tuned.convolution.depthwise, images, dims, dtype, rows_of(taps), masks[0], rows_of(row))

        def phase(images: Array, _: Held, bits: int) -> Array:
            return np.asarray(product(images, (-1, mask_of(bits))))

        if arithmetic.has_two_parts:
            return finished(arithmetic.phases(phase, images, weight), widened(bias), activation, dtype)
        read_as = _BFLOAT16 if activation and dtype.is_block_float else dtype
        return activation.packed(product(images, arithmetic.masks(), bias, read_as), dtype)
