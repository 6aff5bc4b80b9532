"""Looking up rows of a table."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opreg.api import Plan, cached_rule, card_limit, card_warning, launch_plan, register_operation, view
from opreg.errors import OpError
from opreg.ops.rules import checks
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.placement import output_spec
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
def embedding_plan(
    indices: TensorSpec,
    table: TensorSpec,
    padding_idx: int | None,
    kind: EmbeddingsType,
    layout: Layout | None,
    dtype: DataType | None,
    memory_config: MemoryConfig | None,
) -> Plan:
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
    stored = row_major_dtype(table.dtype)
    shape, is_row_major = _looked_up_shape(indices.dims, width), (layout or table.layout) is not Layout.TILE
    if is_row_major and dtype not in (None, stored):
        if layout is None and not (indices.padded_shape[-1] % TILE_SIZE or width % TILE_SIZE):
            card_limit(f"dtype is {dtype} with a ROW_MAJOR output; the card converts only an output in TILE layout")
        else:
            card_warning(f"dtype is {dtype} with a ROW_MAJOR output, which the card leaves as {stored.label}")
            dtype = stored
    output = output_spec(indices, memory_config, shape=shape, dtype=dtype or stored, layout=layout or table.layout)
    config = output.memory_config
    if is_row_major and config.is_sharded() and config.memory_layout is not TensorMemoryLayout.HEIGHT_SHARDED:
        card_warning(f"memory_config is {config.memory_layout.name}; the card shards a ROW_MAJOR output only by height")

    def kernel(ids: Array, weight: Array) -> Array:
        places = ids.astype(np.intp).reshape(shape[:-1])
        unsigned = places.view(np.uintp)  # in which a negative index is too large
        if places.size and unsigned.max() >= count:
            raise OpError(f"input_tensor holds index {places[unsigned >= count][0]}, and weight has {count} rows")
        return weight.reshape(count, width).take(places, 0)

    return Plan(output, kernel, "move", rounded=output.dtype is stored)


def _golden(input_tensor: Array, weight: Array) -> Any:
    rows = weight.reshape(-1, weight.shape[-1])[input_tensor.astype(int)]
    return rows.reshape(_looked_up_shape(input_tensor.shape, weight.shape[-1]))


@register_operation("ttnn.embedding", golden=_golden, pure=True, writes="output_tensor")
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
    plan = embedding_plan(input_tensor.spec, weight.spec, padding_idx, embeddings_type, layout, dtype, memory_config)
    out = output_tensor
    if out is not None and len(out.shape) == 4 and out.spec.volume == plan.specs.volume:
        out = view(out, out.spec.replace(shape=plan.specs.dims))  # TT-NN's own form has rank 4
    return launch_plan(plan, [input_tensor, weight], out=out)
