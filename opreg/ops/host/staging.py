"""The programs that `from_torch` runs. With a mesh mapper TT-NN writes plain rows, and converts them on the card."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from opreg.api import Card, CardTensor, Plan
from opreg.ops.programs.elementwise import typecast
from opreg.ops.programs.layouts import change_layout
from opreg.ops.rules import card_elementwise
from opreg.ops.rules.shards import can_hold
from opreg.tensor import TILE_SIZE, Array, DataType, Held, Layout, MemoryConfig, TensorSpec, hold

_FLOATS = (DataType.FLOAT32, DataType.BFLOAT16)
# The host converts an array of any other type before it writes it.
_NATIVE = {dtype.label: dtype for dtype in (*_FLOATS, DataType.INT32, DataType.UINT32, DataType.UINT16, DataType.UINT8)}
_NATIVE["bool"] = DataType.UINT8


def _stages(spec: TensorSpec, written: DataType) -> list[TensorSpec]:
    """The forms that the tensor takes on its way to `spec`. One that its shards cannot hold waits in DRAM."""
    forms = [(written, Layout.ROW_MAJOR)]
    if written is not spec.dtype:
        forms += [(written, Layout.TILE), (spec.dtype, Layout.TILE)]
    config, plain = spec.memory_config, spec.replace(memory_config=MemoryConfig())
    stages = [
        plain.replace(dtype=dtype, layout=layout)
        for dtype, layout in forms
        if (dtype, layout) != (spec.dtype, spec.layout)
    ]
    return [*(each.replace(memory_config=config) if can_hold(config, each) else each for each in stages), spec]


@functools.lru_cache(maxsize=1024)
def conversion_plan(spec: TensorSpec, source_type: str, block_floats_too: bool) -> Plan | None:
    """What the card does to make `spec` of an array of `source_type`, if anything."""
    dtype, is_sharded, written = spec.dtype, spec.memory_config.is_sharded(), _NATIVE.get(source_type)
    if written is None or (is_sharded and written.bits != dtype.bits):
        written = DataType.BFLOAT16 if dtype.is_block_float else dtype
    if written not in _FLOATS or not (dtype in _FLOATS or (dtype.is_block_float and block_floats_too)):
        return None
    if not spec.volume or (is_sharded and len(spec.dims) < 2) or spec.tile.tile_shape != [TILE_SIZE, TILE_SIZE]:
        return None
    stages = _stages(spec, written)

    def steps(card: Card) -> CardTensor:
        if not all(card.could_hold(*pair) for pair in itertools.pairwise(stages)):
            return card.allocate(spec)
        x = card.allocate(stages[0])
        for stage in stages[1:]:
            x = typecast(card, x, dtype) if stage.layout is x.spec.layout else change_layout(card, x, stage)
        return x

    return Plan(spec, None, steps) if len(stages) > 1 else None


def held_on_card(array: Array, dtype: DataType, is_converted_there: bool) -> Held:
    """`hold`, under card arithmetic. There the sign of a NaN counts, and the host drops it as it rounds to bfloat16."""
    source = _NATIVE.get(array.dtype.name)
    if is_converted_there and source in _FLOATS and source is not dtype:
        array = card_elementwise.typecast(array.astype(np.float32), source, dtype)
    elif dtype is DataType.BFLOAT16 and array.dtype.kind == "f" and np.isnan(array.max(initial=0)):
        array = np.where(np.isnan(array), np.nan, array)
    return hold(array, dtype)
