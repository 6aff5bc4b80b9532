"""Rounding as the card's packer does, where `formats.py` rounds as the host does."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from opreg import tuned
from opreg.tensor.dtypes import NARROW_FLOATS, Array, DataType
from opreg.tensor.packed import Packed, dense, rows_of


def pack(values: ArrayLike | Packed, dtype: DataType, is_precise: bool = False) -> Array:
    """The values that registers have once they are written as `dtype`, in float32.

    Ties go away from zero, NaN becomes infinity, and a denormal zero. A block float is first rounded to 6 bits of
    mantissa, or cut to 7 if `is_precise`, and `bfloat4_b` is a `bfloat8_b` cut short.
    """
    if dtype not in NARROW_FLOATS:
        return np.asarray(values)
    source = dense(values if np.ndim(values) else np.atleast_1d(values))
    out = np.empty(source.shape, np.float32)
    if out.size:
        count, team = out.size // out.shape[-1], tuned.threads.team_for(out.size)
        tuned.matrix_unit.pack(rows_of(source), rows_of(out), dtype.bits, +is_precise, 0, count, team)
    return out.reshape(np.shape(values))
