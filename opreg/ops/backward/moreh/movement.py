"""Gathering by index tensors, and folding patches back into an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.api import Card, CardTensor, Plan, Run, cached_rule, card_limit, device_of, launch_plan, register_operation
from opreg.device import Arch
from opreg.errors import OpError
from opreg.ops.backward.moreh.operands import Output
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import element_bytes
from opreg.tensor import (
    Array,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    Tensor,
    TensorSpec,
    integers,
    round_up,
)


@cached_rule
def getitem_plan(x: TensorSpec, indices: list[TensorSpec], index_dims: Sequence[int], out: Output) -> Plan:
    dims = x.dims
    axes = [checks.axis(dim, len(dims), "index_dims") for dim in index_dims]
    if not axes or axes != list(range(axes[0], axes[0] + len(indices))):
        raise OpError(f"index_dims must be {len(indices)} consecutive dimensions, got {list(index_dims)}")
    checks.require_dtype("input", x, (DataType.BFLOAT16, DataType.INT32))
    length = indices[0].volume
    for index in indices:
        checks.require_dtype("an index tensor", index, [DataType.INT32])
        if index.volume != length or index.dims[-1:] != (length,):
            raise OpError(f"each index tensor must be a vector of {length} elements, got shape {list(index.dims)}")
    ones = (1,) * (len(axes) - 1) if x.layout is Layout.TILE else ()
    shape = (*dims[: axes[0]], *ones, length, *dims[axes[-1] + 1 :])
    spec = out.spec(x, shape)
    before: list[Any] = [slice(None)] * axes[0]

    def kernel(values: Array, *picks: Array) -> Array:
        return np.asarray(values[(*before, *(each.ravel().astype(np.intp) for each in picks))]).reshape(spec.dims)

    item, is_tiled, picks_columns = element_bytes(x), x.layout is Layout.TILE, axes[-1] == len(dims) - 1
    piece = round_up(item * (dims[-1] if not is_tiled else 1 if picks_columns else 16), 32)
    held = 4096 if is_tiled else round_up(4 * indices[0].padded_shape[-1], 32)
    buffers = {"input": piece, "indices": held * len(indices), "output": piece * (1 + (is_tiled and picks_columns))}
    return Plan(
        spec, kernel, Run("move", "MorehGetItemOperation", buffers, config=axes[0]), rounded=spec.dtype is x.dtype
    )


def _getitem_golden(
    input: Array, index_tensors: Sequence[Array], index_dims: Sequence[int], output: Array | None
) -> Array:
    first = index_dims[0] % input.ndim
    picks = zip(*(each.ravel() for each in index_tensors), strict=True)
    result = np.stack([input[(*[slice(None)] * first, *pick)] for pick in picks], first)
    return result if output is None else result.reshape(output.shape)


@register_operation("ttnn.moreh_getitem", golden=_getitem_golden, pure=True, writes="output")
def moreh_getitem(
    input: Tensor, index_tensors: Sequence[Tensor], index_dims: Sequence[int],
    *, output: Tensor | None = None, memory_config: MemoryConfig | None = None,
) -> Tensor:  # fmt: skip
    """Index consecutive dimensions by vectors of one length, as NumPy does.

    They become one dimension of that length. In tile layout the rank is kept, with 1 for all but the last of them.
    """
    device_of([input, *index_tensors])  # which refuses an index that is no tensor
    indices, out = [each.spec for each in index_tensors], Output.of("output", output, memory_config)
    return launch_plan(getitem_plan(input.spec, indices, index_dims, out), [input, *index_tensors], out=output)


def _pair(name: str, values: Sequence[int] | None, least: int) -> tuple[int, ...]:
    pair = () if values is None else integers(values, name)
    if len(pair) != 2 or min(pair) < least:
        raise OpError(f"{name} must be two integers of {least} or more, got {values}")
    return pair


@cached_rule
def fold_plan(
    x: TensorSpec, out: Output, output_size: Sequence[int] | None, kernel_size: Sequence[int] | None,
    dilation: Sequence[int], padding: Sequence[int], stride: Sequence[int],
) -> Plan:  # fmt: skip
    size, taps = _pair("output_size", output_size, 1), _pair("kernel_size", kernel_size, 1)
    gaps, pads, strides = _pair("dilation", dilation, 1), _pair("padding", padding, 0), _pair("stride", stride, 1)
    padded = [side + 2 * pad for side, pad in zip(size, pads, strict=True)]
    windows = [max((padded[side] - gaps[side] * (taps[side] - 1) - 1) // strides[side] + 1, 0) for side in (0, 1)]
    dims = x.dims
    if len(dims) < 2 or dims[-2] % math.prod(taps) or dims[-1] != math.prod(windows):
        wanted = f"[..., channels × {math.prod(taps)}, {math.prod(windows)}]"
        raise OpError(f"input has shape {list(dims)}, and these windows need shape {wanted}")
    checks.require_layout("input", x, Layout.ROW_MAJOR)
    if len(dims) > 3:
        card_limit(f"input has shape {list(dims)}; the card takes rank 2 or 3")
    lead = (*dims[:-2], dims[-2] // math.prod(taps))
    spec = out.spec(x, (*lead, *size))

    def kernel(values: Array) -> Array:
        patches, image = values.reshape(*lead, *taps, *windows), np.zeros((*lead, *padded))
        for row, column in np.ndindex(taps):
            under_tap = image[..., row * gaps[0] :: strides[0], column * gaps[1] :: strides[1]]
            under_tap[..., : windows[0], : windows[1]] += patches[..., row, column, :, :]
        return image[..., pads[0] : pads[0] + size[0], pads[1] : pads[1] + size[1]].reshape(spec.dims)

    def steps(card: Card, patches: CardTensor) -> CardTensor:
        row, alignment = dims[-1] * element_bytes(x), card.chip.dram_alignment
        is_unaligned = x.memory_config.buffer_type is BufferType.DRAM and row % alignment > 0
        buffers = {
            "input": 2 * round_up(row, 32),
            "aligned rows": 4 * round_up(row, alignment) * (is_unaligned or card.chip.arch is Arch.BLACKHOLE),
            "output": 2 * round_up(size[1] * element_bytes(x), 32),
        }
        return card.run(
            Run("reduce", "MorehFoldOperation", buffers, config=(taps, gaps, pads, strides)), [patches], spec
        )

    return Plan(spec, kernel, steps)


def _fold_golden(
    input: Array, output_size: Sequence[int], kernel_size: Sequence[int], dilation: Sequence[int],
    padding: Sequence[int], stride: Sequence[int],
) -> Array:  # fmt: skip
    def lands(size: int, taps: int, gap: int, pad: int, step: int) -> Array:
        """Whether a tap of a window falls on a pixel, along one side."""
        starts = np.arange(-pad, size + pad - gap * (taps - 1), step)
        return np.asarray(np.add.outer(gap * np.arange(taps), starts)[..., None] == np.arange(size), np.float64)

    down, across = map(lands, output_size, kernel_size, dilation, padding, stride)
    patches = input.reshape(*input.shape[:-2], -1, *kernel_size, down.shape[1], across.shape[1])
    return np.asarray(np.einsum("...ijyx,iyh,jxw->...hw", patches, down, across, optimize=True))


@register_operation("ttnn.moreh_fold", golden=_fold_golden, pure=True, writes="output")
def moreh_fold(
    input: Tensor, output: Tensor | None = None, output_size: Sequence[int] | None = None,
    kernel_size: Sequence[int] | None = None, dilation: Sequence[int] = (1, 1), padding: Sequence[int] = (0, 0),
    stride: Sequence[int] = (1, 1), memory_config: MemoryConfig | None = None,
) -> Tensor:  # fmt: skip
    """Add sliding patches into an image, as PyTorch's `fold` does. `output_size` and `kernel_size` are required."""
    out = Output.of("output", output, memory_config)
    plan = fold_plan(input.spec, out, output_size, kernel_size, dilation, padding, stride)
    return launch_plan(plan, [input], out=output)
