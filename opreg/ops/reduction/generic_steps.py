"""What the card does for a variance or a product. Sums and extremes are in `programs.reductions`."""

from __future__ import annotations

from collections.abc import Sequence

from opreg.api import Card, CardTensor, Run
from opreg.ops.programs import elementwise, shapes, tiling, transposes
from opreg.ops.programs.reductions import DEFAULT_COMPUTE, kept, reduce, swapped, tiled, tiles_of
from opreg.ops.rules.buffers import BFLOAT16_TILE, FLOAT32_TILE, tile_bytes
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.statistics import Axes
from opreg.tensor import TILE_SIZE, Layout, TensorSpec


def welford(
    card: Card, x: CardTensor, axes: Axes, out: TensorSpec, is_scaled: bool, compute: DeviceComputeKernelConfig | None
) -> CardTensor:
    """A variance or a deviation in one pass, over rows, columns, or whatever dimensions come last."""
    config, rank = out.memory_config, len(x.spec.dims)
    if not x.spec.volume or not rank:
        return card.allocate(out)
    if x.spec.volume == out.volume:  # one element each, so the answer is known
        return shapes.reshape(card, card.allocate(tiles_of(x.spec, x.spec.dims, config)), out)
    order, is_lone = list(range(rank)), len(axes) == 1
    if not is_lone:
        order = [*(axis for axis in order if axis not in axes), *axes]
    elif axes[0] < rank - 2:
        order = swapped(rank, axes[0], -2)
    if order != sorted(order) or not (is_lone or config.is_sharded()):
        x = transposes.permute(card, x, order, config)
    x = tiled(card, x, None if config.is_sharded() else config)
    tile = tile_bytes(x.spec)
    buffers = {"input": 2 * tile, "scale": BFLOAT16_TILE, "output": 2 * tile}
    if not is_lone:
        buffers |= {"partial results": 4 * FLOAT32_TILE, "combined results": FLOAT32_TILE}
    elif axes == (rank - 1,):
        wide = (compute or DEFAULT_COMPUTE).fp32_dest_acc_en
        buffers |= {"variances": FLOAT32_TILE if wide else BFLOAT16_TILE, "scaled input": is_scaled * tile}
    shape = kept(x.spec.dims, [order.index(axis) for axis in axes])
    y = card.run(Run("reduce", "WelfordReduceDeviceOperation", buffers), [x], tiles_of(x.spec, shape, config))
    return shapes.reshape(card, transposes.permute(card, y, order) if is_lone else y, out)


def moments(card: Card, x: CardTensor, axes: Axes, out: TensorSpec, is_root: bool) -> CardTensor:
    """The older variance: the mean square less the square of the mean."""
    mean = reduce(card, x, axes, out, "mean", fill=False)
    squares = reduce(
        card,
        elementwise.unary(card, x, shapes.spec_like(x.spec, x.spec.dims, out.memory_config), config="square"),
        axes,
        out,
        "mean",
        fill=False,
    )
    y = elementwise.binary(card, squares, elementwise.unary(card, mean, config="square"), config="subtract")
    y = elementwise.unary(card, y, config="abs")
    return elementwise.unary(card, y, config="sqrt") if is_root else y


def image_spread(card: Card, x: CardTensor, axes: Axes, out: TensorSpec, is_root: bool) -> CardTensor:
    """The mean square of each image's differences from its mean."""

    def variance() -> CardTensor:
        mean = reduce(card, x, axes, out, "mean")
        buffers = dict.fromkeys(("input", "means", "output"), 2 * tile_bytes(x.spec))
        centred = card.run(Run("map", "BcastDeviceOperation", buffers), [x, mean], x.spec)
        return reduce(card, elementwise.unary(card, centred, config="square"), axes, out)

    return elementwise.unary(card, variance(), config="sqrt") if is_root else variance()


def product(card: Card, x: CardTensor, axes: Axes | None, out: TensorSpec) -> CardTensor:
    """The product of whole tiles over `axes`, or over everything. Another dimension is first moved to the front."""
    config, dims = out.memory_config, x.spec.dims
    if not x.spec.volume or not dims:
        return card.allocate(out)
    x = tiling.fill_pad(card, x) if x.spec.layout is Layout.TILE else x
    tile = tile_bytes(x.spec)
    if axes is None or len(dims) == 1:  # the host multiplies the elements of the one tile that is left
        x = tiled(card, x)
        buffers = dict.fromkeys(("input", "partial products", "output"), 2 * tile)
        left = card.run(
            Run("reduce", "ProdAllDeviceOperation", buffers), [x], tiles_of(x.spec, (TILE_SIZE**2,), config)
        )
        return card.allocate(out.replace(dtype=left.spec.dtype))

    def multiplied(x: CardTensor, axes: Sequence[int]) -> CardTensor:
        x, buffers = tiled(card, x), {"input": 2 * tile, "ones": tile, "partial products": tile, "output": 2 * tile}
        for axis in reversed(axes):
            spec = tiles_of(x.spec, kept(x.spec.dims, [axis]), config)
            x = card.run(Run("reduce", "ProdNcDeviceOperation", buffers), [x], spec)
        return x

    if len(dims) > 4 and len(axes) == 1:
        order = swapped(len(dims), axes[0], -3)
        moved = transposes.permute(card, x, order, config)
        return shapes.reshape(card, transposes.permute(card, multiplied(moved, [-3]), order, config), out)
    x, axes = (
        shapes.view(x, (1, 1, 1, *dims)[-max(len(dims), 4) :]),
        tuple(axis + max(4 - len(dims), 0) for axis in axes),
    )
    if axes not in ((2,), (3,)):
        return shapes.reshape(card, multiplied(x, axes), out)
    moved = transposes.permute(card, x, (axes[0], 0, 1, 5 - axes[0]), config)
    front = multiplied(moved, [0])
    y = back = transposes.permute(card, front, (1, 2, 0, 3), config)
    if axes == (3,):
        y = transposes.permute(card, back, (0, 1, 3, 2), config)
    del front, back
    return shapes.reshape(card, y, out)
