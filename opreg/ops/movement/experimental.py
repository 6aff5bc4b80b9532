"""The movement ops under `ttnn.experimental`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg import launch
from opreg.config import card_limit
from opreg.decorators import register_operation
from opreg.device import Patch
from opreg.errors import OpError
from opreg.ops import checks
from opreg.ops.movement.channels import convert_to_chw, convert_to_hwc
from opreg.ops.movement.moving import carry_out, either
from opreg.ops.movement.repeating import expansion
from opreg.ops.movement.reshaping import inferred
from opreg.tensor import Array, Layout, MemoryConfig, Tensor, integers

__all__ = ["broadcast_to", "convert_to_chw", "convert_to_hwc", "slice_write", "view"]


def _view_golden(input_tensor: Array, N: Any, C: Any, H: Any, W: Any, shape: Any) -> Array:
    return input_tensor.reshape((N, C, H, W) if W is not None else tuple(N if shape is None else shape))


@register_operation("ttnn.experimental.view", golden=_view_golden, pure=True)
def view(
    input_tensor: Tensor,
    N: Sequence[int] | int | None = None,
    C: int | None = None,
    H: int | None = None,
    W: int | None = None,
    *,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """The input's memory under another shape, given as one sequence or as four sizes. The last dimension may change."""
    spec = input_tensor.spec
    wanted: Any = (N, C, H, W) if isinstance(N, int) else either("shape", N, shape)
    dims = inferred(spec, integers(wanted, "shape"))
    result = checks.output_spec(spec, shape=dims)
    if math.prod(result.padded_shape) > math.prod(spec.padded_shape):
        raise OpError(f"{result} needs more memory than {spec}, which it would share; ttnn.reshape copies")
    device = input_tensor.device()
    fits = device is None or device.memory.footprint(result)[1] <= device.memory.footprint(spec)[1]
    if fits and (not spec.dtype.is_block_float or dims[-1:] == spec.dims[-1:]):
        return launch.view(input_tensor, result)
    return carry_out((result, lambda values: values.reshape(dims)), input_tensor)


@register_operation(
    "ttnn.experimental.broadcast_to",
    golden=lambda input, output_shape: input * np.ones(tuple(output_shape), input.dtype),
    pure=True,
)
def broadcast_to(
    input: Tensor,
    output_shape: Sequence[int],
    *,
    memory_config: MemoryConfig | None = None,
    output: Tensor | None = None,
) -> Tensor:
    """A copy of a tiled tensor, broadcast to `output_shape`."""
    spec, counts = input.spec, expansion(input.spec, output_shape)
    checks.require_layout("input", spec, Layout.TILE)
    checks.require_interleaved("input", spec)
    if len(counts) > 4:
        card_limit(f"output_shape has rank {len(counts)}; the card takes at most 4")
    result = checks.output_spec(spec, memory_config, shape=output_shape)
    return launch.launch_op(lambda values: np.tile(values, counts), [input], result, out=output, rounded=True)


def _slice_write_golden(input_tensor: Array, output_tensor: Array, start: Any, end: Any, step: Any) -> Array:
    output_tensor[np.ix_(*map(range, start, end, step))] = input_tensor
    return output_tensor


@register_operation("ttnn.experimental.slice_write", golden=_slice_write_golden)
def slice_write(
    input_tensor: Tensor, output_tensor: Tensor, start: Sequence[int], end: Sequence[int], step: Sequence[int]
) -> Tensor:
    """`output_tensor[start:end:step, ...] = input_tensor`, with one of each per dimension. Returns `output_tensor`."""
    spec, bounds = output_tensor.spec, (integers(start, "start"), integers(end, "end"), integers(step, "step"))
    if {len(each) for each in bounds} != {len(spec.dims)} or not all(
        0 <= first <= last <= size and stride > 0 for first, last, stride, size in zip(*bounds, spec.dims, strict=True)
    ):
        raise OpError(f"start, end and step must give a range within each dimension of {list(spec.dims)}, got {bounds}")
    dims, given = tuple(len(range(*each)) for each in zip(*bounds, strict=True)), input_tensor.spec.dims
    if given not in (dims, (1, 1, math.prod(dims[:-1]), *dims[-1:])):
        raise OpError(f"input_tensor must have the slice's shape, {list(dims)}, or hold its rows; got {list(given)}")
    index = tuple(map(slice, *bounds))
    return launch.launch_op(lambda values: Patch(index, values.reshape(dims)), [input_tensor], spec, out=output_tensor)
