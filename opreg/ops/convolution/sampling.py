"""Reading NHWC images at other places: `grid_sample` and `rotate`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opreg.api import Plan, Run, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.device import Chip
from opreg.errors import OpError
from opreg.ops.convolution.sampling_steps import MOST_BLENDED, grid_sample_steps, rotate_steps
from opreg.ops.host.anywhere import run_plan
from opreg.ops.rules.checks import has_shards, hint, number, require_dtype, require_layout
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.cores import split_work_to_cores
from opreg.ops.rules.image_cores import Cores
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.shards import HEIGHT
from opreg.tensor import TILE_SIZE, Array, BufferType, DataType, Layout, MemoryConfig, Tensor, TensorSpec, quantize

_DTYPES = DataType.BFLOAT16, DataType.FLOAT32
_ONE = 1 << 16  # the card turns coordinates in fixed point


def check_images(source: TensorSpec, name: str, mode: str) -> None:
    if len(source.dims) != 4:
        raise OpError(f"input_tensor has shape {list(source.dims)}, and must be NHWC")
    if mode not in ("nearest", "bilinear"):
        raise OpError(f"{name} must be 'nearest' or 'bilinear', got {mode!r}")


def require_whole_tiles_of_channels(source: TensorSpec) -> None:
    if source.padded_shape[-1] % TILE_SIZE:
        card_limit(f"input_tensor has {source.dims[-1]} channels, and the card needs a multiple of {TILE_SIZE}")


def _places(pairs: Array, height: int, width: int, align_corners: bool) -> Array:
    """Points of x and y from -1 to 1, as a row and a column in pixels."""
    sizes, pairs = np.array([height, width], np.float32), pairs[..., ::-1].astype(np.float32)
    places = (pairs + 1) * ((sizes - 1) / 2) if align_corners else ((pairs + 1) * sizes - 1) / 2
    return np.asarray(np.clip(np.nan_to_num(places, nan=-2), -(2**15), 2**15 - 1))


def _corners(places: Array, mode: str) -> tuple[Array, Array]:
    """For each place: the row and column of the first pixel that it reads, and the weight of each that it does."""
    if mode == "nearest":
        return np.floor(places + 0.5).astype(np.int32), np.ones(1, np.float32)
    first = np.floor(places)
    shares = np.stack([first + 1 - places, places - first], -1).astype(np.float32)
    return first.astype(np.int32), (shares[..., 0, :, None] * shares[..., 1, None, :]).reshape(*places.shape[:-1], 4)


def _neighbours(first: Array, corner: int, height: int, width: int) -> tuple[Array, Array, Array]:
    """The row and column of one of the four pixels from `first`, and whether it is in the image."""
    y, x = np.moveaxis(first + np.array(divmod(corner, 2)), -1, 0)
    return y, x, (y >= 0) & (y < height) & (x >= 0) & (x < width)


def _blended(images: Array, first: Array, weights: Array, fill: float = 0) -> Array:
    """`[N, points, C]`: the weighted pixels from `first`, with `fill` for those outside the image."""

    def term(corner: int) -> Array:
        y, x, inside = _neighbours(first, corner, *images.shape[1:3])
        pixels = images[np.arange(len(images))[:, None], y * inside, x * inside]
        return np.asarray(np.where(inside[..., None], pixels, np.float32(fill)) * weights[..., corner, None])

    return np.asarray(sum(map(term, range(1, weights.shape[-1])), term(0)))


def _read(images: Array, y: Array, x: Array, mode: str, fill: float = 0) -> Array:
    """For goldens: each image at its `[N, H, W]` places, in float64."""
    framed = np.pad(images.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=fill)

    def pixels(row: Array, column: Array) -> Array:
        row, column = np.clip(row, -1, images.shape[1]).astype(int), np.clip(column, -1, images.shape[2]).astype(int)
        return np.asarray(framed[np.arange(len(images))[:, None, None], row + 1, column + 1])

    if mode == "nearest":
        return pixels(y, x)
    around = [(np.floor(y) + i, np.floor(x) + j) for i, j in np.ndindex(2, 2)]
    return np.asarray(sum(pixels(i, j) * ((1 - abs(y - i)) * (1 - abs(x - j)))[..., None] for i, j in around))


def _point_size(mode: str, precomputed: bool) -> int:
    return 6 if precomputed and mode == "bilinear" else 2


def _require_zeros(padding_mode: str) -> None:
    if padding_mode != "zeros":
        raise OpError(f"padding_mode must be 'zeros', got {padding_mode!r}")


@cached_rule
def precomputed_grid_plan(points: TensorSpec, input_shape: Sequence[int], mode: str, align_corners: bool) -> Plan:
    images = TensorSpec(input_shape, DataType.BFLOAT16, Layout.ROW_MAJOR)
    check_images(images, "mode", mode)
    if len(points.dims) != 4 or points.dims[3] != 2:
        raise OpError(f"grid has shape {list(points.dims)}, and must be [N, H, W, 2]")
    require_dtype("grid", points, [DataType.FLOAT32])
    (height, width), size = images.dims[1:3], _point_size(mode, True)

    def kernel(pairs: Array) -> Array:
        first, weights = _corners(_places(pairs, height, width, align_corners), mode)
        inside = np.stack([_neighbours(first, corner, height, width)[2] for corner in range(weights.shape[-1])], -1)
        words = ((np.where(inside, first, -1) if mode == "nearest" else first) << 16).view(np.float32)
        return np.concatenate([words, quantize(weights * inside, DataType.BFLOAT16)], -1)[..., :size]

    return Plan(images.replace(shape=(*points.dims[:3], size)), kernel, Run("map", buffers={}), rounded=True)


@register_operation("ttnn.prepare_grid_sample_grid", pure=True, writes=())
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
    _require_zeros(padding_mode)
    if grid.device() is not None:
        raise OpError(f"grid must be a host tensor, and is on {grid.device()}")
    if output_dtype not in (None, DataType.BFLOAT16):
        raise OpError(f"output_dtype must be bfloat16, got {output_dtype}")
    return run_plan(precomputed_grid_plan(grid.spec, input_shape, mode, align_corners), grid)


def _sampled_memory(
    points: TensorSpec, size: tuple[int, int], wanted: MemoryConfig | None, mode: str, chip: Chip
) -> MemoryConfig | None:
    """Where `size` pixels and channels go. Only "bilinear" from an interleaved grid can write an interleaved result."""
    cores, shard, count = Cores.holding(points), points.memory_config.shard_spec, math.prod(points.dims[:3])
    if not count or (wanted and has_shards(wanted) and not cores):
        return wanted
    if cores and shard and cores.kind is HEIGHT:
        return cores.memory_config(size, (shard.height * size[0] // count, 1))
    if (wanted and wanted.is_sharded()) or mode == "nearest":
        return Cores(HEIGHT, split_work_to_cores(chip.grid, count)[1]).memory_config(size, (size[0] // count, 1))
    return wanted


@cached_rule
def grid_sample_plan(
    source: TensorSpec,
    points: TensorSpec,
    mode: str,
    align_corners: bool,
    use_precomputed_grid: bool,
    batch_output_channels: bool,
    memory_config: MemoryConfig | None,
    chip: Chip,
) -> Plan:
    hint("memory_config", memory_config, MemoryConfig)
    check_images(source, "mode", mode)
    (batch, height, width, channels), size = source.dims, _point_size(mode, use_precomputed_grid)
    if len(points.dims) != 4 or points.dims[0] != batch or points.dims[3] % size:
        raise OpError(f"grid has shape {list(points.dims)}, and must be [{batch}, H, W, {size}K]")
    if not height * width:
        raise OpError(f"input_tensor has shape {list(source.dims)}, with no pixel to read")
    for name, each in ("input_tensor", source), ("grid", points):
        require_layout(name, each, Layout.ROW_MAJOR)
        require_dtype(name, each, _DTYPES)
    require_whole_tiles_of_channels(source)
    if channels > MOST_BLENDED:
        card_warning(f"input_tensor has {channels} channels; the card samples at most {MOST_BLENDED}")
    if batch_output_channels and points.dims[3] == size:
        card_warning("batch_output_channels is set for a grid of single points; the card needs K above 1")
    if use_precomputed_grid and points.dtype is not DataType.BFLOAT16:
        card_warning(f"grid has dtype {points.dtype.label}; the card takes a precomputed one in bfloat16")
    if mode == "nearest" and not use_precomputed_grid:
        card_warning("for 'nearest' the card takes only a precomputed grid, from ttnn.prepare_grid_sample_grid")
    elif (
        mode == "nearest"
        and batch > 1
        and not Cores.holding(points)
        and not (memory_config and has_shards(memory_config))
    ):
        card_warning(
            "for 'nearest' the card sizes the result's shards for one image: shard the grid, or give a memory_config"
        )
    rows, columns, count = points.dims[1], points.dims[2], points.dims[3] // size
    last = (columns, count * channels) if batch_output_channels else (columns * count, channels)
    if mode == "bilinear" or use_precomputed_grid:
        memory_config = _sampled_memory(points, (batch * rows * last[0], last[1]), memory_config, mode, chip)
    spec = output_spec(points, memory_config, shape=(batch, rows, *last), dtype=source.dtype, layout=Layout.ROW_MAJOR)

    def kernel(images: Array, given: Array) -> Array:
        given = given.reshape(batch, rows * columns * count, size)
        if use_precomputed_grid:
            first, weights = given[..., :2].view(np.int32) >> 16, given[..., 2:] if size > 2 else np.ones(1, np.float32)
        else:
            places = _places(given, height, width, align_corners)
            first, weights = _corners(np.rint(places) if mode == "nearest" else places, mode)
        return _blended(images, first, weights).reshape(spec.dims)

    return Plan(spec, kernel, partial(grid_sample_steps, mode=mode, precomputed=use_precomputed_grid, out=spec))


def _grid_golden(
    images: Array, grid: Array, mode: str, align_corners: bool, use_precomputed_grid: bool, batch_output_channels: bool
) -> Array:
    points = grid.reshape(*grid.shape[:2], -1, _point_size(mode, use_precomputed_grid))
    if use_precomputed_grid:
        y, x = (points[..., axis].astype(np.float32).view(np.int32) // 2**16 for axis in (0, 1))
        shares = np.moveaxis(points[..., 2:, None], 3, 0) if mode == "bilinear" else [1]
        out = np.asarray(sum(share * _read(images, y + i // 2, x + i % 2, "nearest") for i, share in enumerate(shares)))
    else:
        edge = 0 if align_corners else 0.5
        places = (points.astype(np.float64) + 1) / 2 * (np.array(images.shape[2:0:-1]) - 1 + 2 * edge) - edge
        x, y = np.moveaxis(np.rint(places) if mode == "nearest" else places, -1, 0)
        out = _read(images, y, x, mode)
    return np.asarray(out.reshape(*grid.shape[:3], -1) if batch_output_channels else out)


@register_operation("ttnn.grid_sample", golden=_grid_golden, pure=True, writes=())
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
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Read NHWC images at the points of `grid`, whose last axis holds K pairs of x and y from -1 to 1.

    An `[N, H, W, 2K]` grid gives `[N, H, W × K, C]`, or with `batch_output_channels` `[N, H, W, K × C]`. Outside the
    image there are zeros. With `use_precomputed_grid`, each point is as `prepare_grid_sample_grid` gives it.

    A sharded grid, or "nearest" with a precomputed one, gives a result that is sharded by height.
    `compute_kernel_config` is a speed hint.
    """
    hint("compute_kernel_config", compute_kernel_config, DeviceComputeKernelConfig)
    _require_zeros(padding_mode)
    options = mode, align_corners, use_precomputed_grid, batch_output_channels, memory_config
    plan = grid_sample_plan(input_tensor.spec, grid.spec, *options, device_of([input_tensor, grid]).chip)
    return launch_plan(plan, [input_tensor, grid])


def _turned(height: int, width: int, angle: float, center: Sequence[float] | None) -> Array:
    """`[H, W, 2]`: the row and column that each pixel comes from."""
    radians = np.float32(math.radians(angle))
    cos, sin = int(np.cos(radians) * _ONE), int(np.sin(radians) * _ONE)
    pivot = ((np.array((width / 2, height / 2) if center is None else center)[::-1] - 0.5) * _ONE).astype(np.int64)
    offsets = np.moveaxis(np.indices((height, width)), 0, -1) * _ONE - pivot
    return np.asarray((offsets @ np.array([[cos, -sin], [sin, cos]]) // _ONE + pivot) / _ONE)


@cached_rule
def rotate_plan(source: TensorSpec, mode: str, memory_config: MemoryConfig | None) -> Plan:
    check_images(source, "interpolation_mode", mode)
    require_layout("input_tensor", source, Layout.ROW_MAJOR)
    require_dtype("input_tensor", source, _DTYPES)
    memory, (_, height, width, channels) = source.memory_config, source.dims
    if memory.is_sharded() and memory.memory_layout is not HEIGHT:
        card_limit(f"input_tensor is {memory.memory_layout.name}; the card takes INTERLEAVED or HEIGHT_SHARDED")
    if mode == "bilinear" and channels > MOST_BLENDED:
        card_limit(f"input_tensor has {channels} channels; for 'bilinear' the card takes at most {MOST_BLENDED}")
    if mode == "nearest" and channels > 4 * TILE_SIZE**2:
        card_warning(f"input_tensor has {channels} channels; the card takes at most {4 * TILE_SIZE**2}")
    if memory.is_sharded() and memory_config and memory_config.buffer_type is BufferType.DRAM:
        card_warning("memory_config is in DRAM; the card keeps the result of a sharded input in L1")

    def kernel(angle: float, center: Sequence[float] | None, fill: float, images: Array) -> Array:
        places = _turned(height, width, angle, center).reshape(1, -1, 2)
        return _blended(images, *_corners(places, mode), fill).reshape(source.dims)

    spec = output_spec(source, memory_config)
    return Plan(spec, kernel, partial(rotate_steps, mode=mode, out=spec))


def _rotate_golden(
    images: Array, angle: float, center: Sequence[float] | None = None, fill: float = 0, *, interpolation_mode: str
) -> Array:
    """A pixel is x + iy, so turning is a product. Its terms are cut to the card's fixed point, which decides ties."""

    def fixed(cut: np.ufunc, x: Any, y: Any) -> Any:
        return (cut(np.float64(x) * _ONE) + 1j * cut(np.float64(y) * _ONE)) / _ONE

    (rows, columns), radians = np.indices(images.shape[1:3]), np.float32(angle * math.pi / 180)
    pivot = fixed(np.trunc, *np.subtract(np.divide(images.shape[2:0:-1], 2) if center is None else center, 0.5))
    turned = (columns + 1j * rows - pivot) * fixed(np.trunc, np.cos(radians), np.sin(radians))
    places = fixed(np.floor, turned.real, turned.imag) + pivot
    y, x = (np.floor(each + 0.5) if interpolation_mode == "nearest" else each for each in (places.imag, places.real))
    return _read(images, y[None], x[None], interpolation_mode, fill)


@register_operation("ttnn.rotate", golden=_rotate_golden, pure=True, writes=())
def rotate(
    input_tensor: Tensor,
    angle: float,
    *,
    center: Sequence[float] | None = None,
    fill: float = 0.0,
    expand: bool = False,
    interpolation_mode: str = "nearest",
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Turn row-major NHWC images anticlockwise by `angle` degrees, keeping their size. `fill` is what lies outside.

    `center` is an x and a y in pixels from the image's top left corner, and by default its middle.
    """
    angle, fill = number(angle, "angle"), number(fill, "fill")
    pivot = None if center is None else tuple(number(each, "center") for each in center)
    if (pivot is not None and len(pivot) != 2) or not all(map(math.isfinite, (angle, *(pivot or ())))):
        raise OpError(f"angle must be finite and center a finite x and y, got {angle} and {center}")
    if expand:
        raise OpError("expand must be False, since the result has the input's size")
    plan = rotate_plan(input_tensor.spec, interpolation_mode, memory_config)
    return launch_plan(plan, [input_tensor], args=[angle, pivot, fill])
