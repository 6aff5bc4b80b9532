"""The one convolution that is no matrix product."""

from functools import partial

import numpy as np

from opreg.tuned.jit import Floats, jit
from opreg.tuned.threads import split


def depthwise(padded: Floats, taps: Floats, stride: tuple[int, int], dilation: tuple[int, int], out: Floats) -> None:
    """Fill NHWC `out` by convolving each channel of `padded` with its own kernel, `taps[:, :, channel]`."""
    images, kernel = np.ascontiguousarray(padded).view(), np.ascontiguousarray(taps).view()
    for array in (images, kernel):
        array.setflags(write=False)  # so that one compiled version serves every caller
    split(partial(_depthwise_lines, images, kernel, stride, dilation, out), len(out) * out.shape[1], out.size)


@jit
def _depthwise_lines(
    padded: Floats, taps: Floats, stride: tuple[int, int], dilation: tuple[int, int], out: Floats, start: int, stop: int
) -> None:
    for line in range(start, stop):
        image, y = divmod(line, out.shape[1])
        for x in range(out.shape[2]):
            total = out[image, y, x]
            total[:] = 0
            for i in range(taps.shape[0]):
                for j in range(taps.shape[1]):
                    pixel, tap = (
                        padded[image, y * stride[0] + i * dilation[0], x * stride[1] + j * dilation[1]],
                        taps[i, j],
                    )
                    for channel in range(total.size):
                        total[channel] += pixel[channel] * tap[channel]
