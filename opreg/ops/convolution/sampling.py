"""Reading NHWC images at other places: `upsample` and `grid_sample`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import device_of, launch_op
from opreg.ops.checks import hint, output_spec, require_dtype, require_layout
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.convolution.placement import Cores, cores_for, require_l1_small
from opreg.ops.eltwise.activations import number
from opreg.ops.products.division import HEIGHT, WIDTH
from opreg.tensor import TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec


def _check(source: TensorSpec, mode: str) -> None:
    if len(source.dims) != 4:
        raise OpError(f"input_tensor has shape {list(source.dims)}, and must be NHWC")
    if mode not in ("nearest", "bilinear"):
        raise OpError(f"mode must be 'nearest' or 'bilinear', got {mode!r}")


def _require_whole_tiles_of_channels(source: TensorSpec) -> None:
    if source.padded_shape[-1] % TILE_SIZE:
        card_limit(f"input_tensor has {source.dims[-1]} channels, and the card needs a multiple of {TILE_SIZE}")


def _scales(scale_factor: float | Sequence[float]) -> list[float]:
    given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * 2
    scales = [number(each, "scale_factor") for each in given]
    if len(scales) != 2 or not all(0 < each < math.inf for each in scales):
        raise OpError(f"scale_factor must be one positive number, or one each for height and width, got {scale_factor}")
    return scales


def _stretched(images: Array, axis: int, scale: float, mode: str) -> Array:
    size = images.shape[axis]
    places = np.arange(int(size * scale))
    if mode == "nearest":
        return images.take((places / scale).astype(np.intp), axis, mode="clip")
    centres = np.maximum((places + 0.5) / scale - 0.5, 0)
    below = centres.astype(np.intp)
    share = (centres - below).astype(np.float32).reshape(-1, *[1] * (3 - axis))
    return np.asarray(images.take(below, axis) * (1 - share) + images.take(below + 1, axis, mode="clip") * share)


def _upsample_golden(images: Array, scale_factor: float | Sequence[float], *, mode: str) -> Array:
    matrices = []
    for size, scale in zip(images.shape[1:3], np.broadcast_to(scale_factor, 2), strict=True):
        old, new = np.arange(size), np.arange(math.floor(size * scale))[:, None]
        hats = np.maximum(1 - abs(np.clip((new + 0.5) / scale - 0.5, 0, size - 1) - old), 0)
        matrices.append(hats if mode == "bilinear" else 1.0 * (np.floor(new / scale) == old))
    return np.asarray(np.einsum("nhwc,yh,xw->nyxc", images, *matrices, optimize=True))


@register_operation("ttnn.upsample", golden=_upsample_golden, pure=True)
def upsample(
    input_tensor: Tensor,
    scale_factor: float | Sequence[float],
    *,
    mode: str = "nearest",
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Scale the height and width of NHWC images, as PyTorch's `interpolate` does. The result is row-major.

    `compute_kernel_config` is a speed hint.
    """
    device, source = device_of([input_tensor]), input_tensor.spec
    hint("memory_config", memory_config, MemoryConfig)
    hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    _check(source, mode)
    down, across = _scales(scale_factor)
    is_tiled = source.layout is Layout.TILE
    if (down % 1 or across % 1) and (is_tiled or mode == "bilinear"):
        card_limit(f"scale_factor is {scale_factor}; the card takes a fraction only for 'nearest' in ROW_MAJOR layout")
    if is_tiled and source.padded_shape != source.shape:
        card_limit(f"input_tensor has shape {list(source.dims)} in TILE layout, where the card needs whole tiles")
    if mode == "bilinear":
        require_dtype("input_tensor", source, [DataType.BFLOAT16])
        require_l1_small(device, "")
        _require_whole_tiles_of_channels(source)

    batch, height, width, channels = source.dims
    shape = batch, int(height * down), int(width * across), channels
    size, cores = (math.prod(shape[:3]), channels), Cores.holding(source)
    if memory_config is None or (memory_config.is_sharded() and memory_config.shard_spec is None):
        shard = source.memory_config.shard_spec
        if cores and shard:
            rows = 1 if cores.kind is WIDTH else math.ceil(shard.height * down * across)
            memory_config = cores.memory_config(size, (rows, shard.width))
        elif mode == "bilinear" and source.volume:
            cores = cores_for(HEIGHT, (batch * height * width, channels), (1, 1), device.chip.grid)
            memory_config = cores.memory_config(size, (math.ceil(down * across), 1))
    dtype = DataType.BFLOAT16 if source.dtype.is_block_float else source.dtype
    spec = output_spec(source, memory_config, shape=shape, dtype=dtype, layout=Layout.ROW_MAJOR)
    return launch_op(
        lambda images: _stretched(_stretched(images, 2, across, mode), 1, down, mode),
        [input_tensor],
        spec,
        rounded=mode == "nearest",
    )


def _grid_golden(images: Array, grid: Array, *, mode: str, align_corners: bool, batch_output_channels: bool) -> Array:
    points = grid.reshape(*grid.shape[:2], -1, 2).astype(np.float64)
    weights = []
    for axis, size in enumerate(images.shape[2:0:-1]):
        edge = 0 if align_corners else 0.5
        places = (points[..., axis, None] + 1) / 2 * (size - 1 + 2 * edge) - edge
        weights.append(np.maximum(1 - abs((np.rint(places) if mode == "nearest" else places) - np.arange(size)), 0))
    out = np.einsum("nhwc,nyxw,nyxh->nyxc", images, *weights, optimize=True)
    return np.asarray(out.reshape(*grid.shape[:3], -1) if batch_output_channels else out)


@register_operation("ttnn.grid_sample", golden=_grid_golden, pure=True)
def grid_sample(
    input_tensor: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    use_precomputed_grid: bool = False,
    batch_output_channels: bool = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Read NHWC images at the points of `grid`, whose last axis holds K pairs of x and y from -1 to 1.

    An `[N, H, W, 2K]` grid gives `[N, H, W × K, C]`, or with `batch_output_channels` `[N, H, W, K × C]`. Outside the
    image there are zeros. A precomputed grid is refused.
    """
    device_of([input_tensor, grid])
    source, points = input_tensor.spec, grid.spec
    _check(source, mode)
    if padding_mode != "zeros":
        raise OpError(f"padding_mode must be 'zeros', got {padding_mode!r}")
    if use_precomputed_grid:
        raise OpError("use_precomputed_grid must be False, because opreg reads only grids of coordinates")
    batch, height, width, channels = source.dims
    if len(points.dims) != 4 or points.dims[0] != batch or points.dims[3] % 2 or not height * width:
        raise OpError(
            f"grid has shape {list(points.dims)}, and must be [{batch}, H, W, 2K] for images that have pixels"
        )
    for name, each in ("input_tensor", source), ("grid", points):
        require_layout(name, each, Layout.ROW_MAJOR)
        require_dtype(name, each, [DataType.BFLOAT16, DataType.FLOAT32])
    _require_whole_tiles_of_channels(source)
    _, rows, columns, count = *points.dims[:3], points.dims[3] // 2
    shape = (
        (batch, rows, columns, count * channels) if batch_output_channels else (batch, rows, columns * count, channels)
    )
    spec = output_spec(points, memory_config, shape=shape, dtype=source.dtype, layout=Layout.ROW_MAJOR)

    def neighbours(coordinates: Array, size: int) -> list[tuple[Array, Array]]:
        """Along one axis: the index and weight of each pixel that a point reads."""
        places = (coordinates + 1) * ((size - 1) / 2) if align_corners else ((coordinates + 1) * size - 1) / 2
        places = np.clip(np.nan_to_num(places, nan=-2), -2, size + 1)
        below = np.rint(places) if mode == "nearest" else np.floor(places)
        pairs = [(below, 1)] if mode == "nearest" else [(below, below + 1 - places), (below + 1, places - below)]
        return [
            (
                np.clip(index, 0, size - 1).astype(np.intp),
                np.where((index >= 0) & (index < size), weight, np.float32(0)),
            )
            for index, weight in pairs
        ]

    def kernel(images: Array, pairs: Array) -> Array:
        pairs, image = pairs.reshape(batch, rows * columns * count, 2).astype(np.float32), np.arange(batch)[:, None]
        terms = (
            images[image, y, x] * (down * across)[..., None]
            for y, down in neighbours(pairs[..., 1], height)
            for x, across in neighbours(pairs[..., 0], width)
        )
        return np.asarray(sum(terms)).reshape(shape)

    return launch_op(kernel, [input_tensor, grid], spec)
