"""From the pixels of an image to its channels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.movement import fold_steps
from opreg.ops.movement.fold_steps import Margins
from opreg.ops.movement.moving import warn_of_unaligned_shards
from opreg.ops.rules import checks, placement
from opreg.ops.rules.dtypes import TILIZABLE, row_major_dtype
from opreg.ops.rules.shapes import resized
from opreg.ops.rules.shards import HEIGHT, with_shard_shape
from opreg.tensor import (
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    Array,
    BufferType,
    CoreCoord,
    CoreRangeSet,
    Dims,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    ceil_div,
    integers,
    round_up,
)
from opreg.tensor.cores import rectangle

_DEFAULT_CORES = rectangle(2, 2)  # of a transposed fold


def _margins(padding: Dims) -> Margins:
    """The zeros before and after each dimension of an NHWC image."""
    if len(padding) not in (2, 4, 6) or min(padding) < 0:
        raise OpError(f"padding must be 2, 4 or 6 sizes, none negative; got {list(padding)}")
    sides = (padding[0], padding[0], padding[1], padding[1]) if len(padding) == 2 else padding
    return [(0, 0), *zip(sides[::2], sides[1::2], strict=True), (0, 0)][:4]


def _transposed_margins(spec: TensorSpec, asked: Margins, strides: Dims) -> tuple[Margins, Dims]:
    """The zeros that the card puts around an NCHW image, and how high and wide that leaves it.

    It reads only the top, the left and the back of `asked`. Shards get the first two on both sides. An interleaved
    image gets them at the end, and then more up to whole tiles.
    """
    (top, _), (left, _), (_, back) = asked[1:]
    is_sharded = spec.memory_config.is_sharded()
    margins = [(0, 0), (top * is_sharded, top), (left * is_sharded, left), (0, back)]
    if margins != asked:
        card_warning(f"padding asks for {asked[1:]} around the rows, columns and channels; the card puts {margins[1:]}")
    sizes = [size + sum(ends) for size, ends in zip(spec.dims[2:], margins[1:3], strict=True)]
    if is_sharded:
        return margins, tuple(size - size % max(stride, 1) for size, stride in zip(sizes, strides, strict=True))
    return margins, tuple(round_up(size, TILE_SIZE) for size in sizes)


@cached_rule
def fold_plan(
    spec: TensorSpec,
    chip: CoreCoord,
    stride_h: int,
    stride_w: int,
    is_nchw: bool,
    output_shape: Sequence[int] | None,
    padding: Sequence[int],
    grid_size: CoreRangeSet | None,
    override: MemoryConfig | None,
    collapse_output: bool,
) -> Plan:
    config = spec.memory_config
    checks.hint("grid_size", grid_size, CoreRangeSet)
    checks.require_rank("input", spec, *("NCHW" if is_nchw else "NHWC"))
    order, margins = (0, 2, 3, 1) if is_nchw else (0, 1, 2, 3), _margins(integers(padding, "padding"))
    batch, height, width, channels = (spec.dims[axis] + sum(ends) for axis, ends in zip(order, margins, strict=True))
    if is_nchw:
        margins, (height, width) = _transposed_margins(spec, margins, (stride_h, stride_w))
        channels = spec.dims[1] + sum(margins[3])
    if min(stride_h, stride_w) < 1 or height % stride_h or width % stride_w:
        raise OpError(f"the strides must divide the padded image, {height}×{width}; got {stride_h}×{stride_w}")
    if spec.layout is Layout.TILE:
        checks.require_dtype("input", spec, TILIZABLE)
        if not config.is_sharded() and any(before for before, _ in margins):
            card_warning(
                f"padding is {list(padding)}, and the card pads interleaved tiles only at the end of a dimension"
            )
    if config.is_sharded() and config.memory_layout is not HEIGHT:
        card_limit(f"input is {config.memory_layout.name}; the card takes it interleaved or HEIGHT_SHARDED")
    if any(margins[3]) and not is_nchw:
        warn_of_unaligned_shards(input=spec)
    blocks = (batch, height // stride_h, stride_h, width // stride_w, stride_w, channels)
    folded: Dims = (batch, height // stride_h, width // stride_w, stride_h * stride_w * channels)
    dims, layout = folded, Layout.ROW_MAJOR
    if is_nchw:
        dims = folded if output_shape is None else integers(output_shape, "output_shape")
        config, layout = (config, layout) if config.is_sharded() else (L1_MEMORY_CONFIG, spec.layout)
    elif config.is_sharded() or (config.buffer_type is BufferType.L1 and spec.layout is Layout.ROW_MAJOR):
        collapse_output = True
    shape = (1, 1, math.prod(dims[:3]), dims[3]) if collapse_output else dims
    result = spec.replace(shape=shape, dtype=row_major_dtype(spec.dtype), layout=layout, memory_config=L1_MEMORY_CONFIG)
    if (old := config.shard_spec) is not None:
        rows = old.height  # of a shard, when it comes to be folded
        if any(padding) or spec.padded_shape != spec.dims:
            rows = round_up(
                ceil_div(batch * height * width, old.num_cores()), 1 if any(padding) else spec.page_shape[0]
            )
        if is_nchw or config.memory_layout is not HEIGHT or rows % (width * stride_h):
            grid = (grid_size or _DEFAULT_CORES) if is_nchw else fold_steps.folding_cores(blocks[0] * blocks[1], chip)
            config = config.with_shard_spec(placement.even_shards(result, config.memory_layout, grid, old.orientation))
        else:
            config = with_shard_shape(config, old, rows // (stride_h * stride_w), shape[3])

    def kernel(values: Array) -> Array:
        image = resized(np.pad(values.transpose(order), margins), (batch, height, width, channels))
        return resized(image.reshape(blocks).swapaxes(2, 3).reshape(folded), dims).reshape(shape)

    out, strides = result.replace(memory_config=override or config), (stride_h, stride_w)
    if is_nchw:
        steps = partial(
            fold_steps.by_transposes, strides=strides, margins=margins, grid=grid_size or _DEFAULT_CORES, out=out
        )
    else:
        steps = partial(fold_steps.directly, strides=strides, margins=margins, out=out)
    return Plan(out, kernel, steps, rounded=True)


def _fold_golden(
    input: Array, stride_h: int, stride_w: int, use_transpose_as_fold: bool, padding: Dims, collapse_output: bool
) -> Array:
    image = np.pad(np.moveaxis(input, 1, 3) if use_transpose_as_fold else input, _margins(tuple(padding)))
    phases = itertools.product(range(stride_h), range(stride_w))
    folded = np.concatenate([image[:, row::stride_h, column::stride_w] for row, column in phases], -1)
    return folded.reshape(1, 1, -1, folded.shape[3]) if collapse_output else folded


@register_operation("ttnn.fold", golden=_fold_golden, pure=True, writes=())
def fold(
    input: Tensor,
    stride_h: int,
    stride_w: int,
    use_transpose_as_fold: bool = False,
    output_shape: Sequence[int] | None = None,
    padding: Sequence[int] = (0, 0),
    grid_size: CoreRangeSet | None = None,
    override_memory_config: MemoryConfig | None = None,
    collapse_output: bool = False,
) -> Tensor:
    """Pad an NHWC image with zeros, and move each block of `stride_h` by `stride_w` pixels into the channels of one.

    The result is row-major. `padding` is `(h, w)`, or `(top, bottom, left, right)` with or without the channels' front
    and back. A row-major input in L1, or `collapse_output`, gives `[1, 1, pixels, channels]`.

    With `use_transpose_as_fold` the input is NCHW, and the result is in L1 and cut to `output_shape`. Shards are padded
    by `top` and `left` on both sides, and end up over `grid_size`. An interleaved image keeps its layout, and is padded
    by them once, at the end, and then to whole tiles.
    """
    options = use_transpose_as_fold, output_shape, padding, grid_size, override_memory_config, collapse_output
    return launch_plan(fold_plan(input.spec, device_of([input]).chip.grid, stride_h, stride_w, *options), [input])
