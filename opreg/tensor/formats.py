"""Number formats, in arrays: there every float dtype is float32 that contains only values of that dtype."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from opreg import tuned
from opreg.calls import thread
from opreg.errors import OpError
from opreg.tensor.dtypes import Array, DataType

_BFLOAT16 = DataType.BFLOAT16  # an enum's members are slow to look up


def cast(values: Array, dtype: DataType) -> Array:
    """A new C-contiguous array of the NumPy type that holds `dtype`. Floats truncate to integers, which wrap."""
    if values.dtype.kind not in "biuf" and values.dtype.name != "bfloat16":
        raise OpError(f"tensors hold real numbers, got an array of {values.dtype}")
    if values.dtype is dtype.numpy:
        return values.copy()
    with np.errstate(all="ignore"):
        if not dtype.is_float and dtype is not DataType.INT32 and values.dtype.kind not in "biu":
            values = values.astype(np.int64)  # C leaves a negative float to unsigned undefined
        return values.astype(dtype.numpy, order="C")


def round_in_place(values: Array, dtype: DataType) -> None:
    """Round a C-contiguous array, already of the right NumPy type, to values that `dtype` has."""
    if thread.is_ideal:
        return
    if dtype is _BFLOAT16:
        tuned.small.round_bfloat16(values)
    elif dtype.is_block_float and values.size:
        tuned.rows.round_blocks(values.reshape(-1, values.shape[-1] if values.ndim else 1), dtype.bits)


def quantize(values: ArrayLike, dtype: DataType) -> Array:
    """A read-only copy of `values` as a tensor of `dtype` would hold them."""
    held = cast(np.asarray(values), dtype)
    round_in_place(held, dtype)
    held.setflags(write=False)
    return held
