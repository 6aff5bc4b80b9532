"""Looking up rows of a table."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from opreg.api import (
    Card,
    CardTensor,
    Plan,
    Run,
    cached_rule,
    card_limit,
    card_warning,
    launch_plan,
    register_operation,
    view,
)
from opreg.device.chips import L1_ALIGNMENT
from opreg.errors import OpError
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import change_layout, to_layout
from opreg.ops.programs.memory import aligned_page, in_dram
from opreg.ops.rules import checks
from opreg.ops.rules.buffers import tile_bytes
from opreg.ops.rules.dtypes import row_major_dtype
from opreg.ops.rules.placement import output_spec
from opreg.ops.rules.shards import can_hold
from opreg.tensor import (
    TILE_SIZE,
    Array,
    BufferType,
    DataType,
    Enum,
    Held,
    Layout,
    MemoryConfig,
    Tensor,
    TensorMemoryLayout,
    TensorSpec,
    round_up,
)


class EmbeddingsType(Enum):
    """Which rows of the table the card keeps at hand: none, the padding row, or both of two."""

    GENERIC = 0
    PADDED = 1
    BINARY = 2


def _looked_up_shape(indices: tuple[int, ...], width: int) -> tuple[int, ...]:
    """TT-NN reads indices of [batch, 1, ..., 1, sequence] as [batch, sequence]."""
    is_padded_out = len(indices) > 2 and math.prod(indices[1:-1]) == 1
    return (indices[0], indices[-1], width) if is_padded_out else (*indices, width)


def _buffers(card: Card, indices: TensorSpec, table: TensorSpec, out: TensorSpec, kept_rows: int) -> dict[str, int]:
    shards, index = out.memory_config.shard_spec, indices.dtype.bits // 8
    kept = {"kept rows": kept_rows * round_up(table.page_bytes, 32)}
    if out.layout is Layout.TILE:
        width, tile = (shards.width if shards else out.dims[-1]) // TILE_SIZE, tile_bytes(out)
        held = (2 * width if width <= 64 else width if 2 * width * tile <= 2**20 else 128) * tile  # the widest in parts
        return {"rows": held, "indices": TILE_SIZE * index, "output": 0 if shards else held, **kept}
    row = aligned_page(card, table, indices)
    if indices.layout is Layout.TILE:
        return {"rows": 2 * row, "indices": 16 * 32, **kept}
    per_read = (card.chip.dram_alignment if in_dram(indices) else L1_ALIGNMENT) // index
    held = 0 if shards else 2 if indices.volume > card.grid.x * card.grid.y else 1
    return {"rows": held * row, "indices": per_read * 32, **kept}


def _first_result(indices: TensorSpec, out: TensorSpec) -> TensorSpec:
    """What the lookup itself gives: tiles if they are whole and the indices are in rows, and otherwise rows."""
    if indices.layout is Layout.ROW_MAJOR and not any(size % TILE_SIZE for size in (1, *out.dims)[-2:]):
        return out.replace(dtype=DataType.BFLOAT16)
    is_square = indices.layout is Layout.TILE and len(indices.dims) == 1  # TT-NN takes their count for the batch too
    shape, config = (*indices.dims, *out.dims) if is_square else out.dims, out.memory_config
    rows = out.replace(shape=shape, dtype=DataType.BFLOAT16, layout=Layout.ROW_MAJOR, memory_config=MemoryConfig())
    is_ragged = (indices.layout, out.layout) == (Layout.ROW_MAJOR, Layout.TILE)
    is_cut = is_ragged and config.memory_layout is not TensorMemoryLayout.HEIGHT_SHARDED
    if config.is_sharded() and (is_cut or not can_hold(config, rows)):
        card_warning(f"for these indices the card first makes rows of {list(shape)}, and needs shards that hold them")
        return rows
    return rows.replace(memory_config=config)


def _steps(card: Card, ids: CardTensor, table: CardTensor, out: TensorSpec, kept_rows: int) -> CardTensor:
    table, first = to_layout(card, table, Layout.ROW_MAJOR), _first_result(ids.spec, out)
    buffers = _buffers(card, ids.spec, table.spec, first, kept_rows) if out.volume else {}
    x = card.run(Run("move", "EmbeddingsDeviceOperation", buffers, config=kept_rows), [ids, table], first)
    if first.layout is not out.layout:
        x = change_layout(card, x.view(first.replace(shape=out.dims)), out.replace(dtype=first.dtype))
    return typecast(card, x, out.dtype) if out.layout is Layout.TILE and out.dtype is not first.dtype else x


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
    if config.is_sharded() and config.buffer_type is BufferType.DRAM and indices.layout is Layout.ROW_MAJOR:
        card_warning("memory_config has shards in DRAM; the card shards the output only in L1")

    def kernel(ids: Array, weight: Held) -> Held:
        places = ids.astype(np.intp).reshape(shape[:-1])
        unsigned = places.view(np.uintp)  # in which a negative index is too large
        if places.size and unsigned.max() >= count:
            raise OpError(f"input_tensor holds index {places[unsigned >= count][0]}, and weight has {count} rows")
        return weight.reshape(count, width)[places]

    steps = functools.partial(_steps, out=output, kept_rows=kind.value if padding_idx is None else 1)
    return Plan(output, kernel, steps, rounded=output.dtype is stored, packed=True)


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
