"""The values that the card's elementwise programs write, for a `card_kernel` whose op runs one as a step.

Each takes arrays with their dtypes, which are those of floats, and gives values of the result's dtype.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opreg.ops.rules import formulas as f
from opreg.ops.rules.engine import Engine, pack
from opreg.ops.rules.mapping import Activation
from opreg.tensor import Array, DataType, Held

_FLOAT32, _BFLOAT16 = DataType.FLOAT32, DataType.BFLOAT16
_NONE = Activation()


def unary(activation: Activation, x: Held, source: DataType, dtype: DataType | None = None) -> Array:
    """What an op such as `ttnn.exp` gives."""
    dtype = dtype or source
    return pack(_engine_for(source, dtype).apply(activation, np.asarray(x)), dtype)


def typecast(x: Held, source: DataType, dtype: DataType) -> Array:
    """The vector unit rounds float32 to bfloat16, and the packer does the rest."""
    if source is _FLOAT32 and dtype is _BFLOAT16:
        x = _to_even(np.asarray(x))
    return pack(x, dtype, is_precise=dtype is DataType.BFLOAT8_B)


def binary(
    function: str, a: Any, a_dtype: DataType, b: Any, b_dtype: DataType | None = None, dtype: DataType | None = None,
    activations: Sequence[Activation] = (_NONE, _NONE, _NONE),
) -> Array:  # fmt: skip
    """What "add", "subtract" or "multiply" gives. `b` has no dtype if it is a number."""
    dtype, other, (on_a, on_b, after) = dtype or a_dtype, b_dtype or a_dtype, activations
    engine = _engine_for(a_dtype, other, dtype)
    if b_dtype is None:
        b = Engine().unpack(b) if a_dtype is not _FLOAT32 else np.float32(b)
    a, b = (
        pack(engine.apply(on, np.asarray(x)), kind) if on else x
        for on, x, kind in ((on_a, a, a_dtype), (on_b, b, other))
    )
    if a_dtype is other is _FLOAT32:
        result = getattr(np, function)(a, b)
    elif function == "multiply" and not (a_dtype.is_block_float or other.is_block_float):
        result = np.multiply(a, b) if engine.fp32_dest_acc_en else _to_even(f.card_product(a, b))
    else:
        result = getattr(engine, function)(a, b)
    return pack(engine.apply(after, result), dtype)


def _engine_for(*dtypes: DataType) -> Engine:
    return Engine(fp32_dest_acc_en=_FLOAT32 in dtypes)


def _to_even(x: Array) -> Array:
    words = np.asarray(x, np.float32).view(np.uint32)
    return np.asarray(words + (words >> 16 & 1) + np.uint32(0x7FFF) & np.uint32(0xFFFF0000)).view(np.float32)
