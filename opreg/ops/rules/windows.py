"""A window that slides over NHWC images: the geometry that convolutions and pools share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from opreg.api import cached_rule, card_warning
from opreg.errors import OpError
from opreg.tensor import Array, Dims, Held, TensorSpec, ceil_div, integers
from opreg.trees import register_leaf

Values = TypeVar("Values", Array, Held)


def get_conv_output_dim(input: int, window: int, stride: int = 1, pad: int = 0, dilation: int = 1) -> int:
    """How many places a window takes along one axis."""
    return (input + 2 * pad - dilation * (window - 1) - 1) // stride + 1


class Axis(NamedTuple):
    """The window's path along the height or the width."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding; if negative, the image is cropped
    after: int
    spread: int = 1  # the distance that the pixels are first moved apart to, for a transposed convolution

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def padded(self) -> int:
        return self.before + (self.size - 1) * self.spread + 1 + self.after

    @property
    def count(self) -> int:  # type: ignore[override]
        return (self.padded - self.reach) // self.stride + 1

    @property
    def is_pointwise(self) -> bool:
        return self[1:] == (1, 1, 1, 0, 0, 1)

    def taps(self) -> Array:
        """A row for each window, of the places under it on the padded axis."""
        return np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation

    def pixels_at(self, places: Array, repeats_edge: bool = False) -> Array:
        """The pixel at each place on the padded axis, or -1."""
        pixels, between = np.divmod(places - self.before, self.spread)
        inside = pixels.clip(0, self.size - 1)
        return np.where((between == 0) & (repeats_edge | (pixels == inside)), inside, -1)

    def places(self) -> Array:
        """A row for each window, of the pixels under it."""
        return self.pixels_at(self.taps())

    def transposed(self, output_padding: int) -> Axis:
        """The plain convolution, with a mirrored kernel, that is the transpose of this one."""
        edge = self.reach - 1
        after = edge - self.after + output_padding
        return self._replace(stride=1, spread=self.stride, before=edge - self.before, after=after)

    def phases(self) -> list[tuple[slice, slice, Axis]]:
        """For each phase: some windows, their taps that meet pixels, and an axis of those.

        Windows that are `spread` apart meet pixels with the same taps. If some would meet none, there is one phase.
        """
        spread = self.spread
        if not 1 < spread <= min(self.kernel, self.count) or math.gcd(self.dilation, spread) > 1:
            return [(slice(None), slice(None), self)]
        phases = []
        for tap in range(spread):
            before, first = divmod(self.before - tap * self.dilation, spread)
            axis = Axis(self.size, len(range(tap, self.kernel, spread)), 1, self.dilation, before, 0)
            axis = axis._replace(after=len(range(first, self.count, spread)) - axis.count)
            phases.append((slice(first, None, spread), slice(tap, None, spread), axis))
        return phases

    def rounded_up(self) -> Axis:
        """Padded further for `ceil_mode`: a last window may hang over the end, if it starts before the padding."""
        count = ceil_div(self.padded - self.reach, self.stride) + 1
        count -= (count - 1) * self.stride >= self.before + self.size
        return self._replace(after=self.after + max((count - 1) * self.stride + self.reach - self.padded, 0))


@register_leaf
class Window(NamedTuple):
    """A batch of images, and the window's path over each."""

    batch: int
    channels: int
    down: Axis
    across: Axis

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.down, self.across

    @property
    def output_size(self) -> tuple[int, int]:
        return self.down.count, self.across.count

    @property
    def positions(self) -> int:
        return self.batch * self.down.count * self.across.count

    @property
    def taps(self) -> int:
        return self.down.kernel * self.across.kernel

    @property
    def pixels(self) -> int:
        return self.batch * self.down.size * self.across.size

    @property
    def is_pointwise(self) -> bool:
        return self.down.is_pointwise and self.across.is_pointwise

    @property
    def is_padded(self) -> bool:
        return any(axis.before or axis.after for axis in (self.down, self.across))

    def corners(self, positions: Array) -> Array:
        """Where the window starts among the padded pixels, at each of these positions."""
        down, across = self.down, self.across
        image, row, column = np.unravel_index(positions, (self.batch, *self.output_size))
        return (image * down.padded + row * down.stride) * across.padded + column * across.stride

    def span(self, share: int) -> int:
        """The longest run of padded pixels that a core reads, if each is given `share` positions in turn."""
        down, across = self.down, self.across
        first = np.arange(0, self.positions, share)
        start, stop = self.corners(np.stack([first, np.minimum(first + share, self.positions) - 1]))
        return int((stop - start).max()) + (down.reach - 1) * across.padded + across.reach

    def check(self, spec: TensorSpec) -> None:
        """Refuse an input that is not these images, or a window that does not fit in them."""
        image = [self.batch, self.down.size, self.across.size, self.channels]
        rows = math.prod(spec.dims[:-1])
        if len(spec.dims) < 2 or (rows < self.pixels and spec.volume != math.prod(image)):
            raise OpError(
                f"input_tensor has shape {list(spec.dims)}, and the arguments describe NHWC images of {image}, "
                f"which may be flattened to {[1, 1, self.pixels, self.channels]}"
            )
        if min(self.output_size) < 1:
            reach, padded = [self.down.reach, self.across.reach], [self.down.padded, self.across.padded]
            raise OpError(f"the kernel spans {reach}, which is more than the padded image, {padded}")
        if rows != self.pixels and not self.pixels < rows == spec.dims[-2]:  # a flat input may end in padding
            card_warning(
                f"input_tensor has shape {list(spec.dims)}; the card reads it in order as NHWC images of {image}"
            )

    def over_rows(self, spec: TensorSpec) -> Window:
        """This pointwise window over every row of a tensor, whatever images they were said to be."""
        rows = math.prod(spec.dims[:-1])
        if rows == self.pixels or not rows or spec.dims[-1:] < (self.channels,):
            return self
        return Window(1, self.channels, self.down._replace(size=1), self.across._replace(size=rows))

    def images(self, values: Values) -> Values:
        """A tensor's values as NHWC. Models pad channels for the card, so extra ones go and missing ones are zero."""
        rows: Any = values
        if values.size != self.pixels * self.channels:
            rows = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])[: self.pixels]
            if rows.shape[1] < self.channels:
                rows = np.pad(rows, [(0, 0), (0, self.channels - rows.shape[1])])
            rows = rows[:, : self.channels]
        return cast(Values, rows.reshape(self.batch, self.down.size, self.across.size, self.channels))

    def pad(self, images: Array, fill: float | None = 0) -> Array:
        """The images as the window sees them. A `fill` of `None` repeats the edge."""
        down, across = self.down, self.across
        if (down.before, down.after, down.spread, across.before, across.after, across.spread) == (0, 0, 1) * 2:
            return images
        top, bottom, left, right = (max(each, 0) for each in (down.before, down.after, across.before, across.after))
        if fill is None:
            return np.pad(images, [(0, 0), (top, bottom), (left, right), (0, 0)], "edge")
        height, width = (down.size - 1) * down.spread + 1, (across.size - 1) * across.spread + 1
        shape = len(images), top + height + bottom, left + width + right, images.shape[3]
        canvas = np.full(shape, fill, images.dtype)
        canvas[:, top : top + height : down.spread, left : left + width : across.spread] = images
        return canvas[:, top - down.before :, left - across.before :][:, : down.padded, : across.padded]


def per_axis(value: Sequence[int], name: str, least: int = 1, with_depth: bool = False) -> Dims:
    """An argument that has a number for the height and one for the width."""
    numbers, axes = integers(value, name), f"{'a depth, ' if with_depth else ''}a height and a width"
    if len(numbers) != 2 + with_depth or min(numbers) < least:
        raise OpError(f"{name} must be {axes}, each at least {least}, got {list(numbers)}")
    return numbers


@cached_rule
def window_of(
    image: Sequence[int],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Window:
    """The window of a call. `image` is NHWC, and `padding` is (height, width) or (top, bottom, left, right)."""
    batch, height, width, channels = sizes = integers(image, "the batch size, height, width and channels")
    if min(sizes) < 1:
        raise OpError(f"the batch size, height, width and channels must each be at least 1, got {list(sizes)}")
    pads = integers(padding, "padding")
    if len(pads) not in (2, 4) or min(pads) < 0:
        raise OpError(f"padding must be (height, width) or (top, bottom, left, right), none negative, got {list(pads)}")
    top, bottom, left, right = pads if len(pads) == 4 else (pads[0], pads[0], pads[1], pads[1])
    kernel, step, gap = per_axis(kernel_size, "kernel_size"), per_axis(stride, "stride"), per_axis(dilation, "dilation")
    down = Axis(height, kernel[0], step[0], gap[0], top, bottom)
    return Window(batch, channels, down, Axis(width, kernel[1], step[1], gap[1], left, right))
