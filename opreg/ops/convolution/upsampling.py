"""Scaling NHWC images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial

import attrs
import numpy as np

from opreg import tuned
from opreg.api import Plan, cached_rule, card_limit, card_warning, device_of, launch_plan, register_operation
from opreg.errors import OpError
from opreg.ops.convolution import on_card, sampling_steps
from opreg.ops.convolution.sampling import check_images, require_whole_tiles_of_channels
from opreg.ops.convolution.sliding import Path
from opreg.ops.rules.checks import has_shards, hint, number, require_dtype
from opreg.ops.rules.compute_config import DeviceComputeKernelConfig
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.engine import engine_of
from opreg.ops.rules.image_cores import Cores
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.room import Room, require_l1_small, room_of
from opreg.ops.rules.shards import HEIGHT, WIDTH, ignored_if_inherited
from opreg.tensor import TILE_SIZE, Array, CoreCoord, DataType, Held, Layout, MemoryConfig, Tensor, TensorSpec


def _scales(scale_factor: float | Sequence[float]) -> list[float]:
    given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * 2
    scales = [number(each, "scale_factor") for each in given]
    if len(scales) != 2 or not all(0 < each < math.inf for each in scales):
        raise OpError(f"scale_factor must be one positive number, or one each for height and width, got {scale_factor}")
    return scales


def _scaled(size: int, scale: float) -> float:
    """The card multiplies in float32, where 90 × 0.7 is 63 and not just below it."""
    return float(np.float32(size) * np.float32(scale))


def _sources(size: int, scale: float, mode: str) -> tuple[Array, Array]:
    """For each pixel of a stretched axis, the pixels that it is made of, and their weights followed by a divisor."""
    places = np.arange(int(_scaled(size, scale)))[:, None]
    if mode == "nearest":
        return np.minimum((places / scale).astype(np.intp), size - 1), np.ones((len(places), 2), np.float32)
    centres = np.maximum((places + 0.5) / scale - 0.5, 0)
    below = centres.astype(np.intp)
    share = (centres - below).astype(np.float32)
    return np.minimum(below + np.arange(2), size - 1), np.hstack([1 - share, share, np.ones_like(share)])


def _own_memory(source: TensorSpec, scales: list[float], pixels: int, mode: str, grid: CoreCoord) -> MemoryConfig:
    """Where a result of `pixels` goes if the call does not say."""
    memory, cores, (down, across) = source.memory_config, Cores.holding(source), scales
    size = pixels, source.dims[3]
    if memory.created_with_nd_shard_spec and (shards := memory.nd_shard_spec) and len(shards.shard_shape) == 4:
        images, height, width, channels = shards.shard_shape
        shape = images, math.ceil(_scaled(height, down)), math.ceil(_scaled(width, across)), channels
        return MemoryConfig(memory.buffer_type, attrs.evolve(shards, shard_shape=shape))
    if cores and memory.shard_spec:
        is_local = mode == "nearest" and cores.kind is not WIDTH and not (down % 1 or across % 1)  # each scales its own
        rows = int(memory.shard_spec.height * down * across) if is_local else 1
        return cores.memory_config(size, (rows, memory.shard_spec.width))
    if mode == "bilinear" and source.volume:
        return sampling_steps.bilinear_cores(source, grid).memory_config(size, (1, 1))
    return memory


@cached_rule
def upsample_plan(
    source: TensorSpec,
    scale_factor: float | Sequence[float],
    mode: str,
    memory_config: MemoryConfig | None,
    room: Room,
    compute: DeviceComputeKernelConfig | None,
) -> Plan:
    hint("compute_kernel_config", compute, DeviceComputeKernelConfig)
    hint("memory_config", memory_config, MemoryConfig)
    check_images(source, "mode", mode)
    down, across = scales = _scales(scale_factor)
    is_tiled, held = source.layout is Layout.TILE, Cores.holding(source)
    if (down % 1 or across % 1) and (is_tiled or mode == "bilinear"):
        card_limit(f"scale_factor is {scale_factor}; the card takes a fraction only for 'nearest' in ROW_MAJOR layout")
    if is_tiled and source.padded_shape != source.shape:
        card_limit(f"input_tensor has shape {list(source.dims)} in TILE layout, where the card needs whole tiles")
    if mode == "bilinear":
        require_dtype("input_tensor", source, [DataType.BFLOAT16])
        require_l1_small(room)
        require_whole_tiles_of_channels(source)
        if compute and compute.fp32_dest_acc_en:
            card_warning("compute_kernel_config has fp32_dest_acc_en, which the card refuses for 'bilinear'")
        if is_tiled and not held and math.prod(source.dims[:3]) % (TILE_SIZE * math.prod(room.grid)):
            card_warning(
                "input_tensor is in TILE layout; for 'bilinear' the card cuts it into shards that are not whole tiles"
            )
        if held and held.kind is not HEIGHT:
            card_warning(
                f"input_tensor is {held.kind.name}; for 'bilinear' the card takes HEIGHT_SHARDED or INTERLEAVED"
            )
    elif memory_config and memory_config.is_sharded() and not source.memory_config.is_sharded():
        card_warning("memory_config is sharded; for 'nearest' the card shards the result only of a sharded input")
    elif held and is_tiled:
        card_warning("input_tensor is sharded in TILE layout; for 'nearest' the card takes shards in ROW_MAJOR layout")

    batch, height, width, channels = source.dims
    shape = batch, int(_scaled(height, down)), int(_scaled(width, across)), channels
    memory = ignored_if_inherited(memory_config, source)
    if memory is None or (memory.is_sharded() and ((held and mode == "nearest") or not has_shards(memory))):
        own = _own_memory(source, scales, math.prod(shape[:3]), mode, room.grid)
        memory = own if own.is_sharded() else memory
    spec = output_spec(source, memory, shape=shape, dtype=row_major_dtype(source.dtype), layout=Layout.ROW_MAJOR)

    @cache
    def tables() -> tuple[Path, Array, Array]:
        (rows, high), (columns, wide) = _sources(height, down, mode), _sources(width, across, mode)
        return Path.through((batch, height, width), [rows, columns]), np.tile(high, (batch, 1)), wide

    def kernel(images: Held) -> Held:
        if not spec.volume:
            return np.empty(shape, spec.dtype.numpy)
        path, *weights = tables()
        if mode == "bilinear":
            return path.follow(tuned.convolution.blend, images, shape, spec.dtype, *weights)
        if spec.dtype.is_float:
            return path.follow(tuned.convolution.pick, images, shape, spec.dtype)
        return images.reshape(-1, channels)[path.lines + path.columns.T].reshape(shape)

    def blend(runs: object, images: Held) -> Array:
        path, high, wide = tables()
        weights = high[:, None, :2, None] * wide[:, None, :2]
        return on_card.blended(engine_of(compute), images, path, weights.reshape(-1, 4)).reshape(shape)

    blends = mode == "bilinear" and spec.volume
    steps = partial(sampling_steps.bilinear if blends else sampling_steps.nearest, scales=(down, across), out=spec)
    return Plan(spec, kernel, steps, rounded=True, packed=True, card_kernel=blend if blends else None)


def _golden(images: Array, scale_factor: float | Sequence[float], *, mode: str) -> Array:
    matrices = []
    for size, scale in zip(images.shape[1:3], np.broadcast_to(scale_factor, 2), strict=True):
        old, new = np.arange(size), np.arange(int(_scaled(size, scale)))[:, None]
        hats = np.maximum(1 - abs(np.clip((new + 0.5) / scale - 0.5, 0, size - 1) - old), 0)
        matrices.append(hats if mode == "bilinear" else 1.0 * (np.floor(new / scale) == old))
    return np.asarray(np.einsum("nhwc,yh,xw->nyxc", images, *matrices, optimize=True))


@register_operation("ttnn.upsample", golden=_golden, pure=True, writes=())
def upsample(
    input_tensor: Tensor,
    scale_factor: float | Sequence[float],
    *,
    mode: str = "nearest",
    memory_config: MemoryConfig | None = None,
    compute_kernel_config: DeviceComputeKernelConfig | None = None,
) -> Tensor:
    """Scale the height and width of NHWC images, as PyTorch's `interpolate` does. The result is row-major.

    A sharded input's result stays on its cores, and "bilinear" shards any other by height.
    `compute_kernel_config` counts only under card arithmetic.
    """
    room = room_of(device_of([input_tensor]))
    plan = upsample_plan(input_tensor.spec, scale_factor, mode, memory_config, room, compute_kernel_config)
    return launch_plan(plan, [input_tensor])
