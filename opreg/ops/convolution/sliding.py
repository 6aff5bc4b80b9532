"""The host's side of a sliding window: the tables that the loops of `tuned.convolution` follow, and unfolding."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg import tuned
from opreg.calls import thread
from opreg.ops.rules.unfolding import SPARE, Steps, Unfolded
from opreg.ops.rules.windows import Axis
from opreg.tensor import Array, DataType, Dims, Held, Packed
from opreg.tensor.packed import dense, room, rows_of

_BFLOAT16, _FLOAT32 = DataType.BFLOAT16, DataType.FLOAT32


class Path(NamedTuple):
    """The pixels under each window."""

    lines: Array
    columns: Array

    @staticmethod
    def through(sizes: Dims, places: Sequence[Array]) -> Path:
        """For a batch of images of `sizes`, and for each of their axes the places under each window, or -1."""
        lines = np.arange(sizes[0])[:, None]
        for size, each in zip(sizes[1:-1], places[:-1], strict=True):
            outer, inner = lines[:, None, :, None], each[:, None, :]
            shape = len(lines) * len(each), lines.shape[1] * each.shape[1]
            lines = np.where((outer | inner) < 0, -1, outer * size + inner).reshape(shape)
        return Path(np.where(lines < 0, -1, lines * sizes[-1]), np.ascontiguousarray(places[-1]))

    def follow(self, loop: Callable[..., None], images: Held, dims: Dims, dtype: DataType, *more: Any) -> Held:
        """What a loop makes of each window, as a tensor of `dtype` stores it."""
        out = room(dims, dtype)
        self.fill(loop, images, out, dims[-1], dtype is _BFLOAT16, *more)
        return out

    def fill(self, loop: Callable[..., None], images: Held, out: Held, width: int, narrow: bool, *more: Any) -> None:
        images, pixels = dense(images), len(self.lines) * len(self.columns)
        team = tuned.threads.team_for(pixels * max(width, 16) * self.lines.shape[1] * self.columns.shape[1])
        loop(rows_of(images), rows_of(out, width, narrow), *self, *more, 0, pixels, team)


def unfold(images: Held, dtype: DataType, axes: tuple[Axis, ...], repeats_edge: bool, groups: int = 1) -> Unfolded:
    """A row for each window of a tensor of `dtype`, whose channels are last."""
    batch, channels = images.shape[0], images.shape[-1]
    padding, size, layout = _unfolding(batch, axes, repeats_edge, channels, groups)
    is_wide = dtype is _FLOAT32 or thread.is_ideal
    flat = np.empty(size + SPARE, np.float32 if is_wide else np.uint16)
    flat[size:] = 0
    padded = flat if is_wide else Packed(flat, _BFLOAT16, len(flat))
    padding.fill(tuned.convolution.pick, images, padded, channels, False)
    return Unfolded(padded, *layout, groups)


@functools.lru_cache(maxsize=256)
def _unfolding(
    batch: int, axes: tuple[Axis, ...], repeats_edge: bool, channels: int, groups: int
) -> tuple[Path, int, tuple[Dims, Steps, Steps]]:
    """The path that pads the images, the size of the result, and how the matrix lies in that."""
    seen = [_seen(axis) for axis in axes]
    sizes = [*(len(places) for places, _, _ in seen), channels]
    strides = [math.prod(sizes[place:]) for place in range(len(sizes))]
    rows, columns = [(batch, strides[0])], []
    for axis, (_, step, gap), stride in zip(axes, seen, strides[1:], strict=True):
        rows.append((axis.count, step * stride))
        columns.append((axis.kernel, gap * stride))
    columns, piece = [each for each in columns if each[0] > 1], channels // groups
    while columns and columns[-1][1] == piece:  # neighbouring taps are copied as one
        piece *= columns.pop()[0]
    shape = batch * math.prod(axis.count for axis in axes), channels // groups * math.prod(axis.kernel for axis in axes)
    places = [axis.pixels_at(each, repeats_edge)[:, None] for axis, (each, _, _) in zip(axes, seen, strict=True)]
    padding = Path.through((batch, *(axis.size for axis in axes)), places)
    return padding, batch * strides[0], (shape, tuple(rows), (*columns, (piece, 1)))


def _seen(axis: Axis) -> tuple[Array, int, int]:
    """The places of a padded axis that are copied, and the window's stride and dilation among them."""
    if axis.stride > axis.kernel:  # most are under no window
        return axis.taps().ravel(), axis.kernel, 1
    return np.arange(axis.padded), axis.stride, axis.dilation
