"""Reading NHWC images at other places: `upsample` and `grid_sample`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.errors import OpError
from opreg.launch import device_of, host_tensor, launch_op
from opreg.ops.checks import hint, output_spec, require_dtype, require_layout
from opreg.ops.compute_config import DeviceComputeKernelConfig
from opreg.ops.convolution.placement import Cores, cores_for, require_l1_small
from opreg.ops.eltwise.activations import number
from opreg.ops.movement.shards import unless_inherited
from opreg.ops.products.division import HEIGHT, WIDTH
from opreg.tensor import TILE_SIZE, Array, DataType, Layout, MemoryConfig, Tensor, TensorSpec, quantize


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
    memory_config = unless_inherited(source, memory_config)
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


def _corners(pairs: Array, height: int, width: int, mode: str, align_corners: bool) -> tuple[Array, Array]:
    """For each point of x and y: the row and column of the first pixel that it reads, and the weight of each."""
    sizes, pairs = np.array([height, width], np.float32), pairs[..., ::-1].astype(np.float32)
    places = (pairs + 1) * ((sizes - 1) / 2) if align_corners else ((pairs + 1) * sizes - 1) / 2
    places = np.clip(np.nan_to_num(places, nan=-2), -(2**15), 2**15 - 1)
    if mode == "nearest":
        return np.rint(places).astype(np.int16), np.ones_like(places[..., :1])
    first = np.floor(places)
    shares = np.stack([first + 1 - places, places - first], -1)
    shares *= (first[..., None] >= [0, -1]) & (first[..., None] + [0, 1] < sizes[:, None])
    return first.astype(np.int16), (shares[..., 0, :, None] * shares[..., 1, None, :]).reshape(*pairs.shape[:-1], 4)


def _point_size(mode: str, precomputed: bool) -> int:
    return 6 if precomputed and mode == "bilinear" else 2


def _require_zeros(padding_mode: str) -> None:
    if padding_mode != "zeros":
        raise OpError(f"padding_mode must be 'zeros', got {padding_mode!r}")


@register_operation("ttnn.prepare_grid_sample_grid", pure=True)
def prepare_grid_sample_grid(
    grid: Tensor,
    input_shape: Sequence[int],
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    output_dtype: DataType | None = None,
) -> Tensor:
    """On the host, the precomputed form of a float32 `[N, H, W, 2]` grid, for NHWC images of `input_shape`.

    A point becomes a row and a column, each an int16 in the bits of a bfloat16, and for "bilinear" four weights.
    """
    hint("grid", grid, Tensor)
    images, points = TensorSpec(input_shape, DataType.BFLOAT16, Layout.ROW_MAJOR), grid.spec
    _check(images, mode)
    _require_zeros(padding_mode)
    if grid.device() is not None or len(points.dims) != 4 or points.dims[3] != 2:
        raise OpError(
            f"grid must be a host tensor of shape [N, H, W, 2], got {points} on {grid.device() or 'the host'}"
        )
    if output_dtype not in (None, DataType.BFLOAT16):
        raise OpError(f"output_dtype must be bfloat16, got {output_dtype}")
    require_dtype("grid", points, [DataType.FLOAT32])
    first, weights = _corners(grid.to_numpy(), images.dims[1], images.dims[2], mode, align_corners)
    words = (first.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    values = np.concatenate([words, quantize(weights, DataType.BFLOAT16)], -1)[..., : _point_size(mode, True)].copy()
    values.setflags(write=False)
    return host_tensor(images.replace(shape=values.shape), values)


def _grid_golden(
    images: Array,
    grid: Array,
    *,
    mode: str,
    align_corners: bool,
    use_precomputed_grid: bool,
    batch_output_channels: bool,
) -> Array:
    points = grid.reshape(*grid.shape[:2], -1, _point_size(mode, use_precomputed_grid))
    rows, columns = np.arange(images.shape[1])[:, None], np.arange(images.shape[2])
    if use_precomputed_grid:
        y, x = (points[..., axis, None, None].view(np.int32) // 2**16 for axis in (0, 1))
        shares = np.moveaxis(points[..., 2:, None, None], 3, 0) if mode == "bilinear" else [1]
        weights = sum(share * (rows == y + i // 2) * (columns == x + i % 2) for i, share in enumerate(shares))
    else:
        weights, edge = 1, 0 if align_corners else 0.5
        for axis, pixels in enumerate((columns, rows)):
            places = (points[..., axis, None, None].astype(np.float64) + 1) / 2 * (len(pixels) - 1 + 2 * edge) - edge
            weights = weights * np.maximum(1 - abs((np.rint(places) if mode == "nearest" else places) - pixels), 0)
    out = np.einsum("nhwc,nyxhw->nyxc", images.astype(np.float64), weights, optimize=True)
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
    image there are zeros. With `use_precomputed_grid`, each point is as `prepare_grid_sample_grid` gives it.
    """
    device_of([input_tensor, grid])
    source, points, size = input_tensor.spec, grid.spec, _point_size(mode, use_precomputed_grid)
    _check(source, mode)
    _require_zeros(padding_mode)
    batch, height, width, channels = source.dims
    if len(points.dims) != 4 or points.dims[0] != batch or points.dims[3] % size:
        raise OpError(f"grid has shape {list(points.dims)}, and must be [{batch}, H, W, {size}K]")
    if not height * width:
        raise OpError(f"input_tensor has shape {list(source.dims)}, with no pixel to read")
    for name, each in ("input_tensor", source), ("grid", points):
        require_layout(name, each, Layout.ROW_MAJOR)
        require_dtype(name, each, [DataType.BFLOAT16, DataType.FLOAT32])
    _require_whole_tiles_of_channels(source)
    rows, columns, count = points.dims[1], points.dims[2], points.dims[3] // size
    last = (columns, count * channels) if batch_output_channels else (columns * count, channels)
    spec = output_spec(points, memory_config, shape=(batch, rows, *last), dtype=source.dtype, layout=Layout.ROW_MAJOR)

    def kernel(images: Array, given: Array) -> Array:
        given = given.reshape(batch, rows * columns * count, size)
        if use_precomputed_grid:
            first, weights = given[..., :2].view(np.int32) >> 16, given[..., 2:] if size > 2 else np.ones(1, np.float32)
        else:
            first, weights = _corners(given, height, width, mode, align_corners)
        total = np.zeros((*given.shape[:2], channels), np.float32)
        for corner in range(weights.shape[-1]):
            y, x = np.moveaxis(first + np.array(divmod(corner, 2)), -1, 0)
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            pixels = images[np.arange(batch)[:, None], y * inside, x * inside]
            total += np.where(inside[..., None], pixels * weights[..., corner, None], 0)
        return total.reshape(spec.dims)

    return launch_op(kernel, [input_tensor, grid], spec)
