"""The goldens of convolutions and pools, in float64. They share no code with the kernels, and know no fidelity."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opreg.ops.convolution.configs import PaddingMode
from opreg.ops.rules.activations import fused_activation
from opreg.tensor import Array


def _sides(padding: Sequence[int]) -> list[tuple[int, int]]:
    """`padding` as `np.pad` takes it for NHWC."""
    top, bottom, left, right = padding if len(padding) == 4 else np.repeat(padding, 2)
    return [(0, 0), (top, bottom), (left, right), (0, 0)]


def _fitted(values: Array, shape: Sequence[int]) -> Array:
    """`values` cut or filled with zeros to `shape`, in float64."""
    kept = values[tuple(map(slice, shape))].astype(np.float64)
    return np.pad(kept, [(0, size - have) for size, have in zip(shape, kept.shape, strict=True)])


def _as_images(values: Array, *shape: int) -> Array:
    width = shape[3] if values.size == math.prod(shape) else values.shape[-1]
    return _fitted(values.reshape(-1, width), (int(np.prod(shape[:3])), shape[3])).reshape(shape)


def _operands(call: dict[str, Any], transposed: bool) -> tuple[Array, Array]:
    """The images, and the weight as [row, column, input channel, group, output channel]."""
    groups, inputs, outputs = call.get("groups") or 1, call["in_channels"], call["out_channels"]
    images = _as_images(call["input_tensor"], call["batch_size"], call["input_height"], call["input_width"], inputs)
    weight, kernel = call["weight_tensor"], tuple(call["kernel_size"])
    if weight.shape == (1, 1, np.prod(kernel) * inputs // groups, outputs):  # prepared, so mirrored if transposed
        weight = weight.reshape(*kernel, -1, groups, outputs // groups)
        return images, weight[::-1, ::-1] if transposed else weight
    weight = weight.reshape(*weight.shape[:2], *kernel)
    if not transposed:
        weight = _fitted(weight, (outputs, inputs // groups, *kernel)).reshape(groups, outputs // groups, -1, *kernel)
        return images, np.einsum("goihw->hwigo", weight)
    weight = _fitted(weight, (inputs, outputs // groups, *kernel)).reshape(groups, inputs // groups, -1, *kernel)
    return images, np.einsum("giohw->hwigo", weight if call.get("mirror_kernel", True) else weight[..., ::-1, ::-1])


def _mixed(pixels: Array, tap: Array) -> Array:
    grouped = pixels.reshape(*pixels.shape[:3], tap.shape[1], -1)
    return np.asarray(np.einsum("nhwgi,igo->nhwgo", grouped, tap, optimize=True)).reshape(*pixels.shape[:3], -1)


def _returned(call: dict[str, Any], out: Array, weight: Array, size: object) -> Any:
    bias, config, width = call.get("bias_tensor"), call.get("conv_config"), out.shape[-1]
    bias = None if bias is None else bias.reshape(1, 1, 1, width)
    out = out.reshape(1, 1, -1, width) + (0 if bias is None else bias)
    results: list[object] = [fused_activation(config and config.activation).unrounded(out)]
    results += [size] * bool(call.get("return_output_dim"))
    results += [(weight.reshape(1, 1, -1, width), bias)] * bool(call.get("return_weights_and_bias"))
    return tuple(results) if results[1:] else results[0]


def _correlated(call: dict[str, Any]) -> tuple[Array, Array]:
    images, weight = _operands(call, False)
    replicate = getattr(call.get("conv_config"), "padding_mode", None) is PaddingMode.Replicate
    images = np.pad(images, _sides(call.get("padding", (0, 0))), "edge" if replicate else "constant")
    (down, across), gaps = call.get("stride", (1, 1)), np.array(call.get("dilation", (1, 1)))
    height, width = images.shape[1:3] - gaps * (np.array(weight.shape[:2]) - 1)
    terms = (
        _mixed(images[:, i * gaps[0] :, j * gaps[1] :][:, :height:down, :width:across], weight[i, j])
        for i, j in np.ndindex(weight.shape[:2])
    )
    return np.asarray(sum(terms)), weight


def conv2d_golden(**call: Any) -> Any:
    sizes = "kernel_size", "stride", "padding", "dilation"  # the golden, unlike the op, takes one number for two
    call |= {name: (call[name],) * 2 for name in sizes if isinstance(call.get(name), int)}
    out, weight = _correlated(call)
    return _returned(call, out, weight, out.shape[1:3])


def conv1d_golden(**call: Any) -> Any:
    call |= {name: (1, call.get(name, 1)) for name in ("kernel_size", "stride", "dilation")}
    padding = 0, 0, *np.broadcast_to(call.get("padding", 0), 2)
    out, weight = _correlated(call | {"input_height": 1, "input_width": call["input_length"], "padding": padding})
    return _returned(call, out, weight, out.shape[2])


def conv_transpose2d_golden(**call: Any) -> Any:
    images, weight = _operands(call, True)
    steps, gaps = np.array(call.get("stride", (1, 1))), np.array(call.get("dilation", (1, 1)))
    height, width = (np.array(images.shape[1:3]) - 1) * steps + 1
    full = np.array([height, width]) + gaps * (np.array(weight.shape[:2]) - 1) + call.get("output_padding", (0, 0))
    out = np.zeros((len(images), *full, call["out_channels"]))
    for i, j in np.ndindex(weight.shape[:2]):
        out[:, i * gaps[0] :, j * gaps[1] :][:, : height : steps[0], : width : steps[1]] += _mixed(images, weight[i, j])
    _, (top, bottom), (left, right), _ = _sides(call.get("padding", (0, 0)))
    out = out[:, top : full[0] - bottom, left : full[1] - right]
    return _returned(call, out, weight[::-1, ::-1], out.shape[1:3])


def _windows(call: dict[str, Any], padding: Sequence[Sequence[int]], fill: float, images: Array) -> Array:
    """Each window of `images` along the last two axes. Those that overhang end in NaN."""
    images = np.pad(images, padding, constant_values=fill)
    picks = []
    gaps = call.get("dilation", (1, 1))
    for size, (_, after), kernel, step, gap in zip(
        images.shape[1:3], padding[1:3], call["kernel_size"], call["stride"], gaps, strict=True
    ):
        room = size - gap * (kernel - 1)
        starts = np.arange(0, room + (step - 1) * bool(call.get("ceil_mode")), step)
        starts = starts[(starts < size - after) | (starts < room)]
        picks.append(np.minimum(starts[:, None] + gap * np.arange(kernel), size))
    images = np.pad(images, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=np.nan)
    return np.moveaxis(images[:, picks[0][:, None, :, None], picks[1][None, :, None, :]], -1, 3)


def _pooled_images(call: dict[str, Any]) -> Array:
    return _as_images(call["input_tensor"], *(call[name] for name in ("batch_size", "input_h", "input_w", "channels")))


def _flat(images: Array) -> Array:
    return images.reshape(1, 1, -1, images.shape[-1])


def max_pool_golden(**call: Any) -> Array | list[Array]:
    images, padding = _pooled_images(call), _sides(call["padding"])
    windows = _windows(call, padding, np.nan, images)
    largest = np.nanmax(windows, axis=(-2, -1), keepdims=True)
    if not call.get("return_indices"):
        return _flat(largest[..., 0, 0])
    places = _windows(
        call, padding, np.nan, np.arange(images[0, ..., 0].size, dtype=float).reshape(1, *images.shape[1:3], 1)
    )
    first = np.where(windows == largest, places, np.inf).min(axis=(-2, -1))
    return [_flat(largest[..., 0, 0]), _flat(first.astype(np.int64))]


def avg_pool_golden(**call: Any) -> Array:
    fill = 0 if call.get("count_include_pad", True) else np.nan
    windows = _windows(call, _sides(call["padding"]), fill, _pooled_images(call))
    divisor = call.get("divisor_override")
    return _flat(np.nansum(windows, axis=(-2, -1)) / divisor if divisor else np.nanmean(windows, axis=(-2, -1)))


def adaptive_pool_golden(reduce: Callable[..., Any], **call: Any) -> Array:
    images = _pooled_images(call)
    rows, columns = (
        [slice(math.floor(i * size / count), math.ceil((i + 1) * size / count)) for i in range(count)]
        for size, count in zip(images.shape[1:3], call["output_size"], strict=True)
    )
    return _flat(np.stack([reduce(images[:, row, column], axis=(1, 2)) for row in rows for column in columns], 1))
