"""Looking up rows of a table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opreg.api import cached_rule, card_limit, launch_op, register_operation, view
from opreg.device import Kernel
from opreg.errors import OpError
from opreg.ops.attention.rules import warning_rule
from opreg.ops.rules import checks, placement
from opreg.tensor import TILE_SIZE, Array, DataType, Enum, Layout, MemoryConfig, Tensor, TensorMemoryLayout, TensorSpec


class EmbeddingsType(Enum):
    """Which rows of the table the card keeps at hand: none, the padding row, or both of two."""

    GENERIC = 0
    PADDED = 1
    BINARY = 2


def _looked_up_shape(indices: tuple[int, ...], width: int) -> tuple[int, ...]:
    """TT-NN reads indices of [batch, 1, ..., 1, sequence] as [batch, sequence]."""
    is_padded_out = len(indices) > 2 and math.prod(indices[1:-1]) == 1
    return (indices[0], indices[-1], width) if is_padded_out else (*indices, width)


@cached_rule
def _plan(
    indices: TensorSpec,
    table: TensorSpec,
    padding_idx: int | None,
    kind: EmbeddingsType,
    layout: Layout | None,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
) -> tuple[Kernel, TensorSpec, bool]:
    checks.hint("padding_idx", padding_idx, int)
    checks.hint("embeddings_type", kind, EmbeddingsType)
    if not table.dims or math.prod(table.dims[:-2]) != 1:
        raise OpError(f"weight has shape {list(table.dims)}, and must be [rows, width], with any leading ones")
    count, width = (1, *table.dims)[-2:]
    if kind is EmbeddingsType.PADDED and padding_idx is None:
        raise OpError("embeddings_type is PADDED, which needs a padding_idx")
    if kind is EmbeddingsType.BINARY and padding_idx is None and count != 2:
        raise OpError(f"embeddings_type is BINARY, which needs a weight of 2 rows, got {count}")
    if not indices.dims:
        card_limit("input_tensor is a scalar; the card takes indices of rank 1 or more")
    checks.require_dtype("input_tensor", indices, (DataType.UINT32, DataType.BFLOAT16))
    checks.require_dtype("weight", table, (DataType.BFLOAT16, DataType.BFLOAT8_B))
    checks.require_interleaved("input_tensor", indices)
    checks.require_interleaved("weight", table)
    stored = DataType.BFLOAT16 if table.dtype.is_block_float else table.dtype
    if dtype not in (None, stored) and (layout or table.layout) is not Layout.TILE:
        if layout is None and not (indices.padded_shape[-1] % TILE_SIZE or width % TILE_SIZE):
            card_limit(f"dtype is {dtype} with a ROW_MAJOR output; the card converts only an output in TILE layout")
        else:
            dtype = stored
    layout = layout or table.layout
    shape = _looked_up_shape(indices.dims, width)

    def kernel(ids: Array, weight: Array) -> Array:
        places = ids.astype(np.intp).reshape(shape[:-1])
        if places.size and places.view(np.uintp).max() >= count:
            raise OpError(
                f"input_tensor holds index {places[places.view(np.uintp) >= count][0]}, and weight has {count} rows"
            )
        return weight.reshape(count, width).take(places, 0)

    output = placement.output_spec(indices, memory_config, shape=shape, dtype=dtype or stored, layout=layout)
    return kernel, output, output.dtype is stored


@warning_rule
def _check_output(output: TensorSpec, dtype: DataType | None) -> Iterator[str]:
    if dtype not in (None, output.dtype):
        yield f"dtype is {dtype} with a ROW_MAJOR output, which the card leaves as {output.dtype.label}"
    kind = output.memory_config.memory_layout
    if output.layout is Layout.ROW_MAJOR and kind not in (
        TensorMemoryLayout.INTERLEAVED,
        TensorMemoryLayout.HEIGHT_SHARDED,
    ):
        yield f"memory_config is {kind.name}; the card shards a ROW_MAJOR output only by height"


def _golden(input_tensor: Array, weight: Array) -> Any:
    rows = weight.reshape(-1, weight.shape[-1])[input_tensor.astype(int)]
    return rows.reshape(_looked_up_shape(input_tensor.shape, weight.shape[-1]))


@register_operation("ttnn.embedding", golden=_golden, pure=True)
def embedding(
    input_tensor: Tensor,
    weight: Tensor,
    *,
    padding_idx: int | None = None,
    layout: Layout | None = None,
    embeddings_type: EmbeddingsType = EmbeddingsType.GENERIC,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    """The row of `weight` for each index, in the layout of `weight` unless told. An index out of range is an error.

    `dtype` converts only an output in tiles. `padding_idx` and `embeddings_type` are speed hints.
    """
    kernel, spec, rounded = _plan(
        input_tensor.spec, weight.spec, padding_idx, embeddings_type, layout, dtype, memory_config
    )
    _check_output(spec, dtype)
    if output_tensor is not None and len(output_tensor.shape) == 4 and output_tensor.spec.volume == spec.volume:
        output_tensor = view(output_tensor, output_tensor.spec.replace(shape=spec.dims))  # TT-NN's own form has rank 4
    return launch_op(kernel, [input_tensor, weight], spec, out=output_tensor, rounded=rounded)
