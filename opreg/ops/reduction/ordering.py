"""Ops that rank elements: argmax, topk and sort."""

from __future__ import annotations

from typing import Any

import numpy as np

from opreg.config import cached_rule, card_limit
from opreg.decorators import register_operation
from opreg.device import Kernel
from opreg.launch import launch_op
from opreg.ops import checks
from opreg.ops.reduction.generic import axes_of, listed, reduced_shape, require_elements
from opreg.tensor import Array, CoreRangeSet, DataType, Layout, MemoryConfig, Tensor, TensorSpec

_ARGMAX_DTYPES = {
    Layout.TILE: (DataType.BFLOAT16, DataType.FLOAT32),
    Layout.ROW_MAJOR: (DataType.BFLOAT16, DataType.FLOAT32, DataType.INT32, DataType.UINT32, DataType.UINT16),
}


@cached_rule
def _plan_argmax(
    spec: TensorSpec, dim: int | None, keepdim: bool, use_multicore: bool, memory_config: MemoryConfig | None
) -> tuple[Kernel, TensorSpec]:
    rank = len(spec.dims)
    axes = axes_of(listed(dim), rank)
    require_elements(spec, axes)
    shape, layout = reduced_shape(spec, axes, keepdim), spec.layout
    if spec.volume and rank:
        checks.require_interleaved("input_tensor", spec)
        checks.require_dtype("input_tensor", spec, _ARGMAX_DTYPES[layout])
        if dim is None or use_multicore:
            checks.require_layout(
                f"with {'no dim' if dim is None else 'use_multicore'}, input_tensor", spec, Layout.ROW_MAJOR
            )
        if dim is not None and axes != (rank - 1,):
            card_limit(f"dim is {dim}; the card takes the last dimension or None")
        layout = Layout.ROW_MAJOR
    output = checks.output_spec(spec, memory_config, shape=shape, dtype=DataType.UINT32, layout=layout)
    checks.require_interleaved("the output", output)
    axis = axes[0] if len(axes) == 1 else None
    return lambda values: np.asarray(values.argmax(axis), np.uint32).reshape(shape), output


def _argmax_golden(input_tensor: Array, dim: int | None, keepdim: bool) -> Any:
    return np.argmax(input_tensor, dim if input_tensor.ndim else None, keepdims=keepdim)


@register_operation("ttnn.argmax", golden=_argmax_golden, pure=True)
def argmax(
    input_tensor: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    sub_core_grids: CoreRangeSet | None = None,
    use_multicore: bool = False,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The index of the first maximum along the last dimension, or in the flattened tensor, as row-major uint32.

    `sub_core_grids` and `use_multicore` are speed hints.
    """
    checks.hint("sub_core_grids", sub_core_grids, CoreRangeSet)
    kernel, spec = _plan_argmax(input_tensor.spec, dim, keepdim, use_multicore, memory_config)
    return launch_op(kernel, [input_tensor], spec, out=output_tensor)
