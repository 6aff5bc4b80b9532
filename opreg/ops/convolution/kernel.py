"""A convolution's values: each window becomes a row of a matrix, which multiplies the weight."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opreg import tuned
from opreg.ops.convolution.windows import Window
from opreg.ops.rules.arithmetic import Arithmetic, finished, masked_product, truncated
from opreg.ops.rules.mapping import Activation
from opreg.tensor import Array, TensorSpec

MOST_UNFOLDED = 1 << 22  # elements at a time: windows overlap, so all of them are many times the input's size


class Convolution(NamedTuple):
    window: Window
    groups: int
    replicate: bool
    arithmetic: Arithmetic
    activation: Activation
    spec: TensorSpec

    def run(self, values: Array, weight: Array, bias: Array | None = None) -> Array:
        result = self.arithmetic.phases(self._convolve, self.window.images(values), weight[0, 0])
        return finished(result, bias, self.activation, self.spec.dtype).reshape(self.spec.dims)

    def _convolve(self, images: Array, weight: Array, bits: int) -> Array:
        window, width = self.window, weight.shape[1]
        down, across = window.down, window.across
        padded = window.pad(images, None if self.replicate else 0)
        if self.groups == window.channels == width > 1:
            out = np.empty((window.batch, *window.output_size, width), np.float32)
            taps = truncated(weight, bits).reshape(down.kernel, across.kernel, width)
            tuned.convolution.depthwise(
                padded, taps, (down.stride, across.stride), (down.dilation, across.dilation), out
            )
            return out.reshape(-1, width)
        patches = window.patches(padded)
        lines = max(MOST_UNFOLDED // patches[0, 0].size, 1)
        images_at_once = max(lines // down.count, 1)
        if images_at_once >= window.batch and lines >= down.count:
            return self._multiply(patches, weight, bits)
        out = np.empty((window.batch, *window.output_size, width), np.float32)
        for image in range(0, window.batch, images_at_once):
            for line in range(0, down.count, lines):
                part = slice(image, image + images_at_once), slice(line, line + lines)
                out[part] = self._multiply(patches[part], weight, bits).reshape(out[part].shape)
        return out.reshape(-1, width)

    def _multiply(self, patches: Array, weight: Array, bits: int) -> Array:
        (depth, width), groups, dtype = weight.shape, self.groups, self.arithmetic.right
        if groups == 1:
            return masked_product(np.ascontiguousarray(patches).reshape(-1, depth), weight, bits, dtype)
        rows = np.moveaxis(patches.reshape(*patches.shape[:-1], groups, -1), -2, 0).reshape(groups, -1, depth)
        columns = weight.reshape(depth, groups, -1).swapaxes(0, 1)
        return np.ascontiguousarray(masked_product(rows, columns, bits, dtype).swapaxes(0, 1)).reshape(-1, width)
